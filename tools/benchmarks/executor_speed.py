"""Times real runs, with all checks on, beside Triton's interpreter and another checkout of kernvet.

Each is timed in a process of its own, through `kernvet.run`, as the least CPU time of several runs.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import kernvet

_FOLDER = Path(__file__).absolute().parent
_TRITON = _FOLDER.parents[1] / "testdata" / "triton" / "timed.py"
_SECONDS = 2.0


class Workload(NamedTuple):
    entry: str
    inputs: dict[str, Any]
    expected: Any
    scalar: tuple[str, int]
    grid: list[int]
    # A Triton kernel has constants, and a CUDA kernel a block.
    constants: dict[str, int] | None = None
    block: list[int] | None = None


def _normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _softmax(x: Any) -> Any:
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def _scan(factors: Any, addends: Any) -> Any:
    states = np.zeros_like(addends)
    for step in range(len(states)):
        states[step] = factors[step] * states[step - 1] + addends[step]
    return states


def workloads() -> dict[str, Workload]:
    x, (a, b), (left, right) = _normal(1024, 1024), _normal(2, 512, 512).astype("f2"), _normal(2, 256, 256)
    (q, k, v), (gates, steps), line = _normal(3, 1024, 64).astype("f2"), _normal(2, 4096, 128), _normal(100_000)
    attended = (_softmax(q.astype("f4") @ k.astype("f4").T / 8) @ v.astype("f4")).astype("f2")
    product, gates = (a.astype("f4") @ b.astype("f4")).astype("f2"), np.tanh(gates)
    scanned = _scan(np.where(line > 0, 0.5, 0.25), np.maximum(line, 0))
    return {
        "softmax 1,024²": Workload("softmax", {"x": x}, _softmax(x), ("columns", 1024), [1024], {"BLOCK": 1024}),
        "f16 matmul 512³": Workload("matmul", {"a": a, "b": b}, product, ("n", 512), [8, 8], {"TILE": 64, "DEPTH": 32}),
        "flash attention 1,024 × 64": Workload(
            "attention", {"q": q, "k": k, "v": v}, attended, ("n", 1024), [16], {"TILE": 64, "D": 64}
        ),
        "recurrence of 4,096 steps": Workload(
            "recurrence", {"a": gates, "x": steps}, _scan(gates, steps), ("steps", 4096), [1], {"D": 128}
        ),
        "tiled CUDA matmul 256³": Workload(
            "matmul", {"a": left, "b": right}, left @ right, ("n", 256), [16, 16], block=[16, 16]
        ),
        "100,000 rounds in one thread": Workload("one_thread", {"x": line}, scanned, ("n", len(line)), [1], block=[1]),
    }


def declare(work: Workload, arch: str = "sm_80") -> kernvet.Kernel:
    output = {"attention": "o", "matmul": "c", "recurrence": "h"}.get(work.entry, "y")
    arrays = {f"{output}: out": work.expected} | {f"{name}: in": array for name, array in work.inputs.items()}
    args = [f"{name} f{8 * array.itemsize}{list(array.shape)}" for name, array in arrays.items()]
    common: dict[str, Any] = {
        "entry": work.entry,
        "args": [*args, "{}: s32 = {}".format(*work.scalar)],
        "grid": work.grid,
        "arch": arch,
    }
    if work.block:
        return kernvet.cuda_kernel(src=_FOLDER / "simulated.cu", block=work.block, **common)
    return kernvet.triton_kernel(src=_TRITON, constants=work.constants or {}, **common)


def _ours(kernel: kernvet.Kernel, work: Workload) -> Any:
    return next(iter(kernvet.run(kernel, work.inputs).values()))


@cache
def _triton_kernels() -> dict[str, Any]:
    return runpy.run_path(str(_TRITON))


def _interpreted(work: Workload) -> Any:
    import torch

    arrays = [torch.from_numpy(array) for array in (np.zeros_like(work.expected), *work.inputs.values())]
    _triton_kernels()[work.entry][tuple(work.grid)](*arrays, work.scalar[1], **(work.constants or {}))
    return arrays[0].numpy()


def _seconds(run: Callable[[], Any], expected: Any) -> float:
    """The first run compiles, and must give the right answer."""
    np.testing.assert_allclose(run(), expected, rtol=1e-2, atol=1e-2 * float(np.abs(expected).mean()))
    times: list[float] = []
    while len(times) < 2 or (sum(times) < _SECONDS and len(times) < 20):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def _measure(is_interpreter: bool, arch: str) -> dict[str, float]:
    works = {name: work for name, work in workloads().items() if work.constants or not is_interpreter}
    return {
        name: _seconds(
            partial(_interpreted, work) if is_interpreter else partial(_ours, declare(work, arch), work), work.expected
        )
        for name, work in works.items()
    }


def _in_a_child(arch: str, **environment: str) -> dict[str, float]:
    command = [sys.executable, __file__, "--child", "--arch", arch]
    output = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout
    return dict(json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, help="another checkout of kernvet")
    parser.add_argument("--interpreter", action="store_true", help="Triton's interpreter, which needs PyTorch")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(_measure("TRITON_INTERPRET" in os.environ, options.arch)))
        return
    ours, peers = _in_a_child(options.arch), {}
    if options.interpreter:
        peers["Triton's interpreter"] = _in_a_child(options.arch, TRITON_INTERPRET="1")
    if options.checkout:
        peers[options.checkout.name] = _in_a_child(options.arch, PYTHONPATH=str(options.checkout.absolute() / "py"))
    print("| Kernel | kernvet |", *(f"{peer} |" for peer in peers), "\n|---|---|" + "---|" * len(peers))
    for name, seconds in ours.items():
        cells = (
            f"{1000 * own[name]:,.0f} ms, {own[name] / seconds:.1f}× |" if name in own else " |"
            for own in peers.values()
        )
        print(f"| {name} | {1000 * seconds:,.1f} ms |", *cells)


if __name__ == "__main__":
    main()
