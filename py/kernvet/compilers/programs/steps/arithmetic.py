"""Element-wise steps."""

from kernvet.compilers.programs.builder import ELEMENTS, FLOATS, INTEGERS, Builder, kind, limits, require
from kernvet.hlo.module import Instruction
from kernvet.hlo.opcodes import ELEMENTWISE, Kind
from kernvet.hlo.shapes import ArrayShape
from kernvet.spec import dtypes

_REAL = Kind.INTEGER | Kind.FLOAT
_UNARY = (
    *("negate", "abs", "abs", "sign", "not", "popcnt", "count-leading-zeros"),
    *("floor", "ceil", "round-nearest-even", "round-nearest-afz"),
)
_BINARY = (
    *("add", "add", "subtract", "multiply", "multiply", "minimum", "maximum", "and", "or", "xor"),
    *("shift-left", "shift-right-arithmetic", "shift-right-logical"),
)
_TOTAL_FUNCTIONS = ("exponential", "exponential-minus-one", "tanh", "sine", "cosine", "tan", "cbrt", "logistic", "erf")
_OF_POSITIVES = ("log", "log-plus-one", "sqrt", "rsqrt")
DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")


def _suiting(g: Builder, opcodes: tuple[str, ...], x: Instruction) -> str:
    fitting = [opcode for opcode in opcodes if kind(x) in ELEMENTWISE[opcode].kinds]
    if kind(x) == Kind.PRED:
        fitting = [opcode for opcode in fitting if opcode in ("and", "or", "xor", "not")]
    elif kind(x) == Kind.COMPLEX:
        fitting = [opcode for opcode in fitting if opcode not in ("minimum", "maximum")]
    elif x.array.element[0] == "u":
        fitting = [opcode for opcode in fitting if opcode not in ("abs", "sign")]
    return g.choose.one_of(fitting)


def _in_either_order(g: Builder, opcode: str, x: Instruction, other: Instruction, **attributes: object) -> Instruction:
    return g.op(opcode, *((other, x) if g.choose.chance(0.3) else (x, other)), shape=None, called=None, **attributes)


def as_float(g: Builder, x: Instruction) -> Instruction:
    if kind(x) == Kind.COMPLEX:
        return g.op(g.choose.one_of(("real", "imag", "abs")), x)
    return x if kind(x) == Kind.FLOAT else g.convert(x, g.choose.weighted({"f32": 4, "f64": 1}))


def _positive(g: Builder, x: Instruction) -> Instruction:
    if g.choose.chance(0.5):
        return g.op("maximum", x, g.splat(x.array, 0.25))
    return g.op("add", g.op("abs", x) if g.choose.chance(0.6) else g.op("multiply", x, x), g.splat(x.array, 0.5))


def unary(g: Builder, x: Instruction) -> Instruction:
    return g.op(_suiting(g, _UNARY, x), x)


def binary(g: Builder, x: Instruction) -> Instruction:
    return _in_either_order(g, _suiting(g, _BINARY, x), x, x if g.choose.chance(0.1) else g.operand(x.array))


def divide(g: Builder, x: Instruction) -> Instruction:
    """Never by 0, nor the least integer by -1."""
    require(kind(x) in _REAL)
    shape, opcode = x.array, g.choose.one_of(("divide", "divide", "remainder"))
    if g.choose.chance(0.6):
        is_integer = kind(x) == Kind.INTEGER
        extremes = [each for each in limits(shape.element) if each] if is_integer else [0.5, -1]
        return g.op(opcode, x, g.splat(shape, g.choose.one_of((1, 2, 3, 4, 7, -2, -3, -4, *extremes))))
    if kind(x) == Kind.FLOAT:
        return g.op(opcode, x, _positive(g, g.operand(shape)))
    limit, end = ("minimum", -2) if shape.element[0] == "s" and g.choose.chance(0.3) else ("maximum", 1)
    return g.op(opcode, x, g.op(limit, g.operand(shape), g.splat(shape, end)))


def power(g: Builder, x: Instruction) -> Instruction:
    require(kind(x) in _REAL)
    if kind(x) == Kind.INTEGER or g.choose.chance(0.5):
        return g.op("power", x, g.splat(x.array, g.choose.between(0, 5)))
    exponent = g.splat(x.array, g.choose.one_of((-2, -1, -0.5, 0.5, 1.5))) if g.choose.chance(0.6) else None
    return g.op("power", _positive(g, x), exponent or g.op("tanh", g.operand(x.array)))


