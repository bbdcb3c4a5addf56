"""The domain of real runs: a value is its bits."""

from collections.abc import Callable

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, Array, DType
from kernvet.values import floats, integers
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.ops import NEAREST, Mode, Op

# As a float of any width this is a NaN, and as an index it is far out of range.
POISON_BYTE = 0xFF


def _bits(value: Value) -> Array:
    if isinstance(value, Abstract):
        raise TypeError("an abstract value reached the exact domain")
    return value


class Exact(Domain):
    judges_order = is_real = is_compiled = True

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(op, operands[0].dtype, mode)(*operands))

    @staticmethod
    def function(op: Op, dtype: DType, mode: Mode = NEAREST) -> Callable[..., Array]:
        """What `apply` calls, for loops that look it up once and silence numpy's warnings themselves."""
        return floats.function(op, dtype, mode) if dtypes.is_float(dtype) else integers.function(op, dtype)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Array:
        array = _bits(value)
        with np.errstate(all="ignore"):
            if dtypes.is_float(array.dtype) or dtypes.is_float(dtype):
                return np.asarray(floats.convert(array, dtype, mode))
            return integers.convert(array, dtype)

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(floats.narrow(_bits(value), exponent_bits, mantissa_bits, mode.rounding))

    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Array:
        return np.where(_bits(condition), _bits(if_true), _bits(if_false))

    def join(self, low: Value, high: Value) -> Array:
        half, wide = dtypes.unsigned_of(low.dtype), np.dtype(f"u{2 * low.dtype.itemsize}")
        lower, upper = (_bits(part).view(half).astype(wide) for part in (low, high))
        return np.asarray(lower | upper << wide.type(8 * half.itemsize))

    def split(self, value: Value) -> tuple[Array, Array]:
        whole, half = _bits(value).view(dtypes.unsigned_of(value.dtype)), np.dtype(f"u{value.dtype.itemsize // 2}")
        return whole.astype(half), np.asarray(whole >> whole.dtype.type(8 * half.itemsize)).astype(half)

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Array:
        cell = np.ones(1, PRED) if dtype == PRED else np.full(dtype.itemsize, POISON_BYTE, np.uint8).view(dtype)
        return np.broadcast_to(cell.reshape(()), shape)

    def lift(self, array: Array) -> Abstract:
        raise TypeError("the exact domain has no abstract values")

    def known(self, value: Value) -> tuple[Array, Array]:
        return _bits(value), np.ones(value.shape, PRED)

    def matmul(self, left: Value, right: Value) -> Array:
        first, second = _bits(left), _bits(right)
        if first.dtype == PRED:
            return np.asarray(np.matmul(first, second))
        wide = (F64 if first.dtype == F64 else F32) if dtypes.is_float(first.dtype) else dtypes.S64
        with np.errstate(all="ignore"):
            return self.convert(np.matmul(first.astype(wide, copy=False), second.astype(wide, copy=False)), first.dtype)


class OtherOrder(Exact):
    """For a run in which threads arrive in the order that changes the result most."""


EXACT = Exact()
