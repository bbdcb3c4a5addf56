"""Proves Volta's equal pairs and refutes its racy kernels, beside the times that it publishes, as a Markdown table.

It takes a checkout of github.com/willtunnels/volta at 5d7530cc7fbe. Like Volta it runs block 0 only. Volta's times are
from a 2.25 GHz EPYC 7742, and count deciding one cell; ours count a real run and every cell.
"""

import argparse
import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import kernvet
from kernvet.spec.kernel import Kernel

_ATTENTION = "Q: in f32[16, 64]; K: in f32[512, 64]; V: in f32[512, 64]; O: out f32[16, 64]; scale: f32 = 0.125"
_CONVOLUTION = "x: in f32[3, 224, 224]; w: in f32[96, 3, 11, 11]; b: in f32[96]; y: out f32[96, 128] strides(3025, 1)"


_SUM = "x: in s32[192]; y: out s32[1]"
_KEYS = "MAX_KEY: in s32[1]; MIN_KEY: in s32[1]; SORT_KEY: in s32[1]"
_STATISTICS = "mean: in f32[8]; invvar: in f32[8]; eps: f32 = 1e-5"


class Side(NamedTuple):
    file: str
    args: str
    threads: int | tuple[int, int]
    shared_bytes: int = 0
    blocks: tuple[int, ...] = (1,)


_RACY = (
    *(Side(f"Red-{number}_racy", _SUM, 128, 2048) for number in (5, 6, 7)),
    Side("BucketPositions-pre_racy", "b: inout u32[1024]", 64, 256),
    Side("ComputeRange-pre_racy", f"data: in s32[1024]; range: out s32[2]; {_KEYS}", 64, 512),
    Side(
        "GradInput-pre_racy",
        f"dy: in f32[8, 8]; x: in f32[8, 8]; {_STATISTICS}; g: in f32[8]; dx: out f32[8, 8]",
        (32, 4),
        2048,
        (1, 8),
    ),
    Side(
        "LayerNorm-pre_racy",
        "y: out f32[1]; mean: out f32[1]; invvar: out f32[1]; x: in f32[1]; n1: s32 = 2; n2: s32 = 1024; "
        "eps: f32 = 1e-5; g: in f32[1]; b: in f32[1]; has_g: s32 = 1; has_b: s32 = 1",
        32,
    ),
    Side(
        "ReduceValue-pre_racy",
        "at: in f32[1024, 4]; to: in f32[1024, 4]; which: in s32[1024]; y: inout f32[13]",
        64,
        256,
    ),
)


def _tile(m: int, n: int, k: int = 4096, element: str = "f32", role: str = "inout") -> str:
    shapes = {"A: in": (m, k), "B: in": (k, n), f"C: {role}": (m, n)}
    return "; ".join(f"{name} {element}{list(shape)} strides({k}, 1)" for name, shape in shapes.items())


def _pairs() -> Iterator[tuple[str, Side, Side]]:
    """Volta's name for each, the reference and the kernel."""
    for number in (2, 3, 4):
        first, second = (Side(f"Red-{each}", _SUM, 128) for each in (1, number))
        yield f"(Red-1, Red-{number})", first, second
    args = f"{_tile(64, 64)}; alpha: f32; beta: f32"
    for number, threads in enumerate((512, 128, 128, 128, 256, 256), 2):
        yield f"(MatMul-1, MatMul-{number})", Side("MatMul-1", args, 512), Side(f"MatMul-{number}", args, threads)
    for name in ("GEMM-1", "GEMM-2", "GEMM-3"):
        yield (
            f"(MatMul-1-32x32, {name})",
            Side("MatMul-1-ref_32x32", _tile(32, 32), 512),
            Side(name, _tile(32, 32), 512),
        )
    for m, n, k in ((32, 32, 1024), (64, 32, 2048), (64, 64, 4096)):
        args = _tile(m, n, k, "f16", "out").replace(f"B: in f16[{k}, {n}]", f"B: in f16[{n}, {k}]")
        first, second = (Side(f"{m}x{n}x32-{each}", args, 128, 32768) for each in ("ref", "opt"))
        yield f"(TL-{first.file}, TL-{second.file})", first, second
    yield "(Conv2D-ref, Conv2D-opt)", Side("Conv2D-ref", _CONVOLUTION, 256), Side("Conv2D-opt", _CONVOLUTION, 256)
    for name in ("FA1", "FA1-TC", "FA2-TC", "Attention"):
        args = _ATTENTION + "; l: scratch f32[16]; m: scratch f32[16]" * ("FA1" in name)
        threads = 1 if name == "Attention" else 128
        first, second = (Side(f"Causal-{name}-{each}", args, threads) for each in ("naive", "fused"))
        yield f"({first.file}, {second.file})", first, second
        if threads > 1:
            yield f"(Attention, {name})", Side("Attention", _ATTENTION, 1), Side(name, args, threads)


def _kernel(side: Side, checkout: Path, scratch: Path, strict: bool = False) -> Kernel:
    (source,) = (checkout / "crates/volta_bench/kernels").rglob(f"{side.file}.ptx")
    text = source.read_text().replace("__symexpf", "__nv_expf")  # Volta's name for exp
    if "FA" in side.file:  # They have more static shared memory than ptxas allows on their own target.
        text = re.sub(r"(?m)^\.target .*", ".target sm_90a", text)
    (scratch / source.name).write_text(text)
    entry, args = re.findall(r"\.entry\s+(\w+)", text)[0], side.args.split("; ")
    launch: dict[str, Any] = {"grid": side.blocks, "block": side.threads, "shared_bytes": side.shared_bytes}
    assume = ["0 <= which < 1024"] if "which" in side.args else []
    if side.file in ("FA1-TC", "FA2-TC"):  # They convert their inputs to f16, which their reference does not.
        assume = [f"-6e4 < {name} < 6e4" for name in "QKV"]
    return kernvet.ptx_kernel(src=scratch / source.name, entry=entry, args=args, assume=assume, strict=strict, **launch)


def _published(checkout: Path) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for file in (checkout / "results/2026-08-12").glob("*.json"):
        run = json.loads(file.read_text())
        is_counted = run["command"] == "generate" or (run["sample"], run["backend"]) == (1, "decision")
        for row in run["benchmarks"] if is_counted else ():
            seconds[row["name"]] += (row.get("vc_gen_median_secs") or 0) + (row.get("solve_median_secs") or 0)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the pairs to try")
    parser.add_argument("--seconds", type=float, default=600, help="the limit for each pair")
    options = parser.parse_args()
    published = _published(options.checkout)
    print("| Pair | Verdict | Our CPU time | Volta's, on another machine |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, *sides in (pair for pair in _pairs() if re.search(options.only, pair[0])):
            reference, kernel = (_kernel(side, options.checkout, Path(scratch)) for side in sides)
            start = time.process_time()
            try:
                verdict = str(kernvet.equiv(kernel, reference=reference, seconds=options.seconds).verdict)
            except kernvet.InputError as error:
                verdict = f"refused: {error.message}"
            print(f"| {name} | {verdict} | {time.process_time() - start:.1f} s | {published[name]:.3g} s |", flush=True)
        print("\n| Racy kernel | Findings | Under `strict` |\n|---|---|---|")
        for side in (side for side in _RACY if re.search(options.only, side.file)):
            reports = (
                kernvet.equiv(_kernel(side, options.checkout, Path(scratch), strict)) for strict in (False, True)
            )
            found = (", ".join(sorted({each.kind for each in report.findings})) or report.verdict for report in reports)
            print(f"| {side.file} | {' | '.join(found)} |", flush=True)


if __name__ == "__main__":
    main()
