"""What `Exact` computes, on vectors. Tests hold the two to the same bits.

f16 and bf16 travel as u16, and are worked on as f32.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kernvet.ptx.loop.vectors import Vector
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, F64, PRED, S32, S64, U16, U32, U64, DType
from kernvet.values.ops import TESTS, Mode, Op, Rounding

Formula: TypeAlias = Callable[..., Vector]

# Adding it leaves a number's nearest integer in the low bits.
_ROUNDS_TO_WHOLE = 1.5 * 2.0**52
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(11, -1, -1))
_LIBRARY = (
    "cbrt pow exp exp2 expm1 log log2 log1p erf erfc sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
)
IN_LIBRARY = {Op[name.upper()]: name for name in _LIBRARY.split()}


def _bits(a: Vector) -> Vector:
    return a.view(dtypes.unsigned_of(a.dtype))


def _shifted(a: Vector, amount: Vector, is_left: bool) -> Vector:
    last = 8 * a.dtype.itemsize - 1
    bounded = _bits(amount).least(last).view(a.dtype)
    moved: Vector = a << bounded if is_left else a >> bounded
    return moved if a.dtype.kind == "i" and not is_left else (_bits(amount) > last).where(0, moved)


def _quotient(a: Vector, b: Vector) -> Any:
    """By zero it is unspecified. Up to 32 bits it is worked out in f64, for which there are vector instructions."""
    if a.dtype.itemsize < 8:
        return (a.to(F64) / b.equals(0).where(1, b).to(F64)).to(S64).to(a.dtype)
    is_minus_one = b.equals(-1) & b.equals(b).like(a.dtype.kind == "i")
    return is_minus_one.where(a.like(0) - a, a / (b.equals(0) | is_minus_one).where(1, b))


def _high_product(a: Vector, b: Vector) -> Any:
    wide = np.dtype(f"{a.dtype.kind}{2 * a.dtype.itemsize}")
    return (a.to(wide) * b.to(wide) >> 8 * a.dtype.itemsize).to(a.dtype)


_COMMON: dict[Op, Formula] = {
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.EQ: lambda a, b: a.equals(b),
    Op.NE: lambda a, b: a.differs(b),
    Op.LT: lambda a, b: a < b,
    Op.LE: lambda a, b: a <= b,
}
_INTEGER: dict[Op, Formula] = _COMMON | {
    Op.DIV: lambda a, b: b.equals(0).where(-1, _quotient(a, b)),
    Op.REM: lambda a, b: a - _quotient(a, b) * b,
    Op.NEG: lambda a: a.like(0) - a,
    Op.ABS: lambda a: (a < 0).where(a.like(0) - a, a),
    **dict.fromkeys((Op.MIN, Op.MIN_NUM), Vector.least),
    **dict.fromkeys((Op.MAX, Op.MAX_NUM), Vector.greatest),
    Op.AND: lambda a, b: a & b,
    Op.OR: lambda a, b: a | b,
    Op.XOR: lambda a, b: a ^ b,
    Op.NOT: lambda a: ~a,
    Op.SHIFT_LEFT: lambda a, b: _shifted(a, b, is_left=True),
    Op.SHIFT_RIGHT: lambda a, b: _shifted(a, b, is_left=False),
    Op.MUL_HIGH: _high_product,
    Op.POPCOUNT: lambda a: a.intrinsic("ctpop"),
    Op.LEADING_ZEROS: lambda a: a.intrinsic("ctlz", flags=[False]),
}


def _extremum(is_least: bool, keeps_nan: bool) -> Formula:
    def compute(a: Vector, b: Vector) -> Any:
        zeros = (_bits(a) | _bits(b) if is_least else _bits(a) & _bits(b)).view(a.dtype)
        takes_a = (a < b if is_least else a > b) | (a.differs(a) if keeps_nan else b.differs(b) & a.equals(a))
        return a.equals(b).where(zeros, takes_a.where(a, b))

    return compute


def _sign_bit(a: Vector) -> int:
    return 1 << 8 * a.dtype.itemsize - 1


# Their results need no rounding.
_EXACT: dict[Op, Formula] = {
    **{op: _COMMON[op] for op in TESTS & _COMMON.keys()},
    Op.NEG: lambda a: (_bits(a) ^ _sign_bit(a)).view(a.dtype),
    Op.ABS: lambda a: a.intrinsic("fabs"),
    Op.MIN: _extremum(is_least=True, keeps_nan=True),
    Op.MAX: _extremum(is_least=False, keeps_nan=True),
    Op.MIN_NUM: _extremum(is_least=True, keeps_nan=False),
    Op.MAX_NUM: _extremum(is_least=False, keeps_nan=False),
    Op.IS_NAN: lambda a: a.differs(a),
    Op.IS_FINITE: lambda a: a.intrinsic("fabs") < math.inf,
    Op.COPYSIGN: lambda a, b: a.intrinsic("copysign", b),
    Op.FLOOR: lambda a: a.intrinsic("floor"),
    Op.CEIL: lambda a: a.intrinsic("ceil"),
    Op.TRUNC: lambda a: a.intrinsic("trunc"),
    Op.ROUND_EVEN: lambda a: a.intrinsic("rint"),
}
_BASIC: dict[Op, Formula] = {
    **{op: _COMMON[op] for op in (Op.ADD, Op.SUB, Op.MUL)},
    Op.DIV: lambda a, b: a / b,
    Op.SQRT: lambda a: a.intrinsic("sqrt"),
    Op.FMA: lambda a, b, c: a.intrinsic("fma", b, c),
}


def widened(a: Vector, dtype: DType) -> Vector:
    if dtype == BF16:
        return (a.to(U32) << 16).view(F32)  # type: ignore[no-any-return]
    if dtype != F16:
        return a
    rest = (a.to(U32) & 0x7FFF) << 13
    tiny = _bits((rest + (113 << 23)).view(F32) - 2.0**-14)
    size = (rest < 1 << 23).where(tiny, (rest < 31 << 23).where(rest + (112 << 23), rest | 0xFF << 23))
    return (size | (a.to(U32) & 0x8000) << 16).view(F32)  # type: ignore[no-any-return]


def _halved(a: Vector, dtype: DType) -> Any:
    """From f32, to nearest."""
    bits, size = _bits(a), _bits(a) & 0x7FFFFFFF
    if dtype == BF16:
        return a.differs(a).where(bits >> 16 & 0x8000 | 0x7FC0, bits + 0x7FFF + (bits >> 16 & 1) >> 16).to(U16)
    tiny = _bits(size.view(F32) + 0.5) - (126 << 23)
    usual = (size - (112 << 23) + 0xFFF + (size >> 13 & 1) >> 13).least(0x7C00)
    half = a.differs(a).where(size >> 13 & 0x3FF | 0x7E00, (size < 113 << 23).where(tiny, usual))
    return (half | bits >> 16 & 0x8000).to(U16)


def single(value: Vector, rounding: Rounding | None) -> Any:
    """From f64. With no `rounding` an inexact result is odd, so that it can be rounded again."""
    nearest = value.to(F32)
    if rounding == Rounding.NEAREST_EVEN:
        return nearest
    size, reached = value.intrinsic("fabs"), nearest.to(F64).intrinsic("fabs")
    short = _bits(nearest) - (reached > size).to(U32)
    is_inexact = (reached > size) | (reached < size)
    if rounding is None:
        return (short | is_inexact.to(U32)).view(F32)
    outward = {Rounding.UP: value > 0, Rounding.DOWN: value < 0}.get(rounding)
    return (short if outward is None else short + (is_inexact & outward).to(U32)).view(F32)


def rounded(value: Vector, dtype: DType, rounding: Rounding = Rounding.NEAREST_EVEN) -> Any:
    if dtype.itemsize == 2:
        return _halved(single(value, None) if value.dtype == F64 else value, dtype)
    return single(value, rounding) if (value.dtype, dtype) == (F64, F32) else value.to(dtype)


def _odd_sum(a: Vector, b: Vector, rounding: Rounding) -> Any:
    """In f64, and odd if it is inexact."""
    total = a + b
    rest = (a - (total - (total - a))) + (b - (total - a))
    is_inexact = (rest < 0) | (rest > 0)
    odd = (_bits(total) - (is_inexact & ((rest < 0) ^ (total < 0))).to(U64) | is_inexact.to(U64)).view(F64)
    if rounding != Rounding.DOWN:
        return odd
    # A sum that cancels is -0 unless both addends are +0.
    return total.equals(0).where(((_bits(a) | _bits(b)) & 1 << 63).view(F64), odd)


def _exp2(x: Vector) -> Any:
    """In f64, for a result that is rounded to f32 or less."""
    x = (x < -200).where(-200, (x > 200).where(200, x))
    shifted = x + _ROUNDS_TO_WHOLE
    fraction, power = x - (shifted - _ROUNDS_TO_WHOLE), x.like(_EXP2_SERIES[0])
    for coefficient in _EXP2_SERIES[1:]:
        power = power.intrinsic("fmuladd", fraction, coefficient)
    return power * (_bits(shifted) + 1023 << 52).view(F64)


_NARROW_ELEMENTARY: dict[Op, Formula] = {Op.EXP2: _exp2, Op.EXP: lambda a: _exp2(a * math.log2(math.e))}


def needs_library(op: Op, dtype: DType) -> bool:
    return op in IN_LIBRARY and (dtype == F64 or op not in _NARROW_ELEMENTARY)


def _flushed(a: Vector, dtype: DType) -> Any:
    """On bits, as it travels."""
    bits = _bits(a)
    exponent = {F16: 0x7C00, BF16: 0x7F80, F32: 0xFF << 23, F64: 0x7FF << 52}[dtype]
    return (bits & exponent).equals(0).where(bits & _sign_bit(a), bits).view(a.dtype)


def _unflushed(op: Op, dtype: DType, rounding: Rounding) -> Formula | None:
    """On widened operands."""
    if op in _EXACT:
        return _EXACT[op] if op in TESTS else lambda *operands: rounded(_EXACT[op](*operands), dtype)
    if needs_library(op, dtype):
        return lambda a, *rest: rounded(a.to(F64).library(IN_LIBRARY[op], *(b.to(F64) for b in rest)), dtype)
    if op in _NARROW_ELEMENTARY:
        return lambda a: rounded(_NARROW_ELEMENTARY[op](a.to(F64)), dtype)
    if op == Op.RSQRT:
        return lambda a: rounded(a.to(F64).like(1) / a.to(F64).intrinsic("sqrt"), dtype)
    if op not in _BASIC:
        return None
    if rounding == Rounding.NEAREST_EVEN and (op != Op.FMA or dtype.itemsize > 2):
        return lambda *operands: rounded(_BASIC[op](*operands), dtype)
    if rounding == Rounding.NEAREST_AWAY or (dtype != F32 and rounding != Rounding.NEAREST_EVEN):
        return None

    def round_once(*operands: Vector) -> Any:
        a, *rest = (operand.to(F64) for operand in operands)
        if op in (Op.ADD, Op.SUB, Op.FMA):
            addend = _EXACT[Op.NEG](rest[0]) if op == Op.SUB else rest[-1]
            return rounded(_odd_sum(a * rest[0] if op == Op.FMA else a, addend, rounding), dtype, rounding)
        return rounded(_BASIC[op](a, *rest), dtype, rounding)

    return round_once


def operation(op: Op, dtype: DType, mode: Mode) -> Formula | None:
    if not dtypes.is_float(dtype):
        return None if op == Op.MUL_HIGH and dtype.itemsize == 8 else _INTEGER.get(op)
    if (compute := _unflushed(op, dtype, mode.rounding)) is None:
        return None

    def formula(*operands: Vector) -> Any:
        result = compute(*(widened(_flushed(a, dtype) if mode.flush else a, dtype) for a in operands))
        return _flushed(result, dtype) if mode.flush and op not in TESTS else result

    return formula


def _to_integer(a: Vector, dtype: DType) -> Any:
    limits, wide = np.iinfo(dtype), a.to(F64)
    is_large = wide >= float(int(limits.max) + 1)
    inside = (is_large | wide.differs(wide)).where(0, (wide < limits.min).where(limits.min, wide))
    return is_large.where(limits.max, inside.to(dtype if dtype.itemsize >= 4 else S32).to(dtype))


def conversion(source: DType, result: DType, mode: Mode) -> Formula | None:
    is_nearest = mode.rounding == Rounding.NEAREST_EVEN
    if not dtypes.is_float(result):
        if not dtypes.is_float(source):
            return lambda a: a.to(result)
    elif mode.rounding == Rounding.NEAREST_AWAY or (not is_nearest and result.itemsize == 2):
        return None
    elif not dtypes.is_float(source):
        if is_nearest and result.itemsize > 2:
            return lambda a: a.to(result)
        return None if source.itemsize == 8 else lambda a: rounded(a.to(F64), result, mode.rounding)

    def formula(a: Vector) -> Any:
        a = widened(_flushed(a, F32) if mode.flush and source == F32 else a, source)
        if not dtypes.is_float(result):
            return a.differs(0) if result == PRED else _to_integer(a, result)
        value = rounded(a, result, mode.rounding)
        return _flushed(value, F32) if mode.flush and result == F32 else value

    return formula


def narrowing(mantissa_bits: int, rounding: Rounding) -> Formula | None:
    """Of f32, with its own exponent."""
    unit = 1 << 23 - mantissa_bits
    biases: dict[Rounding, Callable[[Vector], Any]] = {
        Rounding.NEAREST_EVEN: lambda bits: (bits >> 23 - mantissa_bits & 1) + (unit // 2 - 1),
        Rounding.NEAREST_AWAY: lambda bits: unit // 2,
        Rounding.ZERO: lambda bits: 0,
    }
    if (bias := biases.get(rounding)) is None:
        return None
    return lambda a: a.differs(a).where(a, (_bits(a) + bias(_bits(a)) & -unit).view(F32))


def with_canonical_nans(a: Vector, dtype: DType) -> Any:
    wide = widened(a, dtype)
    return wide.differs(wide).where(_sign_bit(a) - 1, _bits(a)).view(a.dtype)
