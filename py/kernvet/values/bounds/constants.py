"""Bounds that allow for the rounding of constants, which the other side may have written with more digits."""

import math
from collections.abc import Iterable

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, Array, DType
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.domain import Bounds
from kernvet.values.bounds.formats import precision
from kernvet.values.bounds.records import where
from kernvet.values.domain import Value
from kernvet.values.ops import NEAREST, Mode, Op

_HALF_SPACING_BELOW_ONE = 2.0**-25
_DIGITS_OF_A_RATE = 6
_ARITHMETIC = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.FMA, Op.DIV, Op.POW})
_MARK = 2.0**-40


def decay_rates(numbers: Iterable[float]) -> list[float]:
    """Short decimals such as Adam's 0.999, and `1 - rate`, which depends on whether the rate was rounded first."""
    found = []
    for rate in {float(np.float32(abs(number))) for number in numbers if 0.75 < abs(number) < 1}:
        written = round(rate, _DIGITS_OF_A_RATE)
        if 0 < abs(written - rate) <= _HALF_SPACING_BELOW_ONE:
            found += [rate, 1 - rate, float(np.float32(1 - written))]
    return found


def _rounding_error(sizes: Array, dtype: DType) -> Array:
    """0 for a number that the type cannot hold, or that is so simple that it was meant."""
    bits, significands = precision(dtype), np.frexp(sizes)[0]
    is_meant = (significands * 4 % 1 == 0) | (sizes % 1 == 0) & (sizes < 2**bits)
    error = np.where((significands * 2**bits % 1 == 0) & ~is_meant, sizes * 2.0**-bits, 0.0)
    is_subnormal = (dtype == F16) & (sizes > 0) & (sizes < 2.0**-14) & (sizes * 2**24 % 1 == 0)
    return np.where(is_subnormal, 2.0**-25, error)


def _is_pi(value: Value) -> bool:
    """Times any power of two."""
    if not isinstance(value, np.ndarray) or value.dtype.itemsize < 4 or not value.size:
        return False
    first = value.flat[0]
    return abs(math.frexp(first)[0]) == value.dtype.type(math.pi / 4) and bool(np.all(value == first))


class LooseConstants(Bounds):
    """A 16-bit constant stands for whatever rounds to it. So do π, which `sinpi` has in full, and each of `rates`."""

    def __init__(self, accuracy: Accuracy, rates: list[float], credited: DType | None = None) -> None:
        super().__init__(accuracy, credited)
        self._rates = rates

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        if op in _ARITHMETIC and dtypes.is_float(operands[0].dtype):
            operands = tuple(map(self._loosened, operands))
        return super().apply(op, *operands, mode=mode)

    def _short_types(self, value: Value) -> tuple[DType, ...]:
        """Those that the value may have been rounded to, if it may be a constant."""
        is_short = isinstance(value, np.ndarray) and value.dtype in (F16, BF16) and value.size
        return (value.dtype,) if is_short and np.all(value == value[(0,) * value.ndim]) else ()

    def _loosened(self, value: Value) -> Value:
        if _is_pi(value):
            number = self.enclose(value)
            return self._reals.pack(
                number._replace(radius=np.abs(number.mid) * 2.0 ** -precision(value.dtype)), value.dtype
            )
        if not (short_types := self._short_types(value)) and not self._rates:
            return value
        number = self.enclose(value)
        sizes = np.where((number.radius == 0) & np.isfinite(number.mid), np.abs(number.mid), 0.0)
        play = np.isin(sizes, self._rates) * _HALF_SPACING_BELOW_ONE
        for dtype in short_types if sizes.any() else ():
            play = np.maximum(play, _rounding_error(sizes, dtype))
        if not play.any():
            return value
        return where(play > 0, self._reals.pack(number._replace(radius=play), value.dtype), value)


class Unrounded(LooseConstants):
    """Rounds nothing below f32. A constant that fits in 16 bits may have been rounded to them already."""

    def __init__(self, accuracy: Accuracy, rates: list[float]) -> None:
        super().__init__(accuracy, rates, F32)

    def as_data(self, array: Array) -> Value:
        """With a radius, so that nothing computed from it is taken for a constant."""
        if not dtypes.is_float(array.dtype):
            return array
        number = self.enclose(array)
        radius = np.where(np.isfinite(number.mid), np.abs(number.mid) * _MARK, 0.0)
        return self._reals.pack(number._replace(radius=radius), array.dtype)

    def _short_types(self, value: Value) -> tuple[DType, ...]:
        return F16, BF16
