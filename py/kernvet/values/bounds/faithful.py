"""Bounds for a compiler that keeps every rounding into a narrow type, to tell when one was dropped."""

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.values import floats
from kernvet.values.bounds.domain import Bounds
from kernvet.values.bounds.reals import hull
from kernvet.values.bounds.records import where
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import NEAREST, Mode, Op
from kernvet.values.rounding import round_to

_CORRECTLY_ROUNDED = frozenset({Op.ADD, Op.SUB, Op.MUL})


def _is_narrow(dtype: DType) -> bool:
    return dtypes.is_float(dtype) and dtype.itemsize < 4


class Faithful(Bounds):
    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        result = super().apply(op, *operands, mode=mode)
        if op not in _CORRECTLY_ROUNDED or not _is_narrow(result.dtype):
            return result
        (first, first_certain), (second, second_certain) = map(self.known, operands)
        return where(first_certain & second_certain, EXACT.apply(op, first, second, mode=mode), result)

    def reduce(self, op: Op, value: Value) -> Value:
        # The order is the compiler's, so no one sequence of roundings is the right one.
        return Bounds(self._accuracy).reduce(op, value) if op in _CORRECTLY_ROUNDED else super().reduce(op, value)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        if not _is_narrow(dtype) or not dtypes.is_float(value.dtype) or value.dtype == dtype:
            return super().convert(value, dtype, mode)
        x = self.enclose(value)
        with np.errstate(all="ignore"):
            low, high = (round_to(end, dtype, mode.rounding).astype(np.float64) for end in (x.low, x.high))
        return self._between(low, high, x.flags, dtype)

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        x = self.enclose(value)
        with np.errstate(all="ignore"):
            low, high = (floats.narrow(end, exponent_bits, mantissa_bits, mode.rounding) for end in (x.low, x.high))
        return self._between(low, high, x.flags, value.dtype)

    def _between(self, low: Array, high: Array, flags: Array, dtype: DType) -> Value:
        with np.errstate(all="ignore"):
            return self._reals.pack(hull(low, high, flags), dtype)
