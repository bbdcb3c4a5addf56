"""Shape rules for element-wise operations and plain data movement."""

from kernvet.hlo import attributes
from kernvet.hlo.inference.checks import Rule, arrays_of, require, require_axes, require_same_dims
from kernvet.hlo.module import Instruction
from kernvet.hlo.opcodes import ELEMENTWISE, Kind, kind_of
from kernvet.hlo.shapes import COMPLEX_PARTS, ArrayShape, Shape
from kernvet.spec import dtypes

_DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


def _common(instruction: Instruction, count: int) -> ArrayShape:
    arrays = arrays_of(instruction, count)
    require(instruction, len(set(arrays)) == 1, "its operands must have the same shape and type")
    return arrays[0]


def _part(instruction: Instruction) -> Shape:
    array = _common(instruction, 1)
    return ArrayShape(COMPLEX_PARTS.get(array.element, array.element), array.dims)


def _elementwise(instruction: Instruction) -> Shape:
    _, arity, kinds = ELEMENTWISE[instruction.opcode]
    array = _common(instruction, arity)
    require(instruction, kind_of(array) in kinds, f"does not take {array.element}")
    if instruction.opcode == "abs":
        return _part(instruction)
    return ArrayShape("pred", array.dims) if instruction.opcode == "is-finite" else array


def _compare(instruction: Instruction) -> Shape:
    if instruction.text("direction") not in _DIRECTIONS:
        raise instruction.invalid(f"the direction must be one of {', '.join(_DIRECTIONS)}")
    return ArrayShape("pred", _common(instruction, 2).dims)


def _select(instruction: Instruction) -> Shape:
    condition, if_true, if_false = arrays_of(instruction, 3)
    require(instruction, if_true == if_false, "its two choices must have the same shape and type")
    fits = condition.element == "pred" and condition.dims in ((), if_true.dims)
    require(instruction, fits, "the condition must be pred, with the dimensions of the choices")
    return if_true


def _clamp(instruction: Instruction) -> Shape:
    low, array, high = arrays_of(instruction, 3)
    fits = {low, high} <= {array, ArrayShape(array.element)}
    require(instruction, fits, "the limits must be scalars, or have the operand's shape")
    return array


def _complex(instruction: Instruction) -> Shape:
    array = _common(instruction, 2)
    wholes = {part: whole for whole, part in COMPLEX_PARTS.items()}
    require(instruction, array.element in wholes, "takes f32 or f64")
    return ArrayShape(wholes[array.element], array.dims)


def _convert(instruction: Instruction) -> Shape:
    return ArrayShape(instruction.array.element, _common(instruction, 1).dims)


