"""Floating-point arithmetic, on single values and packed pairs."""

from functools import partial, reduce

from kernvet.ptx.instructions import hardware
from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes
from kernvet.ptx.parse.syntax import TYPES
from kernvet.spec.dtypes import F32, F64, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

FLOAT_TYPES = ("f16", "bf16", "f32", "f64", "f16x2", "bf16x2", "f32x2")

# The other functions of libm take one operand.
LIBM_ARITY = dict.fromkeys((Op.ATAN2, Op.COPYSIGN, Op.MAX_NUM, Op.MIN_NUM, Op.POW, Op.REM), 2) | {Op.FMA: 3}

_OPS: dict[str, tuple[Op, int]] = {
    "add": (Op.ADD, 2),
    "sub": (Op.SUB, 2),
    "mul": (Op.MUL, 2),
    "div": (Op.DIV, 2),
    "rcp": (Op.DIV, 1),
    "fma": (Op.FMA, 3),
    "mad": (Op.FMA, 3),
    "neg": (Op.NEG, 1),
    "abs": (Op.ABS, 1),
    "sqrt": (Op.SQRT, 1),
    "rsqrt": (Op.RSQRT, 1),
    "ex2": (Op.EXP2, 1),
    "lg2": (Op.LOG2, 1),
    "sin": (Op.SIN, 1),
    "cos": (Op.COS, 1),
    "tanh": (Op.TANH, 1),
}


def element_of(name: str) -> DType:
    """The type of a value, or of each half of a packed pair."""
    return TYPES[name.removesuffix("x2")]


def on_halves(decoder: Decoder, function: Function, element: DType) -> Function:
    def compute(*words: Value) -> Value:
        halves = zip(*(decoder.unpack(word, 2) for word in words), strict=True)
        return decoder.pack([function(*(half.view(element) for half in operands)) for operands in halves])

    return compute


def clamped(decoder: Decoder, function: Function, dtype: DType) -> Function:
    """`.sat` clamps to [0, 1] and makes NaN zero; `.relu` clamps below and keeps NaN."""
    zero, one = constant(0, dtype), constant(1, dtype)
    clamp = decoder.take("sat", "relu")
    if clamp == "sat":
        least, most = decoder.function(Op.MIN_NUM, dtype), decoder.function(Op.MAX_NUM, dtype)
        return lambda *operands: least(most(function(*operands), zero), one)
    if clamp == "relu":
        most = decoder.function(Op.MAX, dtype)
        return lambda *operands: most(function(*operands), zero)
    return function


def with_canonical_nans(decoder: Decoder, function: Function, dtype: DType) -> Function:
    if not decoder.domain.is_real or dtype == F64:
        return function
    return lambda *operands: decoder.with_canonical_nans(function(*operands))


def take_extremum(decoder: Decoder, is_min: bool) -> Op:
    return (Op.MIN if is_min else Op.MAX) if decoder.take("NaN") else (Op.MIN_NUM if is_min else Op.MAX_NUM)


def _extremum(decoder: Decoder, dtype: DType) -> tuple[Function, int]:
    pick = decoder.function(take_extremum(decoder, decoder.opcode == "min"), dtype, decoder.mode())
    of_magnitudes, signs_multiply, one = decoder.take("abs"), decoder.take("xorsign"), constant(1, dtype)

    def compute(*operands: Value) -> Value:
        result = reduce(pick, (decoder.apply(Op.ABS, a) for a in operands) if of_magnitudes else operands)
        if not signs_multiply:
            return result
        signs = (decoder.apply(Op.COPYSIGN, one, operand) for operand in operands)
        return decoder.apply(Op.COPYSIGN, result, decoder.apply(Op.MUL, *signs))

    return compute, len(decoder.operands(3, 4)) - 1


def _operation(decoder: Decoder, dtype: DType) -> tuple[Function, int]:
    if decoder.opcode in ("min", "max"):
        return _extremum(decoder, dtype)
    is_fast, mode, one = "approx" in decoder.modifiers, decoder.mode(), constant(1, dtype)
    op, arity = _OPS[decoder.opcode]
    if is_fast and op in (Op.ADD, Op.SUB, Op.MUL, Op.FMA, Op.NEG, Op.ABS):
        raise decoder.unsupported("`.approx`")
    function = decoder.function(op, dtype, mode)
    if decoder.opcode == "rcp":
        function = partial(function, one)
    if decoder.domain.is_real:
        if is_fast:
            function = hardware.approximation(decoder, function)
        elif dtype == F64 and op in (Op.NEG, Op.ABS):
            function = hardware.keeping_nans(decoder, function)
    elif is_fast and decoder.opcode == "div" and not decoder.domain.is_symbolic:
        # Bounds must allow for the reciprocal of a huge divisor becoming zero.
        divide, multiply = function, decoder.function(Op.MUL, dtype, mode)
        return lambda a, b: multiply(a, divide(one, b)), arity
    return clamped(decoder, function, dtype), arity


def _mixed_precision(decoder: Decoder, function: Function, arity: int) -> Step:
    """All operands but the last have 16 bits."""
    narrow = TYPES[decoder.require("f16", "bf16")]

    def compute(*operands: Value) -> Value:
        return function(*(decoder.domain.convert(operand, F32) for operand in operands[:-1]), operands[-1])

    return decoder.computes(compute, F32, *[narrow] * (arity - 1), F32)


@decodes("fma", "sqrt", "rsqrt", "rcp", "ex2", "lg2", "sin", "cos", "tanh", is_pure=True)
def float_arithmetic(decoder: Decoder) -> Step:
    name = decoder.require("f32") if decoder.opcode in ("sin", "cos") else decoder.require(*FLOAT_TYPES)
    function, arity = _operation(decoder, element_of(name))
    function = with_canonical_nans(decoder, function, element_of(name))
    if name == "f32" and decoder.opcode in ("add", "sub", "fma") and decoder.peek_type():
        return _mixed_precision(decoder, function, arity)
    if name.endswith("x2"):
        function = on_halves(decoder, function, element_of(name))
    return decoder.computes(function, TYPES[name], *[TYPES[name]] * arity)


@decodes("copysign", is_pure=True)
def _copy_sign(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("f32", "f64")]
    copy = decoder.function(Op.COPYSIGN, dtype)
    return decoder.computes(lambda sign, magnitude: copy(magnitude, sign), dtype, dtype, dtype)


@decodes("kernvet", is_pure=True)
def _marker(decoder: Decoder) -> Step:
    """`kernvet.exp.f32` and the like stand for a whole library routine, in PTX that kernvet compiles itself."""
    op = decoder.choose({op.name.lower(): op for op in Op if op >= Op.COPYSIGN or op == Op.REM})
    dtype = TYPES[decoder.require("f16", "bf16", "f32", "f64")]
    arity = LIBM_ARITY.get(op, 1)
    return decoder.computes(decoder.function(op, dtype, decoder.mode()), dtype, *[dtype] * arity)
