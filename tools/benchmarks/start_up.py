"""Times whole `kernvet` commands on a softmax: with empty and full caches, and on one core and all. Prints Markdown."""

import argparse
import compileall
import itertools
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import kernvet
from kernvet import frontends
from kernvet.support import cores
from kernvet.values.compiled.store import SHARED_CACHE

_CUDA = """
extern "C" __global__ void softmax(float* y, const float* x, int n) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float peak = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < n; i += 32) peak = fmaxf(peak, x[i]);
  for (int step = 16; step; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
  for (int i = threadIdx.x; i < n; i += 32) total += expf(x[i] - peak);
  for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  for (int i = threadIdx.x; i < n; i += 32) y[i] = expf(x[i] - peak) / total;
}
"""
_TRITON = """
import triton
import triton.language as tl

@triton.jit
def softmax(y, x, n):
    lanes = tl.arange(0, 128)
    cells = tl.program_id(0) * n + lanes
    values = tl.load(x + cells, mask=lanes < n, other=-float("inf"))
    weights = tl.exp(values - tl.max(values))
    tl.store(y + cells, weights / tl.sum(weights), mask=lanes < n)
"""
_JAX = """
import jax

def softmax(x):
    return jax.nn.softmax(x)
"""
_ARGS = ["y: out f32[rows, cols]", "x: in f32[rows, cols]", "n: s32 = cols"]
_FILES = {"PTX": "kernel.ptx", "CUDA": "kernel.cu", "Triton": "kernel.py"}
_SIZES = {
    "eight tiny cases": ("4", "1,2,3,5,31,32,33,100"),
    "eight larger cases": ("64", "500,600,700,800,900,1000,1100,1200"),
    "one large case": ("512", "2000"),
}


def write_kernels(folder: Path) -> None:
    for name, text in {"kernel.cu": _CUDA, "kernel.py": _TRITON, "reference.py": _JAX}.items():
        (folder / name).write_text(text)
    kernel = kernvet.cuda_kernel(
        src=folder / "kernel.cu", entry="softmax", args=_ARGS, grid=[4], block=[32], sizes={"rows": [4], "cols": [100]}
    )
    (folder / "kernel.ptx").write_text(frontends.load(kernel, frontends.cases(kernel)[0]).module.text)


def arguments(check: str, language: str, reference: str, rows: str = "4", columns: str = "100") -> list[str]:
    files = [_FILES[language], *(["reference.py"] if reference == "JAX" else [])]
    launch = [
        "--grid",
        "rows",
        "--size",
        f"rows={rows}",
        "--size",
        f"cols={columns}",
        *([] if language == "Triton" else ["--block", "32"]),
    ]
    return [check, *files, *launch, *(word for arg in _ARGS for word in ("--arg", arg))]


def timed(words: list[str], folder: Path, cache: str, **variables: str) -> tuple[float, float]:
    """Wall time and CPU time, with that of its children."""
    environment = os.environ | {SHARED_CACHE: cache, "XDG_CACHE_HOME": cache} | variables
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "kernvet", *words], cwd=folder, env=environment, capture_output=True)
    wall, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"kernvet {shlex.join(words)}\n{(done.stdout + done.stderr).decode()}")
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_caches(folder: Path, only: str) -> None:
    print("| Check | Kernel | Reference | Warm (CPU) | First (CPU) | Ratio |\n|---|---|---|---|---|---|")
    for row in itertools.product(("fuzz", "equiv"), _FILES, ("none", "JAX")):
        if re.search(only, " ".join(row)):
            cache = tempfile.mkdtemp(dir=folder)
            first, *later = (timed(arguments(*row), folder, cache) for _ in range(4))
            _print(row, min(later), first, first[0] / min(later)[0])


def compare_cores(folder: Path, only: str) -> None:
    print(f"\n| Fuzzing | On one core (CPU) | On {cores.count()} (CPU) | Speed-up |\n|---|---|---|---|")
    cache = tempfile.mkdtemp(dir=folder)
    for name in (each for each in _SIZES if re.search(only, each)):
        words = arguments("fuzz", "CUDA", "JAX", *_SIZES[name])
        _, every, one = (timed(words, folder, cache, **limit) for limit in ({}, {}, {cores.VARIABLE: "1"}))
        _print([name], one, every, one[0] / every[0])


def _print(names: Sequence[str], first: tuple[float, float], second: tuple[float, float], ratio: float) -> None:
    times = ["{:.2f} s ({:.2f})".format(*each) for each in (first, second)]
    print("|", " | ".join([*names, *times, f"{ratio:.1f}"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows, such as `fuzz PTX` or `case`")
    only = parser.parse_args().only
    # As pip does when it installs.
    compileall.compile_dir(Path(kernvet.__file__).parent, quiet=2)
    with tempfile.TemporaryDirectory() as scratch:
        write_kernels(folder := Path(scratch))
        compare_caches(folder, only)
        compare_cores(folder, only)


if __name__ == "__main__":
    main()
