"""Gives registers their rows. Those whose lives do not overlap share one, so that the file stays in the cache."""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from kernvet.ptx.cfg.flow import Flow, registers_read, registers_written
from kernvet.ptx.loop.tables import HEADER_BYTES, VECTOR_LANES
from kernvet.ptx.parse.syntax import Register, Variable, parts_of
from kernvet.ptx.simt.registers import numbers_in
from kernvet.spec.dtypes import Array
from kernvet.values.pointers import address_of

_CONSTANT_BYTES = HEADER_BYTES + 8 * VECTOR_LANES


def _lives(flow: Flow) -> dict[int, list[int]]:
    """For each register, the first and last positions at which it may matter. Only a latch leads backwards."""
    lives: dict[int, list[int]] = {}
    starts, position = {}, 0

    def cover(numbers: Iterator[int] | set[int], first: int, last: int) -> None:
        for number in numbers:
            life = lives.setdefault(number, [first, last])
            life[:] = min(life[0], first), max(life[1], last)

    formals = (part for each in flow.function.parameters if not isinstance(each, Variable) for part in parts_of(each))
    cover({*numbers_in(flow.entry.live), *(part.number for part in formals if isinstance(part, Register))}, 0, 0)
    for block in flow.blocks:
        starts[block] = position = position + 1
        for instruction in block.instructions:
            position += 1
            cover(registers_read(instruction) | registers_written(instruction), position, position)
        if block.latch_of is not None:
            cover(numbers_in(block.live), starts[block.successors[0]], position)
    cover(numbers_in(flow.exit.live), position, position)
    return lives


class Rows:
    """Rows of the file are numbered from 1, and constants from -1."""

    def __init__(self, flow: Flow | None) -> None:
        self.sizes: list[int] = []
        self.of_registers: dict[int, int] = {}
        self._others: dict[object, int] = {}
        self._constants: dict[bytes, int] = {}
        self._pool: Array | None = None
        # By size, a heap of the rows with the position at which each falls free.
        taken: dict[int, list[tuple[int, int]]] = {4: [], 8: []}
        free: dict[int, list[int]] = {4: [], 8: []}
        for number, (first, last) in sorted(_lives(flow).items(), key=lambda each: each[1]) if flow else ():
            assert flow is not None
            if (size := max(4, flow.function.registers[number].dtype.itemsize)) > 8:
                continue
            while taken[size] and taken[size][0][0] < first:
                free[size].append(heapq.heappop(taken[size])[1])
            self.of_registers[number] = row = free[size].pop() if free[size] else self._new(size)
            heapq.heappush(taken[size], (last, row))

    def _new(self, size: int) -> int:
        self.sizes.append(size)
        return len(self.sizes)

    def bound(self, key: object, size: int) -> int:
        if key not in self._others:
            self._others[key] = self._new(size)
        return self._others[key]

    def temporaries(self) -> dict[int, Iterator[int]]:
        """By size, for one instruction."""

        def of_size(size: int) -> Iterator[int]:
            return (self.bound((size, at), size) for at in count())

        return {size: of_size(size) for size in (4, 8)}

    def constant(self, bits: Array) -> int:
        vector = bits.astype(f"u{max(4, bits.dtype.itemsize)}").tobytes() * VECTOR_LANES
        return self._constants.setdefault(vector, -1 - len(self._constants))

    def constant_addresses(self) -> Array:
        if self._pool is None:
            rows = b"".join((bytes(HEADER_BYTES) + vector).ljust(_CONSTANT_BYTES) for vector in self._constants)
            memory = np.zeros(len(rows) + HEADER_BYTES, np.uint8)
            self._pool = memory[-address_of(memory) % HEADER_BYTES :]
            self._pool[: len(rows)] = np.frombuffer(rows, np.uint8)
        return address_of(self._pool) + HEADER_BYTES + _CONSTANT_BYTES * np.arange(len(self._constants))
