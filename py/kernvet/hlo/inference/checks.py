"""What the shape rules have in common."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.opcodes import Kind, kind_of
from kernvet.hlo.shapes import ArrayShape, Shape, spell

Rule: TypeAlias = Callable[[Instruction], Shape]


def require(instruction: Instruction, condition: bool, problem: str) -> None:
    if not condition:
        shapes = ", ".join(spell(operand.shape) for operand in instruction.operands)
        raise instruction.invalid(f"{problem} (operands: {shapes or 'none'})")


def shapes_of(instruction: Instruction, count: int | None = None) -> list[Shape]:
    """The operands' shapes. With no count, there must be at least one."""
    given = len(instruction.operands)
    if count is None:
        require(instruction, given > 0, "needs an operand")
    else:
        require(instruction, given == count, f"takes {count} operand{'s' * (count != 1)}, not {given}")
    return [operand.shape for operand in instruction.operands]


def arrays_of(instruction: Instruction, count: int | None = None) -> list[ArrayShape]:
    shapes = shapes_of(instruction, count)
    arrays = [shape for shape in shapes if isinstance(shape, ArrayShape)]
    require(instruction, len(arrays) == len(shapes), "takes arrays, not tuples")
    return arrays


def require_axes(instruction: Instruction, axes: Sequence[int], rank: int, what: str = "dimensions") -> None:
    fits = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(instruction, fits, f"{what} {list(axes)} must be distinct, and below the rank {rank}")


def require_same_dims(instruction: Instruction, arrays: Sequence[ArrayShape]) -> None:
    require(instruction, len({array.dims for array in arrays}) == 1, "its operands must have the same dimensions")


def require_indices(instruction: Instruction, arrays: Sequence[ArrayShape]) -> None:
    require(instruction, all(kind_of(array) == Kind.INTEGER for array in arrays), "indices must be integers")


def require_signature(
    instruction: Instruction, callee: Computation, parameters: Sequence[Shape], result: Shape | None = None
) -> None:
    takes = tuple(parameter.shape for parameter in callee.parameters)
    if takes != tuple(parameters):
        raise instruction.invalid(f"`{callee.name}` takes {spell(takes)}, but is given {spell(tuple(parameters))}")
    if result is not None and callee.root.shape != result:
        raise instruction.invalid(f"`{callee.name}` must return {spell(result)}, not {spell(callee.root.shape)}")


def scalars_like(arrays: Sequence[ArrayShape]) -> list[ArrayShape]:
    return [ArrayShape(array.element) for array in arrays]


def one_or_tuple(shapes: Sequence[Shape]) -> Shape:
    return shapes[0] if len(shapes) == 1 else tuple(shapes)
