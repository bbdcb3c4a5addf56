"""Keeps the happens-before relation of a run: what threads release, and what they acquire."""

import math
from typing import Any

import numpy as np

from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import BLOCK_SHIFT, WARP, Batch, Dim3
from kernvet.ptx.sync import order
from kernvet.ptx.sync.clocks import Clocks
from kernvet.ptx.sync.order import EVENT_WORDS, TIME_SHIFT, WARP_LEVEL, Order
from kernvet.spec.dtypes import PRED, Array
from kernvet.support.errors import Undecided
from kernvet.values import sparse
from kernvet.values.pointers import address_of

_MAX_TIME = 1 << 28
# Compiled code hands an instruction back when there is less room than this.
SPARE_TIMES = 4
_OF_BATCH = ("block_floors", "warp_floors", "clocks")


class Ordering:
    """Threads are given by their numbers in the grid, and must be of the running batch."""

    def __init__(self, grid: Dim3, orders_blocks: bool) -> None:
        self.clocks = Clocks(grid)
        self.table = table = Order(event_count=1, clock_table=self.clocks.table.address, orders_blocks=orders_blocks)
        for field in ("kinds", "sites", "latest", *_OF_BATCH):
            table.point(field, np.zeros(1, np.int32))
        table.point("events", np.zeros(EVENT_WORDS, np.int64))
        table.point("last_events", sparse.zeros((math.prod(grid) << BLOCK_SHIFT,), np.int32, is_seldom_used=True))
        self._sites: dict[Instruction, int] = {}
        self._instructions: list[Instruction] = []

    def start(self, batch: Batch) -> None:
        """Floors that an earlier batch left are too old to matter."""
        table = self.table
        table.first_thread, table.settled = batch.first_block << BLOCK_SHIFT, self.synchronize()
        if len(table.array("clocks")) < batch.blocks << BLOCK_SHIFT or table.has_clocks:
            for field, level in zip(_OF_BATCH, (BLOCK_SHIFT, WARP_LEVEL, 0), strict=True):
                table.point(field, sparse.zeros((batch.blocks << BLOCK_SHIFT - level,), np.int32, is_seldom_used=True))
        table.has_clocks = False

    def site(self, instruction: Instruction) -> int:
        if instruction not in self._sites:
            self._sites[instruction] = len(self._instructions)
            self._instructions.append(instruction)
            self.table.grow("latest", len(self._instructions))
        return self._sites[instruction]

    def stamp(self, instruction: Instruction, kind: int) -> int:
        self.make_room()
        table, site = self.table, self.site(instruction)
        latest, kinds = table.array("latest"), table.array("kinds")
        if (time := latest.item(site)) <= table.epoch or kinds.item(time) != kind:
            time = latest[site] = table.now = table.now + 1
            kinds[time], table.array("sites")[time] = kind, site
        return int(time)

    def synchronize(self) -> int:
        self.make_room()
        table = self.table
        table.epoch = table.now = table.now + 1
        table.array("sites")[table.now] = -1
        return table.now

    def make_room(self) -> None:
        table = self.table
        if table.now + 2 * SPARE_TIMES >= table.time_room:
            if table.now > _MAX_TIME:
                raise Undecided("the launch is too long to check", remedy="Use smaller sizes.")
            table.grow("kinds", 2 * table.now + 4096)
            table.time_room = table.grow("sites", 2 * table.now + 4096)

    def instruction_of(self, record: int) -> Instruction:
        return self._instructions[int(self.table.array("sites")[record >> TIME_SHIFT])]

    def kind_of(self, record: int) -> int:
        return int(self.table.array("kinds")[record >> TIME_SHIFT])

    def is_strong(self, record: int) -> bool:
        return bool(self.kind_of(record) & order.STRONG)

    def epochs(self) -> Array:
        """The time of each synchronisation so far."""
        return np.flatnonzero(self.table.array("sites")[: self.table.now + 1] < 0)

    def precede(self, records: Array, threads: Array, kind: int = 0, were_writes: bool = True) -> Array:
        """Whether each recorded access happens before an access of this kind by each thread. They broadcast."""
        pairs = np.array(np.broadcast_arrays(records, threads), np.int64, order="C")
        results = np.empty(pairs.shape[1:], PRED)
        first, count = address_of(pairs), results.size
        order.compare(self.table.address, count, first, first + 8 * count, kind, were_writes, address_of(results))
        return results

    def are_known_to(self, records: Array, clocks: Array | int, level: int = 0) -> Array:
        pairs = np.array(np.broadcast_arrays(records, clocks), np.int64, order="C")
        results, first = np.empty(pairs.shape[1:], PRED), address_of(pairs)
        order.compare_with_clocks(
            self.clocks.table.address, results.size, first, first + 8 * results.size, level, address_of(results)
        )
        return results

    def save(self) -> tuple[Any, ...]:
        return tuple(self.table.array(field).copy() for field in _OF_BATCH)

    def restore(self, saved: tuple[Any, ...]) -> None:
        for field, array in zip(_OF_BATCH, saved, strict=True):
            self.table.point(field, array)

    def release(self, threads: Array) -> Array:
        """For each thread, a clock of all that it has done and knows of."""
        self.synchronize()
        return self.knowledge(threads)

    def knowledge(self, threads: Array) -> Array:
        """As `release`, but it holds only until the threads' next accesses."""
        return self.clocks.advanced(self._known(threads), threads, 0, self.table.now)

    def release_together(self, threads: Array) -> int:
        """One clock for these threads, which are in ascending order."""
        return int(self.clocks.totals(self.release_by_warps(threads))[0])

    def release_by_warps(self, threads: Array) -> Array:
        """As `release`, but where a whole warp is among them, each of its lanes has what the others have done."""
        warps, now = threads >> WARP_LEVEL, self.synchronize()
        is_whole = np.bincount(warps - warps[0])[warps - warps[0]] == WARP
        known = self.clocks.advanced(self._known(threads), threads, WARP_LEVEL, now * is_whole)
        return self.clocks.advanced(known, threads, 0, now * ~is_whole)

    def _known(self, threads: Array) -> Array:
        table, own = self.table, threads - self.table.first_thread
        floors, warp_floors = (table.array(_OF_BATCH[i])[own >> k] for i, k in enumerate((BLOCK_SHIFT, WARP_LEVEL)))
        known = self.clocks.advanced(table.array("clocks")[own], threads, BLOCK_SHIFT, floors)
        return self.clocks.advanced(known, threads, WARP_LEVEL, warp_floors * (warp_floors > floors))

    def acquire(self, threads: Array, clocks: Array | int, view: int = 0) -> None:
        """Each thread appears once."""
        if np.any(clocks):
            held, own = self.table.array("clocks"), threads - self.table.first_thread
            held[own] = self.clocks.joined(held[own], clocks, view)
            self.table.has_clocks = True

    def meet(self, threads: Array, level: int) -> None:
        """These are all the live threads of some blocks or warps, by `level`, and each of those passes a barrier."""
        table, own = self.table, threads - self.table.first_thread
        teams = own >> level
        table.array("block_floors" if level == BLOCK_SHIFT else "warp_floors")[teams] = self.synchronize()
        if table.has_clocks:
            held = table.array("clocks")
            held[own] = self.clocks.totals(held[own], teams)[teams]

    def meet_in_teams(self, threads: Array, teams: Array) -> None:
        self.acquire(threads, self.clocks.totals(self.release(threads), teams)[teams])

    def add_events(self, threads: Array, what: int, first: int = 0, groups_left: int = -1) -> None:
        """See `order.add_events`."""
        table, threads = self.table, np.ascontiguousarray(threads)
        self.make_room()
        table.event_room = table.grow("events", EVENT_WORDS * (table.event_count + 4 * len(threads))) // EVENT_WORDS
        order.add_events_at(table.address, len(threads), address_of(threads), what, first, groups_left)
