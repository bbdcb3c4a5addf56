"""Times the PTX executor beside Numba's CUDA simulator, and prints a Markdown table."""

import argparse
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import kernvet
from kernvet import frontends, ptx
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.spec.dtypes import Array
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

_SOURCE = Path(__file__).with_name("simulated.cu")


@dataclass(frozen=True)
class Workload:
    entry: str
    args: list[str]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    inputs: dict[str, Array]
    scalar: int
    expected: Array


def matmul(n: int) -> Workload:
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    args = [f"c: out f32[{n}, {n}]", f"a: in f32[{n}, {n}]", f"b: in f32[{n}, {n}]", f"n: s32 = {n}"]
    return Workload("matmul", args, (n // 16, n // 16), (16, 16), {"a": a, "b": b}, n, a @ b)


def softmax(rows: int, columns: int) -> Workload:
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    args = [f"y: out f32[{rows}, {columns}]", f"x: in f32[{rows}, {columns}]", f"columns: s32 = {columns}"]
    return Workload("softmax", args, (rows,), (128,), {"x": x}, columns, np.exp(x) / np.exp(x).sum(1, keepdims=True))


def cpu_seconds(run: Callable[[], Any], expected: Array, repeats: int) -> float:
    """The least of several runs, each of which must give the right answer."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = run()
        times.append(time.process_time() - start)
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
    return min(times)


def ours(work: Workload, diagnose: bool = True, repeats: int = 5) -> float:
    kernel = kernvet.cuda_kernel(src=_SOURCE, entry=work.entry, args=work.args, grid=work.grid, block=work.block)
    program = frontends.load(kernel, cases(kernel)[0])
    assert isinstance(program, PtxProgram)

    def run() -> Any:
        outcome = ptx.launch(program.module, program.entry, program.case, work.inputs, EXACT, Deadline(), diagnose)
        assert not outcome.faults
        return next(iter(outcome.outputs.values()))

    return cpu_seconds(run, work.expected, repeats)


def simulator(work: Workload) -> float:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    import numba.core.config

    numba.core.config.reload_config()
    import numba_kernels

    def run() -> Array:
        output = np.zeros_like(work.expected)
        getattr(numba_kernels, work.entry)[work.grid, work.block](output, *work.inputs.values(), work.scalar)
        return output

    return cpu_seconds(run, work.expected, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-simulator", action="store_true", help="leave out Numba, which takes minutes")
    with_simulator = not parser.parse_args().no_simulator
    large = ours(matmul(1024), repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("| Kernel | With diagnostics | Without | Cost | Numba's simulator | Speed-up |\n|---|---|---|---|---|---|")
    for name, work in (("matmul 128³", matmul(128)), ("softmax 128 × 1,024", softmax(128, 1024))):
        checked, plain = ours(work), ours(work, diagnose=False)
        peer = simulator(work) if with_simulator else float("nan")
        ratios = f"{checked / plain:.1f}× | {peer:.1f} s | {peer / checked:,.0f}×"
        print(f"| {name} | {1000 * checked:.1f} ms | {1000 * plain:.1f} ms | {ratios} |", flush=True)
    growth = ours(softmax(2560, 1024), repeats=3) / ours(softmax(256, 1024))
    print(f"\nTen times the grid (softmax, 256 to 2,560 rows) takes {growth:.1f} times as long.")
    print(f"A 1024³ matmul takes {large:.0f} s, and the process peaks at {peak:.0f} MB.")


if __name__ == "__main__":
    main()
