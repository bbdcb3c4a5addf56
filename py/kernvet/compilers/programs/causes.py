"""Tells a new fault from one that is known, and describes it."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kernvet import hlo
from kernvet.compilers.isolation import blame, folder, reporting
from kernvet.compilers.isolation.example import Example, Failure, Probe
from kernvet.compilers.isolation.tracing import Trace, trace
from kernvet.compilers.programs import aliases
from kernvet.executors import xla
from kernvet.frontends.hlo.modules import from_module
from kernvet.fuzz.trial import Trial
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Cause
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError

_PARTICULARS = re.compile(r"[%`]\S+|\b[a-z]+\d+\[\S*|\d+")


class Discovery(NamedTuple):
    cause: Cause
    inputs: Mapping[str, Array]
    files: Mapping[str, bytes | str]


def file_name(words: str) -> str:
    return re.sub(r"[^\w-]+", ".", words) + ".hlo"


def known_cause(failure: Failure, causes: Iterable[Cause], deadline: Deadline) -> Cause | None:
    """One whose pattern the program holds and whose flag cures it. That costs far less than tracing."""
    if failure.finding.kind == Kind.CRASH:
        return next((cause for cause in causes if cause.symptom == _symptom(failure.finding)), None)
    pairs, cures = _pairs(failure.program.module), dict[str, bool]()
    for cause in causes:
        flag = cause.isolation.avoiding_flag
        if cause.symptom or not pairs.issuperset(cause.pattern):
            continue
        if flag and flag not in cures:
            cures[flag] = False
            with contextlib.suppress(KernvetError):
                judgement = Trial(failure.program, None, deadline).check(failure.inputs, flag)
                cures[flag] = not judgement.findings and not (failure.is_warning and judgement.warnings)
        if cures.get(flag):
            return cause
    return None


def discover(failure: Failure, deadline: Deadline) -> Discovery:
    found = None if failure.finding.kind == Kind.TIMEOUT else trace(failure, deadline)
    deadline.check("tracing a fault")
    is_traced = found is not None
    if found is None:
        whole = Example(failure.program.module, failure.program.arrays(failure.inputs))
        found = Trace(whole, failure.finding, False, failure.variant, is_race=False)
    text = xla.text_of(found.small.program)
    saved = from_module(hlo.parse(text, file_name(found.cause)), text)
    finding = Finding()
    finding.CopyFrom(found.finding)
    finding.case = found.cause
    del finding.sites[:]
    finding.sites.append(saved.site(blame.culprit(saved.module), "fault"))
    finding.details.extend(reporting.explanation(found))
    cause = Cause(finding=finding, isolation=reporting.summary(found), is_warning=failure.is_warning)
    cause.pattern.extend(sorted(_pattern(found)))
    cause.aliases.extend(aliases.of(found, Probe(failure, deadline)) if is_traced else [found.cause])
    cause.symptom = _symptom(failure.finding) if finding.kind == Kind.CRASH else ""
    has_folder = finding.kind != Kind.TIMEOUT
    return Discovery(cause, found.small.inputs, folder.files_for(found) if has_folder else {})


def _pairs(module: hlo.Module) -> set[str]:
    alone = {each.opcode for each in module.instructions}
    return alone | {f"{each.opcode} {operand.opcode}" for each in module.instructions for operand in each.operands}


def _pattern(found: Trace) -> set[str]:
    _, opcode, *context = found.cause.split()
    return {opcode, *(f"{opcode} {word}" if found.faulty_pass else word for word in context)}


def _symptom(crash: Finding) -> str:
    """The message, without the names and numbers that differ from one program to the next."""
    last_words = next((line for line in crash.details if re.search("Check failed|LLVM ERROR|what", line)), "")
    return " ".join(_PARTICULARS.sub("", f"{crash.message} {last_words}").split())[:160]
