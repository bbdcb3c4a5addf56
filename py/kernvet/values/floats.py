"""Exact floating-point arithmetic in every format and rounding mode.

Results are worked out in float64, with the sign of what float64 left out, and rounded once.
Elementary functions are rounded from float64, so they lie within any executor's stated error.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, Array, DType
from kernvet.values.fused import fused_multiply_add
from kernvet.values.ops import NEAREST, TESTS, Mode, Op, Rounding
from kernvet.values.rounding import round_fraction, round_to, round_to_grid, two_sum


def _ordered(
    quick: Callable[..., Array], merge_zeros: Callable[..., Array], keeps_nan: bool = True
) -> Callable[[Array, Array], Array]:
    """A minimum or maximum for which -0 is less than +0."""

    def compute(a: Array, b: Array) -> Array:
        result = quick(a, b)
        if np.all(np.abs(result) > 0):
            return result
        bits = dtypes.unsigned_of(a.dtype)
        result = result if keeps_nan else np.where(a != a, b, np.where(b != b, a, result))
        return np.where(a == b, np.asarray(merge_zeros(a.view(bits), b.view(bits))).view(a.dtype), result)

    return compute


def _from_math(scalar: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda a: np.fromiter(map(scalar, a.ravel().tolist()), F64, a.size).reshape(a.shape)


def _round_away(a: Array) -> Array:
    whole = np.trunc(a)
    return np.where(np.abs(a - whole) >= 0.5, whole + np.sign(a), whole)


# Their results need no rounding, so they work in any format that holds the operands.
_EXACT: dict[Op, Callable[..., Array]] = {
    Op.REM: np.fmod,
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.SIGN: lambda a: np.where(a == 0, a, np.sign(a)),
    Op.MIN: _ordered(np.minimum, np.bitwise_or),
    Op.MAX: _ordered(np.maximum, np.bitwise_and),
    Op.MIN_NUM: _ordered(np.minimum, np.bitwise_or, keeps_nan=False),
    Op.MAX_NUM: _ordered(np.maximum, np.bitwise_and, keeps_nan=False),
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.IS_NAN: np.isnan,
    Op.IS_FINITE: np.isfinite,
    Op.COPYSIGN: np.copysign,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.TRUNC: np.trunc,
    Op.ROUND_EVEN: np.rint,
    Op.ROUND_AWAY: _round_away,
}

# IEEE 754 rounds these correctly.
_BASIC: dict[Op, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.SQRT: np.sqrt,
}

_ELEMENTARY: dict[Op, Callable[..., Array]] = {
    Op.RSQRT: lambda a: 1 / np.sqrt(a),
    Op.CBRT: np.cbrt,
    Op.POW: np.power,
    Op.EXP: np.exp,
    Op.EXP2: np.exp2,
    Op.EXPM1: np.expm1,
    Op.LOG: np.log,
    Op.LOG2: np.log2,
    Op.LOG1P: np.log1p,
    Op.LOGISTIC: lambda a: np.exp(np.minimum(a, 0)) / (1 + np.exp(-np.abs(a))),
    Op.ERF: _from_math(math.erf),
    Op.ERFC: _from_math(math.erfc),
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TAN: np.tan,
    Op.ASIN: np.arcsin,
    Op.ACOS: np.arccos,
    Op.ATAN: np.arctan,
    Op.ATAN2: np.arctan2,
    Op.SINH: np.sinh,
    Op.COSH: np.cosh,
    Op.TANH: np.tanh,
    Op.ASINH: np.arcsinh,
    Op.ACOSH: np.arccosh,
    Op.ATANH: np.arctanh,
}

_RATIONAL: dict[Op, Callable[..., Fraction]] = {
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.DIV: lambda a, b: a / b,
    Op.FMA: lambda a, b, c: a * b + c,
    # 1,200 bits decide the rounding of any float64's root.
    Op.SQRT: lambda a: Fraction(math.isqrt(int(a * 4**1200)), 2**1200),
}


def _plain(op: Op) -> Callable[..., Array]:
    return (lambda a, b, c: a * b + c) if op == Op.FMA else _BASIC[op]


def _zero_sum_sign(op: Op, result: Array, operands: list[Array], rounding: Rounding) -> Array:
    """Rounding down, a sum that cancels is -0 unless both addends are +0."""
    if rounding != Rounding.DOWN or op not in (Op.ADD, Op.SUB, Op.FMA):
        return result
    first = operands[0] * operands[1] if op == Op.FMA else operands[0]
    second = -operands[1] if op == Op.SUB else operands[-1]
    return np.where(first == -second, -(-first - second), result)


def _round_once(op: Op, dtype: DType, rounding: Rounding) -> Callable[..., Array]:
    """For formats so narrow that float64 holds a product exactly."""

    def compute(*operands: Array) -> Array:
        wide = [operand.astype(F64) for operand in operands]
        if op == Op.FMA:
            value, rest = two_sum(wide[0] * wide[1], wide[2])
        elif op in (Op.ADD, Op.SUB):
            value, rest = two_sum(wide[0], wide[1] if op == Op.ADD else -wide[1])
        else:
            # An inexact quotient or root is never close enough to a narrow number to round onto it.
            value, rest = _BASIC[op](*wide), None
        return round_to(_zero_sum_sign(op, value, wide, rounding), dtype, rounding, rest)

    return compute


def _round_rationals(op: Op, rounding: Rounding) -> Callable[..., Array]:
    """For float64, one element at a time."""

    def one(plain: float, *operands: float) -> float:
        if op == Op.FMA and math.isinf(operands[2]) and all(map(math.isfinite, operands[:2])):
            return operands[2]
        undefined = (op == Op.DIV and operands[1] == 0) or (op == Op.SQRT and operands[0] < 0)
        if undefined or not all(map(math.isfinite, operands)):
            return plain
        real = _RATIONAL[op](*map(Fraction, operands))
        return round_fraction(real, rounding) if real else plain if plain == 0 else 0.0

    def compute(*operands: Array) -> Array:
        plain = _zero_sum_sign(op, _plain(op)(*operands), list(operands), rounding)
        return np.asarray(np.frompyfunc(one, 1 + len(operands), 1)(plain, *operands), F64)

    return compute


def _fused(rounding: Rounding) -> Callable[..., Array]:
    return partial(fused_multiply_add, rounding=rounding)


def _unflushed(op: Op, dtype: DType, rounding: Rounding) -> Callable[..., Array]:
    native = dtype in (F32, F64)
    if op in _EXACT:
        if native:
            return _EXACT[op]
        result = PRED if op in TESTS else dtype
        return lambda *operands: np.asarray(_EXACT[op](*(a.astype(F32) for a in operands))).astype(result)
    if op in _ELEMENTARY:
        return lambda *operands: round_to(np.asarray(_ELEMENTARY[op](*(a.astype(F64) for a in operands))), dtype)
    if rounding == Rounding.NEAREST_EVEN and native:
        return _fused(rounding) if op == Op.FMA else _BASIC[op]
    if op == Op.FMA and dtype == F32 and rounding != Rounding.NEAREST_AWAY:
        return _fused(rounding)
    if rounding == Rounding.NEAREST_EVEN and op != Op.FMA:
        # float32 has over twice their precision, so rounding twice is harmless.
        return lambda *operands: np.asarray(_BASIC[op](*(a.astype(F32) for a in operands))).astype(dtype)
    return _round_rationals(op, rounding) if dtype == F64 else _round_once(op, dtype, rounding)


@cache
def _smallest_normal(dtype: DType) -> Array:
    return np.asarray(ml_dtypes.finfo(dtype).smallest_normal)


def flush(array: Array) -> Array:
    tiny = np.abs(array) < _smallest_normal(array.dtype)
    return np.where(tiny, np.copysign(np.zeros((), array.dtype), array), array) if tiny.any() else array


@cache
def function(op: Op, dtype: DType, mode: Mode = NEAREST) -> Callable[..., Array]:
    compute = _unflushed(op, dtype, mode.rounding)
    if not mode.flush:
        return compute
    if op in TESTS:
        return lambda *operands: compute(*map(flush, operands))
    return lambda *operands: flush(np.asarray(compute(*map(flush, operands))))


def _to_integer(array: Array, dtype: DType) -> Array:
    limits = ml_dtypes.iinfo(dtype)
    whole = np.trunc(np.nan_to_num(array.astype(F64), nan=0.0))
    carrier = dtypes.S8 if dtypes.width(dtype) in (2, 4) else dtype
    too_large = whole >= float(int(limits.max) + 1)
    inside = np.where(too_large, 0, np.maximum(whole, float(limits.min))).astype(carrier)
    return np.where(too_large, carrier.type(limits.max), inside).astype(dtype)


def _from_integer(array: Array, dtype: DType, rounding: Rounding) -> Array:
    if array.dtype.itemsize < 8:
        return round_to(array.astype(F64), dtype, rounding)
    low = array & 0xFFFFFFFF
    value, rest = two_sum(np.asarray(array - low).astype(F64), np.asarray(low).astype(F64))
    return round_to(value, dtype, rounding, rest)


def convert(array: Array, dtype: DType, mode: Mode) -> Array:
    """Any conversion to or from a float."""
    if not dtypes.is_float(array.dtype):
        return _from_integer(array, dtype, mode.rounding)
    if mode.flush and array.dtype == F32:
        array = flush(array)
    if dtype == PRED:
        return np.asarray(array.astype(F64) != 0)
    if not dtypes.is_float(dtype):
        return _to_integer(array, dtype)
    if mode.rounding == Rounding.NEAREST_EVEN and (array.dtype == F32 or dtype in (F32, F64)):
        result = array.astype(dtype, copy=False)
    else:
        result = round_to(array.astype(F64), dtype, mode.rounding)
    return flush(result) if mode.flush and dtype == F32 else result


def narrow(array: Array, exponent_bits: int, mantissa_bits: int, rounding: Rounding) -> Array:
    """As XLA's reduce-precision: with a smaller exponent, subnormals become zero."""
    own = ml_dtypes.finfo(array.dtype)
    value = round_to_grid(array.astype(F64), min(mantissa_bits, own.nmant), own.minexp, rounding)
    if exponent_bits < own.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        value = np.where(np.abs(value) >= 2.0 ** (bias + 1), np.copysign(np.inf, value), value)
        value = np.where(np.abs(value) < 2.0 ** (1 - bias), np.copysign(0.0, value), value)
    return np.asarray(value).astype(array.dtype)
