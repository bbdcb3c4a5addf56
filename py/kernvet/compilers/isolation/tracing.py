"""From a failing module to its cause."""

import contextlib
import time
from dataclasses import dataclass

from kernvet import hlo
from kernvet.compilers.isolation import blame
from kernvet.compilers.isolation.example import Example, Failure, Probe
from kernvet.compilers.isolation.kernels import Kernel
from kernvet.compilers.isolation.shrinking import shrink
from kernvet.executors import xla
from kernvet.fuzz import shrink as inputs_shrinker
from kernvet.fuzz.trial import Trial
from kernvet.hlo import survey
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError

# A module of more steps takes a while to compile, and even to describe.
_LARGE = 100
_LEAST_PATIENCE, _TIMES_AS_LONG = 6.0, 20


@dataclass
class Trace:
    small: Example
    # What is wrong with the small module's result.
    finding: Finding
    is_minimal: bool
    variant: str
    is_race: bool
    faulty_pass: str = ""
    # The step of the optimised module that is wrong when it runs alone.
    kernel: Kernel | None = None
    flag: str = ""
    flag_cures_the_whole: bool | None = None

    @property
    def instruction(self) -> hlo.Instruction:
        return blame.culprit(self.small.module)

    @property
    def cause(self) -> str:
        stage = "library" if self.kernel and self.kernel.is_library_call else "codegen"
        where = "crash" if self.finding.kind == "crash" else self.faulty_pass or stage
        return blame.cause(where, self.small.module, bool(self.faulty_pass))


def trace(failure: Failure, deadline: Deadline) -> Trace | None:
    """None if the fault shows in no part of the module, nor in the whole once its calls are inlined."""
    try:
        deadline = _impatient(failure, deadline)
        probe = Probe(failure, deadline.allot(budget.SHRINKING_A_MODULE))
        arrays = failure.program.arrays(failure.inputs)
        as_written = Example(failure.program.module, arrays, lambda _: failure.program)
        is_scheduled = xla.runs_as_written(failure.program)
        found = _through_a_fusion(as_written, probe) if is_scheduled else None
        found = found or _through_the_source(failure, probe, deadline)
        found = found or (None if is_scheduled else _through_a_fusion(as_written, probe))
    except KernvetError:
        return None
    if found is not None and len(found.small.steps) > _LARGE and not deadline.seconds_left:
        return None
    if found is not None:
        probe.deadline = deadline
        with contextlib.suppress(KernvetError):
            _simplify_inputs(found, probe, failure)
            found.flag, found.flag_cures_the_whole = blame.avoiding_flag(failure, found.small, probe, found.faulty_pass)
    return found


def _impatient(failure: Failure, deadline: Deadline) -> Deadline:
    """A fault that miscounts a loop may make it endless in a smaller module, which must not take all the time."""
    if not survey.has_loop(failure.program.module):
        return deadline
    started = time.monotonic()
    xla.execute(failure.program, failure.inputs, deadline, failure.variant)
    patience = max(_LEAST_PATIENCE, _TIMES_AS_LONG * (time.monotonic() - started))
    return Deadline(deadline.moment, min(deadline.patience, patience))


def _through_the_source(failure: Failure, probe: Probe, deadline: Deadline) -> Trace | None:
    whole = Example.of(failure.program.module, failure.program.arrays(failure.inputs), deadline)
    # A large module is taken on trust, which saves compiling it again: any part that is adopted has really failed.
    finding = probe(whole) if len(whole.steps) <= _LARGE else _renamed(failure, whole)
    if finding is None:
        return None
    found = Trace(*shrink(whole, finding, probe), probe.variant, probe.is_race)
    if found.small is whole and len(whole.steps) > _LARGE and (finding := probe(whole)) is None:
        return None
    found.finding = finding if found.small is whole else found.finding
    probe.deadline = deadline
    with contextlib.suppress(KernvetError):
        if not probe.is_crash:
            stages = xla.after_each_pass(found.small.program, deadline, probe.variant)
            found.faulty_pass = blame.faulty_pass(found.small, found.finding, probe, stages)
        if not found.faulty_pass and not probe.is_crash:
            origins = {step.name for step in found.small.steps}
            faulty = blame.faulty_kernel(whole, origins, probe) or blame.faulty_kernel(found.small, origins, probe)
            found.kernel = faulty[0] if faulty else None
    return found


def _renamed(failure: Failure, whole: Example) -> Finding:
    names = dict(zip(failure.program.output_names, whole.program.output_names, strict=True))
    return Finding(kind=failure.finding.kind, buffer=names.get(failure.finding.buffer, ""))


def _through_a_fusion(whole: Example, probe: Probe) -> Trace | None:
    if probe.is_crash or (faulty := blame.faulty_kernel(whole, set(), probe)) is None:
        return None
    kernel, example, finding = faulty
    if kernel.step.opcode == "fusion" and (again := probe(opened := kernel.opened(example, probe.deadline))):
        return Trace(*shrink(opened, again, probe), probe.variant, probe.is_race, kernel=kernel)
    return Trace(example, finding, kernel.step.opcode != "fusion", probe.variant, probe.is_race, kernel=kernel)


def _simplify_inputs(found: Trace, probe: Probe, failure: Failure) -> None:
    if not (found.is_race or probe.is_crash or failure.is_warning):
        small = found.small
        trial = Trial(small.program, None, probe.deadline)
        inputs, found.finding = inputs_shrinker.simplify(trial, small.inputs, found.finding, found.variant)
        found.small = Example(small.module, small.program.arrays(inputs), lambda _: small.program)
