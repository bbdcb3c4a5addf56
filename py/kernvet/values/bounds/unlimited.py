"""Bounds in types that never overflow, to tell a harmless overflow from one that decides the result."""

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import DType
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.constants import LooseConstants
from kernvet.values.bounds.records import OVERFLOW, unknown, where
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import NEAREST, Mode, Op

_ORDERINGS = frozenset({Op.LT, Op.LE, Op.MIN_NUM, Op.MAX_NUM})


class Unlimited(LooseConstants):
    """The NaN of an invalid operation has no place in an order and is no integer, so those results are unknown."""

    def __init__(self, accuracy: Accuracy, rates: list[float]) -> None:
        super().__init__(accuracy, rates)
        self._reals.overflows = False

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        return super().apply(op, *(map(self._valid, operands) if op in _ORDERINGS else operands), mode=mode)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        return super().convert(self._valid(value) if dtypes.is_integer(dtype) else value, dtype, mode)

    def _valid(self, value: Value) -> Value:
        if not isinstance(value, Abstract) or not dtypes.is_float(value.dtype):
            return value
        mid, _, flags = self.enclose(value)
        return where(np.isnan(mid) & (flags & OVERFLOW != 0), unknown((), value.dtype), value)
