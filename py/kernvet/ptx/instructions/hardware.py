"""What a GPU gives where the ISA promises less, as recorded on an H200. Only real runs use it."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, U32, U64, Array
from kernvet.values import floats
from kernvet.values.compiled import compiled

Model: TypeAlias = Callable[..., Array]

TF32_BITS = 0xFFFFE000
_UPPER_WORD = 0xFFFF_FFFF_0000_0000
# Keeps the 24 leading bits of a float64.
_SINGLE_PRECISION = 0xFFFF_FFFF_E000_0000
_TURNS_PER_RADIAN = float(np.float32(0.5 / math.pi))
_LARGEST_FAST_DIVISOR = 2.0**126
_SMALLEST_NORMAL = 2.0**-126
# Adding it leaves a number's nearest integer in the low bits.
_ROUNDS_TO_WHOLE = 1.5 * 2.0**52
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(10, -1, -1))


def canonical_nans(result: Array) -> Array:
    """Every NaN that arithmetic of up to 32 bits makes has all bits set but the sign."""
    if result.dtype == F32 and result.ndim == 1 and not math.isnan(result.dot(result)):
        return result
    if not (is_nan := np.isnan(result)).any():
        return result
    word = dtypes.unsigned_of(result.dtype)
    return np.where(is_nan, word.type(np.iinfo(word).max >> 1), result.view(word)).view(result.dtype)


def keeping_nans(function: Model) -> Model:
    """`neg.f64` and `abs.f64` leave the sign of a NaN alone."""
    return lambda a: np.where(np.isnan(a), a + 0.0, function(a))


def to_tf32(convert: Model, keeps_payload: bool) -> Model:
    """A NaN is cut short like a number."""

    def compute(a: Array) -> Array:
        rounded = np.where(np.isnan(a), a, convert(a)) if keeps_payload else convert(a)
        return np.asarray(rounded.view(U32) & TF32_BITS).view(F32)

    return compute


@compiled("(f4[::1], f4)", allocates=False)
def _exponentiate(values: Array, least: float) -> None:
    """2^x in place, with results under `least` as zero. Unlike numpy's, the loop vectorises on any processor."""
    for i in range(len(values)):
        given = np.float64(values[i])
        x = -200.0 if given < -200 else 200.0 if given > 200 else given
        shifted = x + _ROUNDS_TO_WHOLE
        fraction, power = x - (shifted - _ROUNDS_TO_WHOLE), 0.0
        for coefficient in _EXP2_SERIES:
            power = power * fraction + coefficient
        result = np.float32(power * np.int64(np.float64(shifted).view(np.int64) + 1023 << 52).view(np.float64))
        values[i] = np.float32(0) if result < least else result


@compiled("(f4[::1],)", allocates=False)
def _saturate(values: Array) -> None:
    for i in range(len(values)):
        positive = values[i] if values[i] > 0 else np.float32(0)
        values[i] = positive if positive < 1 else np.float32(1)


def _on_a_copy(loop: Callable[..., None], values: Array, *settings: float) -> Array:
    loop(result := np.array(values, order="C"), *settings)
    return result


def saturating(function: Model) -> Model:
    """`.sat` in single precision."""
    return lambda *operands: _on_a_copy(_saturate, function(*operands))


def _periodic(function: Model) -> Model:
    """The argument is first scaled to turns in single precision, so large ones lose their phase."""

    def compute(a: Array) -> Array:
        turns = ((floats.flush(a).astype(F64) * _TURNS_PER_RADIAN).view(U64) & _SINGLE_PRECISION).view(F64)
        return function(2 * math.pi * np.fmod(turns, 1)).astype(F32)

    return compute


def _on_upper_words(function: Model) -> Model:
    def compute(a: Array) -> Array:
        result = function((a.view(U64) & _UPPER_WORD).view(F64))
        return np.where(np.isnan(result), np.uint64(0x7FFF_FFFF << 32), result.view(U64) & _UPPER_WORD).view(F64)

    return compute


def _fast_divide(divide: Model) -> Model:
    """It multiplies by a reciprocal, which is zero for the largest divisors."""

    def compute(a: Array, b: Array) -> Array:
        is_huge = np.abs(b) > _LARGEST_FAST_DIVISOR
        return divide(a, np.where(is_huge, b * np.float32(np.inf), b) if is_huge.any() else b)

    return compute


def approximation(name: str, function: Model) -> Model:
    """For the `.approx` instruction of this name, given the correctly rounded function."""
    if name.startswith(("sin.", "cos.")):
        return _periodic(np.sin if name.startswith("sin") else np.cos)
    if name.startswith("ex2.") and name.endswith(".f32"):
        least = _SMALLEST_NORMAL if ".ftz" in name else 0.0
        return lambda a: _on_a_copy(_exponentiate, a, least)
    if name.startswith("div."):
        return _fast_divide(function)
    return _on_upper_words(function) if name.endswith(".ftz.f64") else function
