"""Values as machine words: their bits where those are certain, and their halves where they are not."""

import weakref
from collections.abc import Iterator
from functools import partial

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F32, PRED, Array, DType
from kernvet.support.errors import Undecided
from kernvet.values.bounds import records
from kernvet.values.bounds.reals import Reals
from kernvet.values.bounds.records import (
    BITS,
    CELL,
    HIGH_HALF,
    LOW_HALF,
    PAIR,
    RECORD,
    TYPE_OF,
    cells_of,
    forms,
    payload,
)
from kernvet.values.domain import Abstract, Value
from kernvet.values.exact import EXACT

_MAX_TABLE = 1 << 24


def float_types(cells: Array) -> Iterator[tuple[DType, Array]]:
    """Each float type that some of the records were made with, and which ones."""
    form = forms(cells)
    for code in np.flatnonzero(np.bincount(form.ravel())):
        dtype = TYPE_OF.get(int(code))
        if dtype is not None and dtypes.is_float(dtype):
            yield dtype, np.asarray(form == code)


class Words:
    def __init__(self, credited: DType | None) -> None:
        # Weak, or the table would be freed only by the collector.
        reinterpret = partial(Words._reinterpret, weakref.proxy(self))
        self.reals = Reals(credited, reinterpret)
        # Noise may be injected into `reals`, but it must not make the bits of an inexact float certain.
        self._without_noise = Reals(credited, reinterpret)
        # What does not fit in one record: the halves of a pair, and the whole of a half.
        self._table = np.zeros(1024, CELL)
        self._used = 0

    def known(self, value: Value) -> tuple[Array, Array]:
        if not isinstance(value, Abstract):
            return EXACT.known(value)
        certain = np.array(forms(value.cells) == BITS)
        bits = payload(value.cells).astype(dtypes.unsigned_of(value.dtype))
        if not certain.all():
            bits[~certain] = 0
            for dtype, which in float_types(value.cells):
                mid, radius, _ = self._without_noise.unpack(Abstract(value.cells[which], dtype))
                with np.errstate(all="ignore"):
                    stored = mid.astype(dtype)
                    # This leaves out a computed NaN, whose payload is not certain.
                    certain[which] = exact = (radius == 0) & (stored.astype(mid.dtype) == mid)
                bits[which] = np.where(exact, stored.view(dtypes.unsigned_of(dtype)), 0)
        return bits.view(value.dtype), certain

    def settle(self, value: Value) -> Value:
        if not isinstance(value, Abstract):
            return value
        bits, certain = self.known(value)
        if not certain.all():
            return value
        self.reals.note_escape(value.cells.view(RECORD)["flags"])
        return bits

    def join(self, low: Value, high: Value) -> Value:
        (low_bits, low_certain), (high_bits, high_certain) = self.known(low), self.known(high)
        bits, pending = EXACT.join(low_bits, high_bits), np.asarray(~(low_certain & high_certain))
        if not pending.any():
            return bits
        lower, upper = (np.broadcast_to(cells_of(half), bits.shape)[pending] for half in (low, high))
        joined = np.empty(len(lower), CELL)
        reunited = (forms(lower) == LOW_HALF) & (forms(upper) == HIGH_HALF)
        reunited[reunited] = self._look_up(lower[reunited]) == self._look_up(upper[reunited])
        joined[reunited] = self._look_up(lower[reunited])
        halves = np.stack([lower[~reunited], upper[~reunited]], -1).ravel()
        joined[~reunited] = records.make_cells(PAIR, self._keep(halves)[::2])
        cells = cells_of(bits)
        cells[pending] = joined
        return Abstract(cells, bits.dtype)

    def split(self, value: Value) -> tuple[Value, Value]:
        bits, certain = self.known(value)
        low, high = EXACT.split(bits)
        if certain.all():
            return low, high
        cells, lower, upper = cells_of(value), cells_of(low), cells_of(high)
        paired = np.asarray(forms(cells) == PAIR)
        lower[paired], upper[paired] = self._look_up(cells[paired]), self._look_up(cells[paired], 1)
        whole = np.asarray(~certain & ~paired)
        positions = self._keep(cells[whole])
        lower[whole], upper[whole] = records.make_cells(LOW_HALF, positions), records.make_cells(HIGH_HALF, positions)
        return Abstract(lower, low.dtype), Abstract(upper, low.dtype)

    def _reinterpret(self, value: Value) -> Value:
        if not isinstance(value, Abstract):
            return value
        bits, certain = self.known(value)
        result = records.where(certain & (forms(value.cells) != records.FORM_OF[value.dtype]), bits, value)
        paired = np.asarray(forms(result.cells) == PAIR, PRED)
        if value.dtype == F32 and paired.any():
            # A bfloat16 above sixteen zero bits is the same number as a float32.
            low, high = self.split(result[paired])
            low_bits, low_certain = self.known(low)
            widened = self.reals.pack(self.reals.unpack(high.view(BF16)), F32)
            result.cells[paired] = records.where(low_certain & (low_bits == 0), widened, records.unknown((), F32)).cells
        return result

    def _look_up(self, cells: Array, offset: int = 0) -> Array:
        return np.asarray(self._table[payload(cells).astype(np.intp) + offset])

    def _keep(self, cells: Array) -> Array:
        start, end = self._used, self._used + len(cells)
        if end > _MAX_TABLE:
            raise Undecided("too many packed values to bound", remedy="Use smaller sizes.")
        if end > len(self._table):
            self._table = np.concatenate([self._table[:start], np.empty(min(_MAX_TABLE, 2 * end) - start, CELL)])
        self._table[start:end], self._used = cells, end
        return np.arange(start, end)
