"""Programmatic dependent launch: a step that may begin before the one before it has ended."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from kernvet.frontends.program import Composite, Launcher, Program
from kernvet.frontends.ptx.program import PtxProgram, parse
from kernvet.spec.case import Buffer, Null, Scalar, with_leaves
from kernvet.spec.kernel import Language
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Hazard, Outcome

_WAIT = re.compile(r"griddepcontrol\.wait\b")
_ACCESSES = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE)


def starts_early(program: Program) -> bool:
    parts = program.parts if isinstance(program, Composite) and program.kernel.language is Language.TRITON else ()
    return any(isinstance(part, PtxProgram) and part.starts_early for part in parts)


def early_accesses(
    program: Program, pending: Collection[str], domain: Domain, inputs: Mapping[str, Value], launch: Launcher
) -> Outcome:
    """Races on the buffers that the step before writes. The kernel runs up to its wait, with those buffers empty."""

    def emptied(leaf: Buffer | Scalar | Null) -> Buffer | Scalar | Null:
        if isinstance(leaf, Buffer) and leaf.name in pending:
            return Buffer(leaf.name, leaf.role, leaf.dtype, (0,), offset=leaf.offset)
        return leaf

    def up_to_the_wait(part: Program, given: Mapping[str, Value]) -> Outcome:
        assert isinstance(part, PtxProgram)
        module = parse(_WAIT.sub("exit", part.module.text), part.module.path)
        given = {name: np.zeros(0, value.dtype) if name in pending else value for name, value in given.items()}
        return launch(PtxProgram(part.kernel, with_leaves(part.case, emptied), module, part.entry), given)

    def is_early(fault: Finding) -> bool:
        return fault.kind in _ACCESSES and fault.buffer in pending

    assert isinstance(program, Composite)
    found = program.run(domain, inputs, up_to_the_wait)
    return Outcome(
        faults=[_race(fault) for fault in found.faults if is_early(fault)],
        hazards=[Hazard(each.condition, _race(each.fault)) for each in found.hazards if is_early(each.fault)],
    )


def _race(access: Finding) -> Finding:
    message = f"{access.buffer} is used while the step before may still be writing it"
    details = ["With `launch_pdl`, call gdc_wait() first."]
    return Finding(kind=Kind.RACE, message=message, buffer=access.buffer, sites=access.sites, details=details)
