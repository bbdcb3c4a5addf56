"""Times refuting and proving beside a concrete run, and proofs with and without reuse. Prints a Markdown table."""

import argparse
import dataclasses
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import kernvet
from kernvet import executors, frontends, prove
from kernvet.fuzz.inputs import InputSource
from kernvet.prove.counterexample.refuting import Runs
from kernvet.prove.goals import Goals
from kernvet.prove.symbolic import SymbolicRun, run_both
from kernvet.spec.case import Buffer
from kernvet.spec.kernel import Kernel
from kernvet.spec.settings import Settings
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.outcome import Outcome

_HERE = Path(__file__).parent
_ATTENTION = _HERE.parents[1] / "testdata/h200/kernels/triton_attention_sm80/kernel.ptx"
_CELLS_SAMPLED = 4


def cpu_seconds(run: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    """The least of several runs, so that compiling does not count. None of these proofs calls the solver's process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = run()
        times.append(time.process_time() - start)
    return min(times), result


def checked(kernel: Kernel, verdict: str) -> float:
    seconds, result = cpu_seconds(lambda: prove.check_case(kernel, cases(kernel)[0], Settings()))
    assert result.verdict == verdict, result
    return seconds


def matmul(n: int, reference: Callable[..., Any]) -> Kernel:
    args = [f"c: out f32[{n}, {n}]", f"a: in f32[{n}, {n}]", f"b: in f32[{n}, {n}]", f"n: s32 = {n}"]
    launch: dict[str, Any] = {"grid": (n // 16, n // 16), "block": (16, 16)}
    return kernvet.cuda_kernel(src=_HERE / "simulated.cu", entry="matmul", args=args, reference=reference, **launch)


def attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    scores = jnp.matmul(q, k.T, preferred_element_type=jnp.float32) * 0.125
    return (jax.nn.softmax(scores) @ v.astype(jnp.float32)).astype(q.dtype)


def time_matmul(n: int) -> None:
    right, wrong = matmul(n, lambda a, b: a @ b), matmul(n, lambda a, b: a[:, 1:] @ b[1:])
    program = frontends.load(wrong, cases(wrong)[0])
    reference, (_, inputs) = frontends.load_reference(program), next(iter(InputSource(program)))
    concrete, _ = cpu_seconds(lambda: executors.execute(program, inputs, Deadline()))
    print(f"| Tiled matmul {n}³, one concrete run | {concrete:.2f} s | |")
    refuting, is_refuted = cpu_seconds(lambda: Runs(program, reference, Settings()).start())
    assert is_refuted
    for name, seconds in (
        ("Proving it", checked(right, "proved")),
        ("Refuting a formula that drops one term, and simplifying the inputs", refuting),
        ("The same, with both sides' expressions", checked(wrong, "failed")),
    ):
        print(f"| {name} | {seconds:.2f} s | {seconds / concrete:.1f} concrete runs |", flush=True)


def one_cell(run: SymbolicRun, cell: int) -> SymbolicRun:
    (output,) = run.case.outputs
    case = dataclasses.replace(
        run.case, parameters=(*run.case.inputs, Buffer(output.name, output.role, output.dtype, (1,)))
    )
    assert run.theirs is not None
    ours, theirs = (
        Outcome({output.name: side.outputs[output.name].reshape(-1)[cell : cell + 1]})
        for side in (run.ours, run.theirs)
    )
    return dataclasses.replace(run, case=case, ours=ours, theirs=theirs)


def time_attention() -> None:
    args = [
        *(f"{name}: in f16[128, 64]" for name in "qkv"),
        "o: out f16[128, 64]",
        "n: s32 = 128",
        "s: null",
        "p: null",
    ]
    launch: dict[str, Any] = {"grid": 2, "block": 128, "shared_bytes": 16384}
    kernel = kernvet.ptx_kernel(src=_ATTENTION, entry="attention", args=args, reference=attention, **launch)
    program = frontends.load(kernel, cases(kernel)[0])
    reference = frontends.load_reference(program)
    run, runs = run_both(program, reference, {}, Deadline()), Runs(program, reference, Settings())

    def decide(part: SymbolicRun) -> float:
        """The passes over the whole tape, which come first, would be made once either way."""
        seconds, reason = cpu_seconds(Goals(part, (), runs, 0, Deadline()).why_unproved, repeats=1)
        assert reason is None, reason
        return seconds

    cells, together = run.case.outputs[0].size, decide(run)
    sampled = np.random.default_rng(0).integers(0, cells, _CELLS_SAMPLED)
    each = min(decide(one_cell(run, int(cell))) for cell in sampled)
    print(f"| Flash attention 128 × 128 × 64, the whole proof | {checked(kernel, 'proved'):.2f} s | |")
    print(f"| Deciding its {cells:,} cells, with reuse | {together:.2f} s | |")
    print(f"| Deciding one cell alone | {each:.2f} s | {cells * each / together:,.0f} times as long for all |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="of the matrices, a multiple of 16")
    size = parser.parse_args().size
    print("| Work | CPU time | Ratio |\n|---|---|---|")
    time_matmul(size)
    time_attention()
    print(f"\nThe process peaks at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB.")


if __name__ == "__main__":
    main()
