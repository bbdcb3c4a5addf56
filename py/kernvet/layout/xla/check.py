"""The layout of one HLO module: its kernels are replayed, in a program of their own, on what XLA gave them."""

import contextlib
import mmap
import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from kernvet.executors import xla
from kernvet.executors.xla_plan import Rejected
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.jax import worker as jax_worker
from kernvet.frontends.program import Program
from kernvet.layout import driver, pipeline
from kernvet.layout.assembly import Assembly
from kernvet.layout.build import helper
from kernvet.layout.result import Result
from kernvet.layout.workload import ROUNDS, Workload, first_difference
from kernvet.layout.xla.launches import Launch
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support import budget
from kernvet.support.errors import Undecided
from kernvet.support.workers import Crashed

Inputs = Mapping[str, Array]

# Each launch is a kernel's number and its frame. Like XLA's runtime, it flushes subnormals.
_CALL = """
extern void *(*const kernvet_kernels[])(const void *frame);
void kernvet_call(const void *arguments) {
  const unsigned mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);
  for (const int64_t *launch = *(int64_t *const *)arguments; launch[0] >= 0; launch += 5)
    kernvet_kernels[launch[0]](launch + 1);
  __builtin_ia32_ldmxcsr(mode);
}
"""


def optimize(
    program: Program,
    profiled: Sequence[Inputs],
    held_out: Sequence[Inputs],
    scratch: Path,
    out: Path | None,
    settings: Settings,
) -> Result:
    assert isinstance(program, HloProgram)
    seconds = min(settings.deadline.seconds_left, budget.SLOW_TOOL_SECONDS)
    runs = [program.arrays(inputs) for inputs in (*profiled, held_out[0])]
    try:
        with _without_avx512():
            module = xla.compiled_plan(program, "", settings.deadline)
            unit, launches = jax_worker.run("kernvet.layout.xla.capture:record", module, runs, seconds, seconds=seconds)
    except (Crashed, Rejected) as failure:
        raise Undecided(f"XLA:CPU failed: {failure.message}", program.kernel.name, failure.remedy) from None
    if unit is None or not any(launches[:-1]):
        result = Result()
        with result.recording():
            result.layout.before.SetInParent()
        return result
    kernels = sorted({launch.kernel for run in launches for launch in run})
    table = "".join(f'.quad "{name}"\n' for name in kernels)
    unit = replace(unit, before=f".section .rodata\n.globl kernvet_kernels\nkernvet_kernels:\n{table}")
    plan = pipeline.Plan(
        target=Assembly(
            program.kernel.name,
            (unit,),
            (helper("driver.c", "-fno-inline", epilogue=_CALL),),
            ("-Wl,--wrap=main", "-lm"),
        ),
        profiled=[_workload("the profiled inputs", list(chain(*launches[:-1])), kernels, scratch / "profiled")],
        held_out=_workload("the held-out inputs", launches[-1], kernels, scratch / "held_out"),
        min_gain=program.kernel.min_gain,
    )
    return pipeline.optimize(plan, scratch, out, settings.deadline)


@contextlib.contextmanager
def _without_avx512() -> Iterator[None]:
    """Valgrind has none. XLA takes this limit only from its environment."""
    flags = jax_worker.xla_flags()
    if "xla_cpu_max_isa" in flags or not re.search(r"\bavx512f\b", Path("/proc/cpuinfo").read_text()):
        yield
        return
    os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_max_isa=AVX2".strip()
    try:
        yield
    finally:
        os.environ["XLA_FLAGS"] = flags


@dataclass(frozen=True, kw_only=True)
class _Replay(Workload):
    launches: Sequence[Launch] = field(compare=False)

    def difference(self, output: str, before: bytes, after: bytes) -> Finding:
        offset = first_difference(before, after)
        for launch in self.launches:
            offset -= sum(map(len, launch.memory))
            if offset < 0:
                break
        return Finding(kind=Kind.WRONG_VALUE, message=f"the kernel {launch.kernel} writes other bytes")


def _workload(name: str, launches: Sequence[Launch], kernels: Sequence[str], file: Path) -> Workload:
    regions: list[driver.Memory] = []
    address = driver.FIRST_ADDRESS

    def place(data: bytes, is_output: bool = False) -> int:
        nonlocal address
        regions.append(driver.Memory(address, data, True, is_output))
        address += (len(data) // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        return regions[-1].address

    table = b""
    for launch in launches:
        bases = [place(data, is_output=True) for data in launch.memory]
        words = [word for piece, offset, size in launch.arguments for word in (bases[piece] + offset, size)]
        groups = place(struct.pack(f"<{6 + len(words)}Q", *launch.groups, *words))
        frame = groups, groups + 24, len(launch.arguments), groups + 48
        table += struct.pack("<5q", kernels.index(launch.kernel), *frame)
    arguments = struct.pack("<Q", place(table + struct.pack("<q", -1)))
    driver.write_calls(file, [(arguments, regions)])
    return _Replay(name, (str(file), driver.OUTPUTS, ROUNDS), (driver.OUTPUTS,), driver.CALL, launches=launches)
