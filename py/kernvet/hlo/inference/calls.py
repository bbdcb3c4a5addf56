"""Shape rules for tuples, control flow, and operations that apply a computation."""

from kernvet.hlo import attributes
from kernvet.hlo.inference.checks import (
    Rule,
    arrays_of,
    one_or_tuple,
    require,
    require_axes,
    require_same_dims,
    require_signature,
    scalars_like,
    shapes_of,
)
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape, Shape, other_axes

_PRED = ArrayShape("pred")


def _tuple(instruction: Instruction) -> Shape:
    return tuple(operand.shape for operand in instruction.operands)


def _tuple_element(instruction: Instruction) -> Shape:
    (shape,), index = shapes_of(instruction, 1), instruction.integer("index")
    parts = shape if isinstance(shape, tuple) else ()
    require(instruction, 0 <= index < len(parts), f"needs a tuple that has an element {index}")
    return parts[index]


def _call(instruction: Instruction) -> Shape:
    require_signature(instruction, instruction.body, [operand.shape for operand in instruction.operands])
    return instruction.body.root.shape


def _while(instruction: Instruction) -> Shape:
    state = shapes_of(instruction, 1)
    require_signature(instruction, instruction.callee("condition"), state, _PRED)
    require_signature(instruction, instruction.callee("body"), state, state[0])
    return state[0]


def _conditional(instruction: Instruction) -> Shape:
    branches = instruction.branches
    selector, *arguments = shapes_of(instruction, 1 + len(branches))
    fits = selector == ArrayShape("s32") or (selector == _PRED and len(branches) == 2)
    require(instruction, fits, "chooses by an s32[], or between two branches by a pred[]")
    for branch, argument in zip(branches, arguments, strict=True):
        require_signature(instruction, branch, [argument], branches[0].root.shape)
    return branches[0].root.shape


def _map(instruction: Instruction) -> Shape:
    arrays, callee = arrays_of(instruction), instruction.callee()
    require_same_dims(instruction, arrays)
    result = ArrayShape(callee.root.array.element)
    require_signature(instruction, callee, scalars_like(arrays), result)
    return ArrayShape(result.element, arrays[0].dims)


def _reduced(instruction: Instruction) -> tuple[ArrayShape, list[ArrayShape]]:
    """The first input of a reduction, and its initial values."""
    operands = arrays_of(instruction)
    half = len(operands) // 2
    arrays, initial = operands[:half], operands[half:]
    require(instruction, initial == scalars_like(arrays), "needs a scalar initial value of each array's type")
    require_same_dims(instruction, arrays)
    require_signature(instruction, instruction.callee(), initial * 2, one_or_tuple(initial))
    return arrays[0], initial


def _reduce(instruction: Instruction) -> Shape:
    (array, initial), axes = _reduced(instruction), instruction.integers("dimensions")
    require_axes(instruction, axes, array.rank)
    dims = tuple(array.dims[axis] for axis in other_axes(array.rank, axes))
    return one_or_tuple([ArrayShape(scalar.element, dims) for scalar in initial])


def _window_positions(instruction: Instruction, array: ArrayShape) -> tuple[int, ...]:
    window = attributes.window(instruction)
    require(instruction, len(window) == array.rank, "the window needs a size for each dimension")
    return tuple(axis.positions(size) for axis, size in zip(window, array.dims, strict=True))


def _reduce_window(instruction: Instruction) -> Shape:
    array, initial = _reduced(instruction)
    dims = _window_positions(instruction, array)
    return one_or_tuple([ArrayShape(scalar.element, dims) for scalar in initial])


def _select_and_scatter(instruction: Instruction) -> Shape:
    array, source, initial = arrays_of(instruction, 3)
    expected = ArrayShape(array.element, _window_positions(instruction, array))
    require(instruction, source == expected, f"the source must be {expected}, with one element for each window")
    require(instruction, initial == ArrayShape(array.element), "the initial value must be a scalar of the same type")
    require_signature(instruction, instruction.callee("select"), [initial, initial], _PRED)
    require_signature(instruction, instruction.callee("scatter"), [initial, initial], initial)
    return array


def _sort(instruction: Instruction) -> Shape:
    arrays, axes = arrays_of(instruction), instruction.integers("dimensions")
    require_same_dims(instruction, arrays)
    require(instruction, len(axes) == 1, "needs one dimension")
    require_axes(instruction, axes, arrays[0].rank)
    pairs = [scalar for scalar in scalars_like(arrays) for _ in range(2)]
    require_signature(instruction, instruction.callee(), pairs, _PRED)
    return one_or_tuple(arrays)


def _top_k(instruction: Instruction) -> Shape:
    (array,), count = arrays_of(instruction, 1), instruction.integer("k")
    require(instruction, array.rank > 0 and 0 <= count <= array.dims[-1], f"k={count} must fit the last dimension")
    dims = (*array.dims[:-1], count)
    return ArrayShape(array.element, dims), ArrayShape("s32", dims)


def _custom_call(instruction: Instruction) -> Shape:
    instruction.text("custom_call_target")
    return instruction.shape


RULES: dict[str, Rule] = {
    "tuple": _tuple,
    "get-tuple-element": _tuple_element,
    **dict.fromkeys(("copy", "opt-barrier", "domain"), lambda instruction: shapes_of(instruction, 1)[0]),
    "add-dependency": lambda instruction: shapes_of(instruction, 2)[0],
    "call": _call,
    "fusion": _call,
    "custom-call": _custom_call,
    "while": _while,
    "conditional": _conditional,
    "map": _map,
    "reduce": _reduce,
    "reduce-window": _reduce_window,
    "select-and-scatter": _select_and_scatter,
    "sort": _sort,
    "topk": _top_k,
}
