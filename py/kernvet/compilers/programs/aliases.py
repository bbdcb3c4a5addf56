"""One bug shows in programs of many shapes. These experiments find the names that such programs share."""

import contextlib

import numpy as np

from kernvet import hlo
from kernvet.compilers.isolation import blame
from kernvet.compilers.isolation.example import Example, Probe
from kernvet.compilers.isolation.tracing import Trace
from kernvet.executors import xla
from kernvet.hlo import building, editing
from kernvet.hlo.shapes import arrays_in
from kernvet.spec import dtypes
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import KernvetError

_ONE = building.constant("kernvet.one", np.array(1, dtypes.S32))


def of(found: Trace, probe: Probe) -> list[str]:
    """Two faults that have one of these in common are taken for one bug."""
    names = [found.cause]
    if found.finding.kind in (Kind.CRASH, Kind.TIMEOUT):
        return names
    with contextlib.suppress(KernvetError):
        if found.instruction.opcode == "while" and isinstance(found.instruction.shape, tuple):
            if _returns_the_counter(found.small, found.instruction) or probe(
                _counting_rounds(found.small, found.instruction)
            ):
                names.append("the number of rounds of a loop")
        elif found.faulty_pass:
            names.append(_as_xla_sees_it(found, probe))
        elif any(_is_packed(each) for each in found.small.module.instructions):
            names.append("code for types of less than a byte")
    return names


def _is_packed(instruction: hlo.Instruction) -> bool:
    return any(
        dtypes.width(array.dtype) in (2, 4) for array in arrays_in(instruction.shape) if array.element != "token"
    )


def _as_xla_sees_it(found: Trace, probe: Probe) -> str:
    """XLA may first turn a gather into a dynamic slice, or a power into a product, and only then go wrong.

    What it wrongly believes of an operand misleads it about any element-wise user.
    """
    culprit = found.instruction
    context = sorted({_rewritten(operand, found, probe) for operand in _origins(culprit)})
    is_any_user = context and culprit.opcode in blame.PER_ELEMENT
    return " ".join([found.faulty_pass, "element-wise" if is_any_user else _rewritten(culprit, found, probe), *context])


def _origins(culprit: hlo.Instruction) -> list[hlo.Instruction]:
    """The earliest steps that shrinking had to keep. XLA moves those in between out of the way."""
    kept = [each for each in building.in_order(culprit.operands) if blame.is_telling(each, culprit)]
    return [each for each in kept if not set(building.in_order(each.operands)).intersection(kept)]


def _rewritten(step: hlo.Instruction, found: Trace, probe: Probe) -> str:
    """The opcode that XLA makes of this step when it stands alone."""
    alone = Example(found.small.module, found.small.arrays).part([step], editing.behind([step], 0), probe.deadline)
    left = blame.culprit(xla.scheduled(alone.program, probe.deadline, probe.variant).module).opcode
    return step.opcode if left in blame.NOT_STRUCTURE else left


def _returns_the_counter(small: Example, loop: hlo.Instruction) -> bool:
    tested = {each.attributes.get("index") for each, _ in loop.callee("condition").steps}
    return any(each.operands == (loop,) and each.attributes["index"] in tested for each in small.results)


def _counting_rounds(small: Example, loop: hlo.Instruction) -> Example:
    """The loop with a counter beside its state, which is all that it returns."""
    state = loop.operands[0]
    assert isinstance(state.shape, tuple)
    shape = (*state.shape, _ONE.shape)

    def element(value: hlo.Instruction, index: int) -> hlo.Instruction:
        name = f"{value.name}.kernvet{index}"
        return building.make(name, "get-tuple-element", [value], attributes={"index": str(index)})

    def extended(value: hlo.Instruction, count: hlo.Instruction) -> hlo.Instruction:
        parts = value.operands if value.opcode == "tuple" else [element(value, i) for i in range(len(shape) - 1)]
        return building.make(f"{value.name}.counted", "tuple", [*parts, count])

    def widened(old: hlo.Computation, is_body: bool) -> hlo.Computation:
        given = building.parameter("kernvet.state", 0, shape)
        narrow = building.make("kernvet.narrow", "tuple", [element(given, i) for i in range(len(shape) - 1)])
        root = editing.replaced(building.module("part", old), {old.parameters[0]: narrow}).entry.root
        if is_body:
            # It doubles, since XLA would merge a plain counter with the loop's own.
            root = extended(root, building.make("kernvet.more", "add", [element(given, len(shape) - 1)] * 2))
        return building.computation(old.name, [given], root)

    called = {name: (widened(loop.callee(name), name == "body"),) for name in ("condition", "body")}
    counted = building.make(loop.name, "while", [extended(state, _ONE)], called=called)
    entry = building.computation("main", small.module.entry.parameters, element(counted, len(shape) - 1))
    return Example(building.module(small.module.name, entry), small.arrays)
