"""Where a call's registers are kept: in rows for the compiled loop, or as Python's values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernvet.ptx.loop.tables import HEADER_BYTES
from kernvet.ptx.parse.syntax import Register
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import PRED, S32, S64, U32, U64, Array
from kernvet.values import sparse
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.pointers import address_of
from kernvet.values.terms import TYPES, Terms


def numbers_in(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


class RegisterFile:
    """`rows` gives each register's row, and `sizes` each row's bytes a lane. See `loop.tables`."""

    def __init__(
        self, domain: Domain, registers: list[Register], rows: dict[int, int], sizes: Array, width: int
    ) -> None:
        self._terms = domain if isinstance(domain, Terms) else None
        self._registers = registers
        self._rows = rows
        self._sizes = sizes
        self._width = width
        self.lanes = width
        ends = np.cumsum(HEADER_BYTES + sizes * width)
        self.node_offset = size = int(ends[-1]) if len(ends) else 0
        memory = sparse.zeros((size * (2 if self._terms else 1) + HEADER_BYTES,), np.uint8)
        self._memory = memory[-address_of(memory) % HEADER_BYTES :]
        self._starts = (ends - sizes * width).tolist()
        self.addresses = address_of(self._memory) + ends - sizes * width
        self._views: dict[int, tuple[Array, Array, Array]] = {}

    def _views_of(self, row: int) -> tuple[Array, Array, Array]:
        """Its bits, whether it has terms, and those."""
        if row not in self._views:
            start, size, memory = self._starts[row - 1], int(self._sizes[row - 1]), self._memory
            bits = memory[start : start + size * self._width].view(U64 if size == 8 else U32)
            terms = memory[start + self.node_offset :][: 4 * self._width].view(S32) if self._terms else bits[:0]
            self._views[row] = bits, memory[start - 8 : start].view(S64), terms
        return self._views[row]

    def read(self, number: int, selection: Array | None) -> Value:
        if number not in self._rows:
            return np.zeros(1, self._registers[number].dtype)
        bits, has_terms, terms = self._views_of(self._rows[number])
        dtype, lanes = self._registers[number].dtype, slice(self.lanes) if selection is None else selection
        known = bits[lanes].astype(PRED if dtype == PRED else f"u{dtype.itemsize}")
        if self._terms is None or not has_terms[0] or (cells := terms[lanes] - 1).max() < 0:
            return known.view(dtype)
        made_as = TYPES[self._terms.nodes["type"][cells.max()]]
        dtype = made_as if made_as.itemsize == dtype.itemsize and (made_as == PRED) == (dtype == PRED) else dtype
        if (is_known := cells < 0).any():
            cells[is_known] = self._terms.cells(known[is_known].view(dtype))
        return Abstract(cells, dtype)

    def write(self, number: int, selection: Array | None, value: Value) -> None:
        if number in self._rows:
            self.fill(self._rows[number], selection, value)

    def fill(self, row: int, selection: Array | None, value: Value) -> None:
        (bits, has_terms, terms), lanes = self._views_of(row), slice(self.lanes) if selection is None else selection
        if isinstance(value, Abstract):
            assert self._terms is not None
            cells, (value, is_known) = value.cells, self._terms.known(value)
            terms[lanes], has_terms[0] = np.where(is_known, 0, cells + 1), True
        elif has_terms[0]:
            terms[lanes] = 0
        bits[lanes] = value.view(f"u{value.dtype.itemsize}")

    def save(self, live: int) -> Any:
        rows = {self._rows[number] for number in numbers_in(live) if number in self._rows}
        return live, {row: [view.copy() for view in self._views_of(row)] for row in rows}

    def restore(self, saved: Any, live: int, index: Array) -> dict[int, Value]:
        """Returns what the registers of `live` that have changed since `save` held, in these lanes."""
        was_live, rows = saved
        changed = {
            number: self.read(number, index)
            for number in numbers_in(live)
            if number in self._rows and not (was_live >> number & 1 and self._is_as(self._rows[number], rows))
        }
        for row, copies in rows.items():
            for view, copy in zip(self._views_of(row), copies, strict=True):
                view[:] = copy
        return changed

    def _is_as(self, row: int, rows: dict[int, list[Array]]) -> bool:
        return all(
            view.tobytes() == copy.tobytes()
            for view, copy in zip(self._views_of(row)[::2], rows[row][::2], strict=True)
        )


class RegisterValues(Lanes):
    """For a domain whose arithmetic is all in Python."""

    def save(self, live: int) -> Any:
        return dict(self)

    def restore(self, saved: Any, live: int, index: Array) -> dict[int, Value]:
        numbers = (number for number, value in self.items() if live >> number & 1 and saved.get(number) is not value)
        changed = {number: self.read(number, index) for number in numbers}
        self.clear()
        self.update(saved)
        return changed
