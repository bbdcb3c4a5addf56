"""Makes instructions, computations and modules without going through text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernvet.hlo import inference
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.printer import literal_text
from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Place

_NOWHERE = Place("", 0)


def make(
    name: str,
    opcode: str,
    operands: Sequence[Instruction] = (),
    shape: Shape | None = None,
    attributes: Mapping[str, str] | None = None,
    called: Mapping[str, tuple[Computation, ...]] | None = None,
    place: Place = _NOWHERE,
) -> Instruction:
    """A shape that is left out is worked out. Raises InputError if the parts do not fit."""
    instruction = Instruction(name, opcode, shape or (), tuple(operands), place, {**(attributes or {})})
    instruction.called.update(called or {})
    inference.check(instruction, has_shape=shape is not None)
    return instruction


def parameter(name: str, number: int, shape: Shape, place: Place = _NOWHERE) -> Instruction:
    return Instruction(name, "parameter", shape, (), place, argument=str(number))


def constant(name: str, array: Array, place: Place = _NOWHERE) -> Instruction:
    shape = ArrayShape(dtypes.name_of(array.dtype), array.shape)
    return Instruction(name, "constant", shape, (), place, argument=literal_text(array), literals=(array,))


def copied(instruction: Instruction, operands: Iterable[Instruction], name: str = "") -> Instruction:
    return Instruction(
        name or instruction.name,
        instruction.opcode,
        instruction.shape,
        tuple(operands),
        instruction.place,
        instruction.attributes,
        instruction.called,
        instruction.argument,
        instruction.literals,
        instruction.source,
    )


def arrays_of(value: Instruction) -> Iterator[Instruction]:
    """An instruction for each array in a value, from left to right. Tokens are left out."""
    if isinstance(value.shape, ArrayShape):
        if value.shape.element != "token":
            yield value
        return
    for index, shape in enumerate(value.shape):
        if value.opcode == "tuple":
            yield from arrays_of(value.operands[index])
        else:
            name, attributes = f"{value.name}.part{index}", {"index": str(index)}
            yield from arrays_of(Instruction(name, "get-tuple-element", shape, (value,), value.place, attributes))


def in_order(roots: Iterable[Instruction]) -> list[Instruction]:
    """What the roots need, depth first, so that a value tends to stand next to its user."""
    done: dict[Instruction, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        instruction, is_ready = stack.pop()
        if is_ready:
            done[instruction] = None
        elif instruction not in done:
            stack.append((instruction, True))
            stack += ((operand, False) for operand in reversed(instruction.operands) if operand not in done)
    return list(done)


def computation(name: str, parameters: Sequence[Instruction], root: Instruction) -> Computation:
    return Computation(name, tuple(in_order([*parameters, root])), tuple(parameters), root)


def result(name: str, values: Sequence[Instruction]) -> Instruction:
    """The one value, or a tuple of them."""
    if len(values) == 1:
        return values[0]
    shape = tuple(value.shape for value in values)
    return Instruction(name, "tuple", shape, tuple(values), values[0].place if values else _NOWHERE)


def module(name: str, entry: Computation, scheduled: bool = False) -> Module:
    """With every computation that the entry reaches."""
    found: dict[Computation, None] = {}

    _add_after_callees(found, entry)
    return Module(name, {"is_scheduled": "true"} if scheduled else {}, tuple(found), entry)


def _add_after_callees(found: dict[Computation, None], caller: Computation) -> None:
    for instruction in caller.instructions:
        for callee in instruction.callees if instruction.called else ():
            if callee not in found:
                _add_after_callees(found, callee)
    found[caller] = None
