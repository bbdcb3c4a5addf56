"""Rounding a real number once, into any float format."""

import math
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np

from kernvet.spec.dtypes import F32, F64, Array, DType
from kernvet.values.ops import Rounding


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what rounding left out."""
    total = a + b
    from_b = total - a
    return total, np.where(np.isfinite(total), (a - (total - from_b)) + (b - from_b), 0.0)


def _rounds_outward(negative: Array, rounding: Rounding) -> Array:
    """For a directed rounding, the elements whose magnitude grows."""
    return negative if rounding == Rounding.DOWN else ~negative if rounding == Rounding.UP else negative & False


def round_to_grid(
    value: Array, mantissa_bits: int, min_exponent: int, rounding: Rounding, rest: Array | None = None
) -> Array:
    """Rounds float64 `value + rest` to a format with no largest number. Only the sign of `rest` counts."""
    magnitude, negative = np.abs(value), np.signbit(value)
    beyond = np.zeros(np.shape(value)) if rest is None else np.sign(rest) * np.where(negative, -1.0, 1.0)
    below = np.where(beyond < 0, np.nextafter(magnitude, 0), magnitude)
    exponent = np.maximum(np.frexp(below)[1] - 1, min_exponent) - mantissa_bits
    steps = np.floor(np.ldexp(below, -exponent))
    fraction = np.ldexp(magnitude, -exponent) - steps
    if rounding in (Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY):
        tie_goes_out = steps % 2 == 1 if rounding == Rounding.NEAREST_EVEN else True
        outward = (fraction > 0.5) | (fraction == 0.5) & ((beyond > 0) | (beyond == 0) & tie_goes_out)
    else:
        outward = ((fraction > 0) | (beyond > 0)) & _rounds_outward(negative, rounding)
    return np.where(np.isfinite(value), np.copysign(np.ldexp(steps + outward, exponent), value), value)


def round_to(
    value: Array, dtype: DType, rounding: Rounding = Rounding.NEAREST_EVEN, rest: Array | None = None
) -> Array:
    """Rounds float64 `value + rest` to `dtype`."""
    if rounding == Rounding.NEAREST_EVEN and (dtype == F64 or (dtype == F32 and rest is None)):
        return np.asarray(value).astype(dtype, copy=False)
    info = ml_dtypes.finfo(dtype)
    rounded = round_to_grid(value, info.nmant, info.minexp, rounding, rest)
    if rounding not in (Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY):
        stops_short = np.isfinite(value) & ~_rounds_outward(np.signbit(value), rounding)
        rounded = np.where(stops_short, np.clip(rounded, -float(info.max), float(info.max)), rounded)
    return rounded.astype(dtype)


def round_fraction(real: Fraction, rounding: Rounding) -> float:
    """Rounds a number other than zero to float64."""
    try:
        nearest = float(real)
    except OverflowError:
        nearest = math.inf if real > 0 else -math.inf
    if rounding == Rounding.NEAREST_EVEN:
        return nearest
    upward = rounding == Rounding.UP or (rounding == Rounding.ZERO and real < 0)
    if math.isinf(nearest):
        return nearest if upward == (real > 0) else math.copysign(sys.float_info.max, nearest)
    if nearest < real if upward else nearest > real:
        return math.nextafter(nearest, math.inf if upward else -math.inf)
    return nearest
