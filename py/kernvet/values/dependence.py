"""The domain that tells which input cells a run's outputs were computed from. A value is its bits and a number."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import NEAREST, Mode, Op

_RECORD = np.dtype([("bits", "u8"), ("number", "i8")])
_CELL = np.dtype(f"V{_RECORD.itemsize}")


def _numbers(value: Abstract) -> Array:
    return value.cells.view(_RECORD)["number"]


def _bits(value: Value) -> Array:
    if not isinstance(value, Abstract):
        return value
    return value.cells.view(_RECORD)["bits"].astype(dtypes.unsigned_of(value.dtype)).view(value.dtype)


def _elementwise(operand: Array, result: Array) -> Array:
    return np.broadcast_to(operand, result.shape)[result]


def _along(axis: int, operand: Array, result: Array) -> Array:
    """A cell of a matrix product needs a whole row or column."""
    needed = result.any(axis, keepdims=True)
    return _elementwise(operand, np.broadcast_to(needed, np.broadcast_shapes(needed.shape, operand.shape)))


class Dependence(Domain):
    """It errs towards a use: whatever decides a comparison or becomes an integer counts, even if that is dropped."""

    def __init__(self) -> None:
        self._count = 1  # Number 0 is that of every constant.
        self._inspected: list[Array] = []
        # A result's first number and shape, and a function from a mask of its cells to the numbers that they need.
        self._tape: list[tuple[int, tuple[int, ...], Callable[[Array], Array]]] = []

    def follow(self, array: Array) -> Abstract:
        value = self.lift(array)
        _numbers(value)[...] = np.arange(self._count, self._count + array.size).reshape(array.shape)
        self._count += array.size
        return value

    def used(self, outputs: Iterable[Value], inputs: Iterable[Abstract]) -> list[Array]:
        """For each value that was followed, a mask of the cells that count."""
        needed = np.zeros(self._count, bool)
        for numbers in (*self._inspected, *(_numbers(each) for each in outputs if isinstance(each, Abstract))):
            needed[numbers] = True
        for first, shape, needs in reversed(self._tape):
            needed[needs(needed[first : first + int(np.prod(shape))].reshape(shape))] = True
        return [needed[_numbers(each)] for each in inputs]

    def _result(self, bits: Array, *sources: tuple[Value, Callable[[Array, Array], Array]]) -> Value:
        followed = [(np.array(_numbers(value)), rule) for value, rule in sources if isinstance(value, Abstract)]
        if not followed or not dtypes.is_float(bits.dtype):
            self._inspected += [numbers for numbers, _ in followed]
            return bits
        self._tape += [(self._count, bits.shape, partial(rule, numbers)) for numbers, rule in followed]
        return self.follow(bits)

    def _of_each(self, bits: Array, *operands: Value) -> Value:
        return self._result(bits, *((operand, _elementwise) for operand in operands))

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        return self._of_each(EXACT.apply(op, *map(_bits, operands), mode=mode), *operands)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        return self._of_each(EXACT.convert(_bits(value), dtype, mode), value)

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        return self._of_each(EXACT.narrow(_bits(value), exponent_bits, mantissa_bits, mode), value)

    def matmul(self, left: Value, right: Value) -> Value:
        bits = EXACT.matmul(_bits(left), _bits(right))
        return self._result(bits, (left, partial(_along, -1)), (right, partial(_along, -2)))

    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Value:
        return self.select(self.known(condition)[0], if_true, if_false)

    def join(self, low: Value, high: Value) -> Value:
        return EXACT.join(self.known(low)[0], self.known(high)[0])

    def split(self, value: Value) -> tuple[Value, Value]:
        return EXACT.split(self.known(value)[0])

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Value:
        return EXACT.undefined(shape, dtype)

    def lift(self, array: Array) -> Abstract:
        record = np.zeros(array.shape, _RECORD)
        record["bits"] = array.view(dtypes.unsigned_of(array.dtype))
        return Abstract(record.view(_CELL), array.dtype)

    def known(self, value: Value) -> tuple[Array, Array]:
        if isinstance(value, Abstract):
            self._inspected.append(np.array(_numbers(value)))
        return EXACT.known(_bits(value))

    def settle(self, value: Value) -> Value:
        return value if dtypes.is_float(value.dtype) else super().settle(value)
