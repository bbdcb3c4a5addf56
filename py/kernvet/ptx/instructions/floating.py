"""Floating-point arithmetic, on single values and packed pairs."""

from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes
from kernvet.ptx.syntax import TYPES
from kernvet.spec.dtypes import DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

FLOAT_TYPES = ("f16", "bf16", "f32", "f64", "f16x2", "bf16x2", "f32x2")

_OPS: dict[str, tuple[Op, int]] = {
    "add": (Op.ADD, 2),
    "sub": (Op.SUB, 2),
    "mul": (Op.MUL, 2),
    "div": (Op.DIV, 2),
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


def _extremum(decoder: Decoder, dtype: DType) -> tuple[Function, int]:
    is_min, keeps_nan = decoder.opcode == "min", decoder.take("NaN")
    op = (Op.MIN if is_min else Op.MAX) if keeps_nan else (Op.MIN_NUM if is_min else Op.MAX_NUM)
    pick = decoder.function(op, dtype, decoder.mode())
    if len(decoder.instruction.operands) == 4:
        return lambda a, b, c: pick(pick(a, b), c), 3
    return pick, 2


def _operation(decoder: Decoder, dtype: DType) -> tuple[Function, int]:
    if decoder.opcode in ("min", "max"):
        return _extremum(decoder, dtype)
    if decoder.opcode == "copysign":
        copy = decoder.function(Op.COPYSIGN, dtype)
        return lambda sign, magnitude: copy(magnitude, sign), 2
    if decoder.opcode == "rcp":
        divide, one = decoder.function(Op.DIV, dtype, decoder.mode()), constant(1, dtype)
        return lambda value: divide(one, value), 1
    op, arity = _OPS[decoder.opcode]
    return clamped(decoder, decoder.function(op, dtype, decoder.mode()), dtype), arity


@decodes("fma", "sqrt", "rsqrt", "rcp", "ex2", "lg2", "sin", "cos", "tanh", "copysign")
def float_arithmetic(decoder: Decoder) -> Step:
    name = decoder.require(*FLOAT_TYPES)
    function, arity = _operation(decoder, element_of(name))
    if name.endswith("x2"):
        function = on_halves(decoder, function, element_of(name))
    return decoder.computes(function, TYPES[name], *[TYPES[name]] * arity)


@decodes("kernvet")
def _marker(decoder: Decoder) -> Step:
    """`kernvet.exp.f32` and the like stand for a whole library routine, in PTX that kernvet compiles itself."""
    op = decoder.choose({op.name.lower(): op for op in Op if op >= Op.COPYSIGN or op == Op.REM})
    dtype = TYPES[decoder.require("f16", "bf16", "f32", "f64")]
    arity = 2 if op in (Op.POW, Op.ATAN2, Op.COPYSIGN, Op.REM) else 1
    return decoder.computes(decoder.function(op, dtype, decoder.mode()), dtype, *[dtype] * arity)
