"""Strong reads and writes: which write each read sees, and what it hands on. Their history is kept by cell."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernvet.ptx.cfg.features import Features
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.columns import blend
from kernvet.ptx.simt.grid import BLOCK_SHIFT, Batch
from kernvet.ptx.sync.fences import Fences
from kernvet.ptx.sync.history import MOST_WRITES, Cell, CellKey, Read, Source, Write
from kernvet.ptx.sync.order import TIME_SHIFT, VOLATILE, WARP_LEVEL
from kernvet.ptx.sync.ordering import Ordering
from kernvet.ptx.sync.schedules import Held, Schedule
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Domain, Value


class Strong(NamedTuple):
    """One element that each of some lanes accesses strongly. `before` is what the elements held."""

    source: Source
    region: Region
    elements: Array
    lanes: Array
    threads: Array
    before: Value
    # The last weak or strong write to each, which is only known before the access is made.
    last_writes: Array


class _Writes(NamedTuple):
    access: Strong
    time: int
    operands: Value
    # [scope, lane]
    released: Array
    releases: bool


class Flags:
    def __init__(
        self, ordering: Ordering, fences: Fences, domain: Domain, features: Features, schedule: Schedule
    ) -> None:
        self._ordering = ordering
        self._fences = fences
        self._domain = domain
        self._features = features
        self._is_stale = schedule.is_stale
        self._turns = {key: (operation, threads) for key, operation, threads in schedule.turns}
        self._turns_taken = Counter[CellKey]()
        self._sights = dict(schedule.sights)
        self.cells: dict[CellKey, Cell] = {}
        # By the base of a region, its strong writes, for as long as they all commute and nobody looks at them.
        self._unseen: dict[int, list[_Writes] | None] = {}
        # By thread, the reads of polling loops since its last round.
        self._polls: dict[int, list[Read]] = {}
        # Counts the times that a poll has moved on to a later write.
        self.advances = 0

    def start(self, batch: Batch) -> None:
        self._first_block = batch.first_block

    def forget(self, region: Region) -> None:
        self._unseen.pop(region.base, None)

    def retry(self, threads: Array, failed: set[Instruction]) -> None:
        """These go round a polling loop again."""
        for thread in threads.tolist() if self._polls else ():
            for read in self._polls.pop(thread, ()):
                read.retried_by = failed if read.source.instruction in failed else ()

    def wait_for_turn(self, access: Strong) -> None:
        """Before a write. At a cell whose order is laid down, one lane goes at a time."""
        if not self._turns:
            return
        keys, must_wait = self._keys(access), np.zeros(len(access.lanes), bool)
        for lane, (key, thread) in enumerate(zip(keys, access.threads.tolist(), strict=True)):
            operation, threads = self._turns.get(key, ("", ()))
            if self._turns_taken[key] < len(threads) and operation in ("", _name(access.source)):
                must_wait[lane] = threads[self._turns_taken[key]] != thread
        if must_wait.any():
            raise Held(access.lanes[must_wait])

    def wait_for_sight(self, access: Strong) -> None:
        """Before a read that is to see a write which has yet to be made."""
        if not self._sights:
            return
        self._activate(access.region)
        must_wait = [
            self._sights.get((key, thread, self._number(cell, thread, access.source)), 0) > cell.last
            for key, cell, thread in zip(self._keys(access), self._cells(access), access.threads.tolist(), strict=True)
        ]
        if any(must_wait):
            raise Held(access.lanes[must_wait])

    def read(
        self,
        access: Strong,
        time: int,
        kind: int,
        leader: Strong,
    ) -> tuple[Value, Array, Array]:
        """Returns the values that the lanes see, what they observe as [scope, lane], and which see a stale value.

        `leader` is the first element of a vector. CUB relies on seeing a vector whole, if it was stored whole.
        """
        is_stale = np.zeros(len(access.lanes), bool)
        if kind & VOLATILE and access.region.space not in self._features.atomic_spaces:
            # Shadow memory takes it for a race if it is not ordered with the writes, which are all volatile.
            return access.before, np.zeros((2, len(access.lanes)), np.int32), is_stale
        self._activate(access.region)
        source, value, cells = access.source, access.before, self._cells(access)
        earliest, seen = self._known(cells, access.threads, kind), np.zeros((2, len(cells)), np.int32)
        firsts = [self.cells[key] for key in self._keys(leader)]
        for lane, (key, cell, thread) in enumerate(
            zip(self._keys(access), cells, access.threads.tolist(), strict=True)
        ):
            number, index = self._number(cell, thread, source), cell.last
            failed = self._retried(cell, thread, source)
            first = firsts[lane]
            follows = first is not cell and (first.last, first.latest_strong) == (cell.last, cell.latest_strong)
            if follows:
                index = first.reads[thread][-1].index
            elif self._is_stale and index < MOST_WRITES:
                start = failed.index + 1 if failed else self._sights.get((key, thread, number), 0)
                index = min(index, max(start, earliest[lane]))
                self.advances += failed is not None and index > failed.index
            least = failed.earliest if failed else earliest[lane]
            self._note_read(cell, Read(time << TIME_SHIFT | thread, source, index, least))
            if follows and cell.last:
                cell.follows = True
            seen[:, lane] = self._observation(cell, thread, index, source)
            if index < cell.last:
                is_stale[lane] = True
                old = cell.value_at(index, self._domain).view(value.dtype)
                value = blend(self._domain, value, np.array([lane]), old, value.shape)
        return value, seen, is_stale

    def _note_read(self, cell: Cell, read: Read) -> None:
        cell.reads.setdefault(read.thread, []).append(read)
        self._polls.setdefault(read.thread, []).append(read)

    def _retried(self, cell: Cell, thread: int, source: Source) -> Read | None:
        """Takes out the read of the round before, if this is another round of a polling loop."""
        reads = cell.reads.get(thread, [])
        failed = reads.pop() if self._number(cell, thread, source) < len(reads) else None
        if source.uses.is_idle_poll(source.instruction):
            self._fences.start_round(cell, thread, failed is not None)
        return failed

    def write(
        self, access: Strong, time: int, operands: Value, released: Array, releases: bool, is_made: Array | None = None
    ) -> Array:
        """Returns what an atomic observes, as [scope, lane]. In a polling loop, one that changes nothing is a read."""
        writes, source = _Writes(access, time, operands, released, releases), access.source
        unseen = self._unseen.setdefault(access.region.base, [])
        commutes = source.operation and not (unseen and unseen[0].access.source.operation != source.operation)
        if unseen is not None and commutes and not source.observes and not self._turns:
            unseen.append(writes)
            return np.zeros_like(released)
        self._activate(access.region)
        return self._append(writes, self._known(self._cells(access), access.threads, 0, is_write=True), is_made)

    def _activate(self, region: Region) -> None:
        unseen, self._unseen[region.base] = self._unseen.get(region.base) or [], None
        for writes in unseen:
            self._append(writes, None, None)

    def _append(self, writes: _Writes, known: list[int] | None, is_made: Array | None) -> Array:
        access, source, join = writes.access, writes.access.source, self._ordering.clocks.join
        seen = np.zeros_like(writes.released)
        for lane, (key, cell, thread, narrow, wide) in enumerate(
            zip(
                self._keys(access), self._cells(access), access.threads.tolist(), *writes.released.tolist(), strict=True
            )
        ):
            record, index = writes.time << TIME_SHIFT | thread, len(cell.writes)
            earlier = known[lane] if known else max(0, cell.writes[-1].known) if cell.writes[-1].source else index - 1
            if is_made is not None:
                failed = self._retried(cell, thread, source)
                earlier = failed.earliest if failed else earlier
            if source.observes:
                seen[:, lane] = self._observation(cell, thread, index - 1, source)
            if is_made is not None and not is_made[lane]:
                self._note_read(cell, Read(record, source, index - 1, earlier))
                continue
            narrow, wide = map(join, (narrow, wide), cell.own_releases.get(thread, (0, 0)))
            if writes.releases:
                cell.own_releases[thread] = narrow, wide
            carried = cell.released_to(thread, index - 1, source.is_narrow) if source.reads_too else None
            head = cell.writes[-1].head if carried else index
            narrow, wide = map(join, (narrow, wide), carried or (0, 0))
            if narrow:
                cell.narrow.setdefault(thread >> BLOCK_SHIFT, []).append((index, narrow))
            cell.writes.append(Write(record, source, writes.operands, lane, earlier, head, wide))
            self._turns_taken[key] += self._turns.get(key, ("",))[0] in ("", _name(source))
        return seen

    def _observation(self, cell: Cell, thread: int, index: int, source: Source) -> tuple[int, int]:
        seen, before = cell.released_to(thread, index, source.is_narrow) or (0, 0), cell.own_observations.get(thread)
        narrow, wide = map(self._ordering.clocks.join, seen, before or (0, 0))
        if narrow or wide:
            cell.own_observations[thread] = narrow, wide
        return narrow, wide

    @staticmethod
    def _number(cell: Cell, thread: int, source: Source) -> int:
        """Of this read among its thread's. Another round of a polling loop has the number of the last."""
        reads = cell.reads.get(thread, [])
        if not reads:
            return 0
        last = reads[-1].source
        is_second_round = source.instruction in last.uses.later_rounds(last.instruction)
        return len(reads) - (source.instruction in reads[-1].retried_by or is_second_round)

    def _keys(self, access: Strong) -> Iterator[CellKey]:
        region, size = access.region, access.before.dtype.itemsize
        batch = self._first_block if region.owner is Owner.BLOCK else 0
        return ((region.base, element * size, batch) for element in access.elements.tolist())

    def _cells(self, access: Strong) -> list[Cell]:
        cells = []
        for lane, (key, record) in enumerate(zip(self._keys(access), access.last_writes.tolist(), strict=True)):
            if (cell := self.cells.get(key)) is None:
                cell = self.cells[key] = Cell(access.region.name, [])
            if not cell.writes or (record > cell.writes[-1].record and not self._ordering.is_strong(record)):
                cell.writes.append(Write(record, None, access.before, lane, cell.last, len(cell.writes)))
            cells.append(cell)
        return cells

    def _known(self, cells: list[Cell], threads: Array, kind: int, is_write: bool = False) -> list[int]:
        """For each lane, the latest write that it happens after, or after a read of."""
        lanes_of: dict[int, list[int]] = {}
        for lane, cell in enumerate(cells):
            lanes_of.setdefault(id(cell), []).append(lane)
        known = np.zeros(len(cells), np.int64)
        for lanes in lanes_of.values():
            cell = cells[lanes[0]]
            if (cell.last or cell.reads) and cell.last < MOST_WRITES:
                records, indices, reads = cell.records()
                precedes = self._ordering.precede(records[:, None], threads[lanes], kind)
                precedes[: len(cell.writes)] |= np.array([write.source is None for write in cell.writes])[:, None]
                for at, write in enumerate(cell.writes):
                    if (
                        write.source
                        and write.source.observes
                        and write.source.uses.is_broadcast(write.source.instruction)
                    ):
                        precedes[at] |= threads[lanes] >> WARP_LEVEL == write.thread >> WARP_LEVEL
                known[lanes] = (precedes * indices[:, None]).max(axis=0)
                for read, is_before in zip(
                    reads if is_write else (), np.asarray(precedes[len(cell.writes) :].all(axis=1)), strict=False
                ):
                    read.limit = min(read.limit, len(cell.writes)) if is_before else read.limit
        return [int(each) for each in known]


def _name(source: Source) -> str:
    return source.instruction.name