def function(g: Builder, x: Instruction) -> Instruction:
    x = as_float(g, x)
    opcode = g.choose.one_of((*_TOTAL_FUNCTIONS, *_OF_POSITIVES, "atan2", "atan2"))
    if opcode == "atan2":
        return _in_either_order(g, opcode, x, x if g.choose.chance(0.3) else g.operand(x.array))
    # Outside its domain a function gives NaN, which is defined too, but hides what follows.
    return g.op(opcode, _positive(g, x) if opcode in _OF_POSITIVES and g.choose.chance(0.6) else x)


def compare(g: Builder, x: Instruction) -> Instruction:
    if kind(x) == Kind.FLOAT and g.choose.chance(0.06):
        return g.op("is-finite", x)
    direction = g.choose.one_of(DIRECTIONS[:2] if kind(x) == Kind.COMPLEX else DIRECTIONS)
    return _in_either_order(g, "compare", x, g.operand(x.array), direction=direction)


def select(g: Builder, x: Instruction) -> Instruction:
    if kind(x) == Kind.PRED:
        shape = ArrayShape(g.choose.weighted(ELEMENTS), x.array.dims)
        return g.op("select", x, g.operand(shape), g.operand(shape))
    dims = x.array.dims if g.choose.chance(0.8) else ()
    test = compare(g, x) if g.choose.chance(0.7) else g.operand(ArrayShape("pred", dims))
    g.values += (operand for operand in test.operands if operand.shape == x.shape)
    return g.op("select", test, *g.choose.shuffled([x, g.operand(x.array)]))


def clamp(g: Builder, x: Instruction) -> Instruction:
    require(kind(x) in _REAL)
    ends = x.array if g.choose.chance(0.8) else ArrayShape(x.array.element)
    return g.op("clamp", g.operand(ends), x, g.operand(ends))


def _to_integer(g: Builder, x: Instruction, element: str) -> Instruction:
    """Within the range that both types hold exactly."""
    reach = 7 if x.array.dtype.itemsize == 1 else 255
    low, high = limits(element)
    bounded = g.op("clamp", g.splat(x.array, max(low, -reach)), x, g.splat(x.array, min(high, reach)))
    return g.convert(bounded, element)


def convert(g: Builder, x: Instruction) -> Instruction:
    element = g.choose.weighted(ELEMENTS)
    x = as_float(g, x) if kind(x) == Kind.COMPLEX else x
    return _to_integer(g, x, element) if kind(x) == Kind.FLOAT and element in INTEGERS else g.convert(x, element)


def reinterpret(g: Builder, x: Instruction) -> Instruction:
    """Only into integers, and from no computed float, whose bits would depend on how it was rounded."""
    is_given = kind(x) == Kind.FLOAT and x.opcode in ("parameter", "constant")
    require((kind(x) == Kind.INTEGER or is_given) and dtypes.width(x.array.dtype) >= 8)
    element = g.choose.one_of([name for name in INTEGERS if name[1:] != "4"])
    old, new, dims = x.array.dtype.itemsize, dtypes.BY_NAME[element].itemsize, x.array.dims
    require(old >= new or dims[-1:] == (new // old,))
    dims = dims[:-1] if old < new else dims + (old // new,) * (old > new)
    return g.op("bitcast-convert", x, shape=ArrayShape(element, dims))


def quantise(g: Builder, x: Instruction) -> Instruction:
    """Scales, rounds into a narrow type, and often comes back."""
    x = as_float(g, x)
    shape, narrow = x.array, g.choose.one_of(("s8", "s8", "u8", "s4", "f8e4m3fn", "f8e5m2", "bf16", "f16", ""))
    if not narrow:
        return g.op("reduce-precision", x, exponent_bits=g.choose.between(4, 8), mantissa_bits=g.choose.between(1, 10))
    scale = g.splat(shape, g.choose.one_of((0.25, 0.5, 2)))
    scaled = g.op("divide", x, scale)
    if narrow in FLOATS:
        stored = g.convert(scaled, narrow)
    else:
        stored = _to_integer(g, g.op(g.choose.one_of(("round-nearest-even", "round-nearest-afz")), scaled), narrow)
    return g.op("multiply", g.convert(stored, shape.element), scale) if g.choose.chance(0.7) else stored


def complex_parts(g: Builder, x: Instruction) -> Instruction:
    if kind(x) == Kind.COMPLEX and g.choose.chance(0.3):
        return g.op("divide", x, g.op("complex", _positive(g, as_float(g, x)), g.op("imag", g.operand(x.array))))
    if kind(x) == Kind.COMPLEX:
        return (
            g.op("complex", g.op("real", x), g.op("negate", g.op("imag", x)))
            if g.choose.chance(0.5)
            else as_float(g, x)
        )
    x = g.convert(x, "f32")
    return _in_either_order(g, "complex", x, g.operand(x.array))


STEPS = (unary, binary, divide, power, function, compare, select, clamp, convert, reinterpret, quantise, complex_parts)
