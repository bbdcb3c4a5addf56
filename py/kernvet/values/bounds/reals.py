"""Float values as whole arrays: the way into and out of the compiled loops."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from kernvet.spec.dtypes import F64, PRED, U8, Array, DType
from kernvet.values.bounds import loops, taints
from kernvet.values.bounds.formats import Format, format_of
from kernvet.values.bounds.records import CELL, FLAGS, OVERFLOW, RECORD, Enclosure, cells_of, unknown, where
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import NEAREST, Mode, Op


def _flatten(operands: Sequence[Value]) -> tuple[tuple[int, ...], list[Array]]:
    """The shape of the result, and each operand as that many records or as one."""
    cells = [cells_of(operand) for operand in operands]
    shape = cells[0].shape
    for other in cells[1:]:
        if other.shape != shape and other.ndim:
            shape = np.broadcast_shapes(shape, other.shape) if shape else other.shape
    whole = [part if part.shape == shape or part.size == 1 else np.broadcast_to(part, shape) for part in cells]
    return shape, [part.reshape(-1).view(RECORD) for part in whole]


class Reals:
    def __init__(self, credited: DType | None, reinterpret: Callable[[Value], Value]) -> None:
        """`reinterpret` turns records that were made with another type into ones of the value's own."""
        self._credited = credited
        self._reinterpret = reinterpret
        self._formats: dict[tuple[DType, Mode], Format] = {}
        self._noise = (0, 0.0)
        # A result of overflow became an integer or a predicate, which carry no flags.
        self.overflow_escaped = False
        # The taints of the values that left a comparison or an integer in doubt.
        self.doubts = 0
        self.overflows = True

    def inject_noise(self, seed: int, share: float) -> None:
        """From now on a value is read as its midpoint, moved up or down by this share of its radius."""
        self._noise = (seed, share)
        self._formats.clear()

    def format(self, dtype: DType, mode: Mode = NEAREST) -> Format:
        found = self._formats.get((dtype, mode))
        if found is None:
            found = self._formats[dtype, mode] = format_of(dtype, mode, self._credited)
            found.limits["seed"], found.limits["noise"] = self._noise
            if not self.overflows:
                found.limits["limit"] = math.inf
        return found

    def arithmetic(self, op: Op, operands: Sequence[Value], mode: Mode = NEAREST, retry: bool = True) -> Abstract:
        dtype, limits, decoded = self.format(operands[0].dtype, mode)
        shape, flat = _flatten(operands)
        out = np.empty(math.prod(shape), RECORD)
        if loops.arithmetic(op.value, flat[0], flat[len(flat) > 1], flat[-1], out, limits, decoded) and retry:
            return self.arithmetic(op, [self._reinterpret(operand) for operand in operands], mode, retry=False)
        return Abstract(out.view(CELL).reshape(shape), dtype)

    def compare(self, op: Op, operands: Sequence[Value], mode: Mode = NEAREST, retry: bool = True) -> Value:
        _, limits, decoded = self.format(operands[0].dtype, mode)
        shape, flat = _flatten(operands)
        out = np.empty(math.prod(shape), U8)
        status = loops.compare(op.value, flat[0], flat[-1], out, limits, decoded)
        if status & loops.FOREIGN and retry:
            return self.compare(op, [self._reinterpret(operand) for operand in operands], mode, retry=False)
        if status & loops.ESCAPED:
            self.overflow_escaped = True
        self.doubts |= status & taints.ALL
        answers = out.reshape(shape)
        if status & loops.DOUBTFUL:
            return where(answers == loops.MAYBE, unknown((), PRED), np.asarray(answers == loops.YES))
        return answers.view(PRED)

    def unpack(self, value: Value, mode: Mode = NEAREST, retry: bool = True) -> Enclosure:
        _, limits, decoded = self.format(value.dtype, mode)
        shape, size = value.shape, value.size
        mid, radius, flags = np.empty(size), np.empty(size), np.empty(size, FLAGS)
        if loops.unpack(cells_of(value).reshape(-1).view(RECORD), mid, radius, flags, limits, decoded) and retry:
            return self.unpack(self._reinterpret(value), mode, retry=False)
        return Enclosure(mid.reshape(shape), radius.reshape(shape), flags.reshape(shape))

    def pack(self, enclosure: Enclosure, dtype: DType, roundings: float = 0, mode: Mode = NEAREST) -> Abstract:
        """The parts have one shape. With no roundings, the numbers must already be of this type."""
        mid, radius, flags = enclosure
        form = self.format(dtype, mode)
        out = np.empty(np.size(mid), RECORD)
        flat = np.asarray(mid, F64).ravel(), np.asarray(radius, F64).ravel(), np.asarray(flags, FLAGS).ravel()
        loops.pack(*flat, roundings * form("unit"), out, form.limits)
        return Abstract(out.view(CELL).reshape(np.shape(mid)), dtype)

    def note_escape(self, flags: Array) -> None:
        if not self.overflow_escaped and (flags & OVERFLOW).any():
            self.overflow_escaped = True


def hull(low: Array, high: Array, flags: Array) -> Enclosure:
    """From the ends of an interval. It is unknown if they differ and one is not finite."""
    same = (low == high) | (np.isnan(low) & np.isnan(high))
    mid = np.where(same, low, low / 2 + high / 2)
    radius = np.where(same, 0.0, np.maximum(np.abs(high - mid), np.abs(mid - low)))
    bounded = np.isfinite(radius)
    return Enclosure(np.where(bounded, mid, 0.0), np.where(bounded, radius, np.inf), np.broadcast_to(flags, mid.shape))
