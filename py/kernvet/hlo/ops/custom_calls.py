"""The custom calls whose meaning is known."""

from collections.abc import Callable
from typing import NamedTuple

from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Instruction
from kernvet.hlo.opcodes import Kind, kind_of
from kernvet.hlo.ops import gamma, sorting, triangular
from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.hlo.tensors import Tree

# They say where a value lives, and leave it as it is.
ANNOTATIONS = frozenset({"Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToHost", "MoveToDevice"})


class _Target(NamedTuple):
    run: Handler
    # Whether it has this result and these operands.
    fits: Callable[[Shape, list[ArrayShape]], bool]


def _is_square(array: ArrayShape) -> bool:
    return array.rank >= 2 and array.dims[-1] == array.dims[-2] and kind_of(array) in Kind.FLOAT | Kind.COMPLEX


def _maps_floats(result: Shape, operands: list[ArrayShape]) -> bool:
    return operands == [result] and kind_of(operands[0]) == Kind.FLOAT


def _solves(result: Shape, operands: list[ArrayShape]) -> bool:
    if operands[1:] != [result] or not _is_square(operands[0]):
        return False
    matrices, sides = operands
    return (matrices.element, matrices.rank, matrices.dims[:-2]) == (sides.element, sides.rank, sides.dims[:-2])


def _factors(result: Shape, operands: list[ArrayShape]) -> bool:
    return (
        len(operands) == 1
        and _is_square(operands[0])
        and result == (operands[0], ArrayShape("s32", operands[0].dims[:-2]))
    )


TARGETS = {
    "TopK": _Target(sorting.top_k, lambda result, operands: len(operands) == 1),
    "cpu_lgamma_ffi": _Target(gamma.lgamma, _maps_floats),
    "cpu_digamma_ffi": _Target(gamma.digamma, _maps_floats),
    **{f"lapack_{letter}trsm_ffi": _Target(triangular.trsm, _solves) for letter in "sdcz"},
    **{f"lapack_{letter}potrf_ffi": _Target(triangular.potrf, _factors) for letter in "sdcz"},
}


def is_modelled(instruction: Instruction) -> bool:
    name, shapes = instruction.text("custom_call_target"), [operand.shape for operand in instruction.operands]
    if name in ANNOTATIONS:
        return shapes == [instruction.shape]
    arrays = [shape for shape in shapes if isinstance(shape, ArrayShape) and shape.element != "token"]
    return name in TARGETS and arrays == shapes and TARGETS[name].fits(instruction.shape, arrays)


def _custom_call(machine: Machine, instruction: Instruction, *operands: Tree) -> Tree:
    name = instruction.text("custom_call_target")
    if not is_modelled(instruction):
        raise instruction.unsupported(f"the custom call `{name}`")
    return operands[0] if name in ANNOTATIONS else TARGETS[name].run(machine, instruction, *operands)


HANDLERS: dict[str, Handler] = {"custom-call": _custom_call}