def _bitcast_convert(instruction: Instruction) -> Shape:
    array, result = _common(instruction, 1), instruction.array
    old, new = dtypes.width(array.dtype), dtypes.width(result.dtype)
    if old >= new:
        return ArrayShape(result.element, array.dims + (old // new,) * (old > new))
    require(instruction, array.dims[-1:] == (new // old,), f"the last dimension must be {new // old}")
    return ArrayShape(result.element, array.dims[:-1])


def _bitcast(instruction: Instruction) -> Shape:
    array, result = _common(instruction, 1), instruction.array
    if array.dtype.itemsize == result.dtype.itemsize and not array.layout_details + result.layout_details:
        same_bits = array.size * dtypes.width(array.dtype) == result.size * dtypes.width(result.dtype)
        require(instruction, array.size == result.size or same_bits, f"cannot hold the bytes of {result}")
    return result


def _reduce_precision(instruction: Instruction) -> Shape:
    array = _common(instruction, 1)
    require(instruction, kind_of(array) == Kind.FLOAT, "takes floats")
    fits = instruction.integer("exponent_bits") >= 1 and instruction.integer("mantissa_bits") >= 0
    require(instruction, fits, "needs at least 1 exponent bit and 0 mantissa bits")
    return array


def _broadcast(instruction: Instruction) -> Shape:
    array, result, axes = _common(instruction, 1), instruction.array, instruction.integers("dimensions")
    require_axes(instruction, axes, result.rank)
    fits = len(axes) == array.rank and all(n in (1, result.dims[a]) for n, a in zip(array.dims, axes, strict=True))
    require(instruction, fits, f"dimensions {list(axes)} of {result} must be those of the operand")
    return ArrayShape(array.element, result.dims)


def _reshape(instruction: Instruction) -> Shape:
    array, result = _common(instruction, 1), instruction.array
    require(instruction, array.size == result.size, f"cannot make {result} from {array.size} elements")
    return ArrayShape(array.element, result.dims)


def _transpose(instruction: Instruction) -> Shape:
    array, axes = _common(instruction, 1), instruction.integers("dimensions")
    require(instruction, sorted(axes) == list(range(array.rank)), "dimensions must name each dimension once")
    return ArrayShape(array.element, tuple(array.dims[axis] for axis in axes))


def _reverse(instruction: Instruction) -> Shape:
    array = _common(instruction, 1)
    require_axes(instruction, instruction.integers("dimensions"), array.rank)
    return array


def _slice(instruction: Instruction) -> Shape:
    array, ranges = _common(instruction, 1), attributes.slices(instruction)
    require(instruction, len(ranges) == array.rank, "needs one [start:limit] for each dimension")
    for part, size in zip(ranges, array.dims, strict=True):
        fits = 0 <= part.start <= part.stop <= size and part.step > 0
        require(instruction, fits, f"[{part.start}:{part.stop}:{part.step}] does not fit a dimension of {size}")
    return ArrayShape(array.element, tuple(len(range(part.start, part.stop, part.step)) for part in ranges))


def _concatenate(instruction: Instruction) -> Shape:
    arrays, axes = arrays_of(instruction), instruction.integers("dimensions")
    require(instruction, len(axes) == 1, "needs one dimension")
    require(instruction, len({(a.element, a.rank) for a in arrays}) == 1, "its operands must have one type and rank")
    require_axes(instruction, axes, arrays[0].rank)
    axis, total = axes[0], sum(array.dims[axes[0]] for array in arrays)
    joined = [ArrayShape(a.element, (*a.dims[:axis], total, *a.dims[axis + 1 :])) for a in arrays]
    require_same_dims(instruction, joined)
    return joined[0]


def _pad(instruction: Instruction) -> Shape:
    (array, filler), padding = arrays_of(instruction, 2), attributes.padding(instruction)
    require(instruction, filler == ArrayShape(array.element), "the padding value must be a scalar of the same type")
    require(instruction, len(padding) == array.rank, "needs padding for each dimension")
    return ArrayShape(array.element, tuple(axis.padded(n) for axis, n in zip(padding, array.dims, strict=True)))


def _iota(instruction: Instruction) -> Shape:
    arrays_of(instruction, 0)
    require_axes(instruction, [instruction.integer("iota_dimension")], instruction.array.rank, "iota_dimension")
    return instruction.array


def _dimension_size(instruction: Instruction) -> Shape:
    axes = instruction.integers("dimensions")
    require(instruction, len(axes) == 1, "needs one dimension")
    require_axes(instruction, axes, _common(instruction, 1).rank)
    return ArrayShape("s32")


RULES: dict[str, Rule] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "compare": _compare,
    "select": _select,
    "clamp": _clamp,
    "complex": _complex,
    "real": _part,
    "imag": _part,
    "convert": _convert,
    "bitcast-convert": _bitcast_convert,
    "bitcast": _bitcast,
    "reduce-precision": _reduce_precision,
    "broadcast": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "reverse": _reverse,
    "slice": _slice,
    "concatenate": _concatenate,
    "pad": _pad,
    "iota": _iota,
    "get-dimension-size": _dimension_size,
}
