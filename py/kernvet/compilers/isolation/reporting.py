"""Adds what isolation learns to a finding, and saves its folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from kernvet.compilers.isolation import folder
from kernvet.compilers.isolation.example import Failure
from kernvet.compilers.isolation.tracing import Trace, trace
from kernvet.executors import xla
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz import reproducer, wording
from kernvet.fuzz.trial import Trial
from kernvet.hlo import printer
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support import budget
from kernvet.support.errors import KernvetError
from kernvet.support.files import write_atomically
from kernvet.support.text import abridged, counted
from kernvet.support.workers import scratch

_MOST_LINES_SHOWN = 10
_TRACED = (Kind.WRONG_VALUE, Kind.SPECIAL_VALUE, Kind.CRASH)
_REACH = {
    True: "",
    False: " (in the small module; the whole one still fails)",
    None: " (tried only on the small module)",
}


def report(failure: Failure, settings: Settings) -> Isolation | None:
    """Completes `failure.finding`. One that is excused already is not traced."""
    finding = failure.finding
    is_worth_it = finding.kind != Kind.TIMEOUT and not settings.excused(finding)
    deadline = settings.deadline.allot(budget.ISOLATING)
    found = trace(failure, deadline) if is_worth_it else None
    if found is None:
        if is_worth_it and not deadline.seconds_left:
            finding.details.append("time ran out before it was traced to an instruction")
        finding.details.extend(wording.describe_inputs(failure.inputs) if finding.buffer else ())
        save(settings.out, failure.program, failure.inputs, finding, {})
        return None
    _complete(finding, failure.program, found)
    save(settings.out, failure.program, failure.inputs, finding, folder.files_for(found) if settings.out else {})
    return summary(found)


def report_if_miscompiled(failure: Failure, settings: Settings) -> Isolation | None:
    """For a finding that is saved already, and may be against a reference. None unless XLA departs from the module."""
    finding, deadline = failure.finding, settings.deadline.allot(budget.ISOLATING)
    if finding.kind not in _TRACED or settings.excused(finding):
        return None
    try:
        own = Trial(failure.program, None, deadline).check(failure.inputs, failure.variant).findings
    except KernvetError:
        return None
    alike = [each for each in own if each.kind in _TRACED and each.buffer == finding.buffer]
    found = trace(dataclasses.replace(failure, finding=alike[0]), deadline) if alike else None
    if found is None:
        return None
    finding.details.append("the fault is XLA's: it does not compute the kernel as written")
    _complete(finding, failure.program, found)
    for name, content in folder.files_for(found).items() if finding.reproducer else ():
        write_atomically(Path(finding.reproducer, name), content)
    return summary(found)


def _complete(finding: Finding, program: HloProgram, found: Trace) -> None:
    site = program.site(found.instruction, "fault")
    others = [each for each in finding.sites if (each.line, each.instruction) != (site.line, site.instruction)]
    del finding.sites[:]
    finding.sites.extend([site, *others])
    finding.details.extend([*explanation(found), f"there, {found.finding.message}"])


def summary(found: Trace) -> Isolation:
    return Isolation(
        cause=found.cause,
        faulty_pass=found.faulty_pass,
        fusion=found.kernel.step.name if found.kernel else "",
        instruction=found.instruction.place.instruction or found.instruction.name,
        avoiding_flag=found.flag,
        small_module=xla.text_of(found.small.program),
        instructions=len(found.small.steps),
        graph=found.kernel.neighbours if found.kernel else (),
    )


def explanation(found: Trace) -> list[str]:
    instruction = f"`{found.instruction.place.instruction or found.instruction.name}` ({found.instruction.opcode})"
    if found.faulty_pass:
        lines = [f"the pass `{found.faulty_pass}` changes the value of {instruction}"]
    elif found.kernel:
        maker = "a library computes" if found.kernel.is_library_call else "wrong code is generated for"
        lines = [f"{maker} `{found.kernel.step.name}`, which fails alone; {instruction} is the first to diverge"]
    elif found.finding.kind == Kind.CRASH:
        lines = [f"it needs {instruction}"]
    else:
        lines = [f"no pass and no single fusion is wrong by itself; {instruction} is the first to diverge"]
    if not found.is_minimal:
        lines.append("shrinking was cut short, so the fault may be in an earlier instruction")
    if found.is_race:
        lines.append("it is wrong in only some runs, as with a race")
    if found.flag:
        reach = _REACH[found.flag_cures_the_whole]
        lines.append(f"avoid it with XLA_FLAGS={found.flag}{reach}")
    everything = found.small.module.entry.instructions
    shown = everything if len(everything) <= _MOST_LINES_SHOWN else found.small.steps
    lines.append(f"shrunk to {counted(len(found.small.steps), 'instruction')}, in small.hlo:")
    lines += (f"  {abridged(printer.instruction_text(each), 160)}" for each in shown[-_MOST_LINES_SHOWN:])
    return lines + wording.describe_inputs(found.small.inputs)


def save(
    out: Path | None,
    program: HloProgram,
    inputs: Mapping[str, Array],
    finding: Finding,
    files: Mapping[str, bytes | str],
) -> None:
    """A folder for `kernvet replay`, with further files in it. The program need not come from a file."""
    if out is None:
        return
    with scratch.folder() as temporary:
        if program.kernel.src is None and program.kernel.function is None:
            source = temporary / "module.hlo"
            source.write_text(program.text)
            program = dataclasses.replace(program, kernel=dataclasses.replace(program.kernel, src=source))
        reproducer.save(out, program, inputs, finding)
    for name, content in files.items():
        write_atomically(Path(finding.reproducer, name), content)
