"""Asynchronous reads and writes.

The data moves at once, but its records stay `IN_FLIGHT`, ordered before nothing, until a wait makes them plain.
"""

from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.memory.access import Access, Target
from kernvet.ptx.memory.shadow import IN_FLIGHT, MORE_WRITERS, PLAIN, ROSTER, STRENGTH_SHIFT, THREAD_MASK, TIME_SHIFT
from kernvet.ptx.simt.grid import Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined

if TYPE_CHECKING:
    from kernvet.ptx.simt.machine import Machine

_COMPLETION = "(i8[:, ::1], i8[::1], i8, i8[::1], i8, i8, i8[::1], i8[:, ::1])"


@inlined
def _replace(roster: Array, granule: int, old: int, new: int) -> bool:
    found = False
    for slot in range(ROSTER):
        if roster[granule, slot] == old:
            roster[granule, slot], found = new, True
    return found


@inlined
def _yields_to(held: int, record: int) -> bool:
    return held >> STRENGTH_SHIFT & 3 != IN_FLIGHT and held >> TIME_SHIFT <= record >> TIME_SHIFT


@compiled(_COMPLETION, allocates=False)
def _complete_writes(
    elements: Array, entries: Array, parts: int, threads: Array, issued: int, stamp: int, writes: Array, writers: Array
) -> None:
    for entry in entries:
        old, new = issued | threads[entry], stamp | threads[entry]
        for granule in range(elements[0, entry] * parts, (elements[-1, entry] + 1) * parts):
            last = writes[granule]
            if last & ~MORE_WRITERS == old:
                writes[granule] = new | last & MORE_WRITERS
            if last & MORE_WRITERS:
                _replace(writers, granule, old, new)


@compiled(_COMPLETION, allocates=False)
def _complete_reads(
    elements: Array, entries: Array, parts: int, threads: Array, issued: int, stamp: int, writes: Array, readers: Array
) -> bool:
    """Returns whether anything was written since the issue. A reader that the roster has lost joins it again."""
    overwritten = False
    for entry in entries:
        for granule in range(elements[0, entry] * parts, (elements[-1, entry] + 1) * parts):
            overwritten |= writes[granule] >> TIME_SHIFT > issued >> TIME_SHIFT
            _replace(readers, granule, issued | threads[entry], stamp | threads[entry])
    for entry in entries:
        record = stamp | threads[entry]
        for granule in range(elements[0, entry] * parts, (elements[-1, entry] + 1) * parts):
            latest = readers[granule, 0]
            distance = (latest ^ record) & THREAD_MASK if latest else 0
            slot = 1 + (distance >= 32) + (distance >= 1024) if distance else 0
            if _yields_to(latest, record) and _yields_to(readers[granule, slot], record):
                readers[granule, slot], readers[granule, 0] = latest, record
    return overwritten


class Transfer:
    """One instruction's access to one region. Its arrays have an entry for each address, by ascending lane."""

    def __init__(self, target: Target, access: Access, stamp: int, is_write: bool) -> None:
        self._region = target.region
        self._elements = target.elements
        self._threads = target.lanes.threads
        self._access = access
        self._stamp = stamp
        self.is_write = is_write
        self.lanes = target.lanes.index
        self.is_pending = np.ones(len(self.lanes), bool)

    def complete(self, machine: "Machine", entries: Array, backdate: bool = False) -> None:
        """As plain accesses made now or, with `backdate`, when they were issued."""
        entries = entries[self.is_pending[entries]]
        if not len(entries):
            return
        self.is_pending[entries] = False
        region, ordering, instruction = self._region, machine.ordering, self._access.instruction
        issued = self._stamp >> TIME_SHIFT
        stamp = issued << TIME_SHIFT if backdate else ordering.tick(instruction, PLAIN)
        if not self.is_write:
            ordering.issue_times[stamp >> TIME_SHIFT] = issued
        records = (self._elements, entries, region.granules_in(self._access.size), self._threads, self._stamp, stamp)
        if self.is_write:
            _complete_writes(*records, region.writes, region.writers)
        elif _complete_reads(*records, region.writes, region.readers):
            machine.doubt("memory is written while an asynchronous operation may be reading it", instruction)


def asynchronous(machine: "Machine") -> int:
    """The strength for an asynchronous access."""
    return IN_FLIGHT if machine.finds_races else PLAIN


def take_issued(machine: "Machine") -> list[Transfer]:
    """The asynchronous accesses made since the last call."""
    transfers = [Transfer(*issued) for issued in machine.races.issued]
    machine.races.issued.clear()
    return transfers


class Groups:
    """Each thread's queue of one kind of operation, which it commits in groups and waits for, oldest first."""

    def __init__(self, batch: Batch) -> None:
        self._committed = np.zeros(len(batch.lanes), np.int64)
        self._queue: list[tuple[Transfer, Array]] = []

    def add(self, transfers: list[Transfer]) -> None:
        self._queue += [(transfer, self._committed[transfer.lanes]) for transfer in transfers]

    def commit(self, lanes: Lanes) -> None:
        self._committed[lanes.index] += 1

    def wait(self, lanes: Lanes, groups_left: int, reads_only: bool = False) -> None:
        first_left = np.zeros_like(self._committed)
        first_left[lanes.index] = self._committed[lanes.index] - groups_left
        for transfer, groups in self._queue:
            if not (reads_only and transfer.is_write):
                transfer.complete(lanes.machine, np.flatnonzero(groups < first_left[transfer.lanes]))
        self._forget_completed()

    def pending(self, lanes: Lanes) -> list[tuple[Transfer, Array]]:
        """What these lanes have in flight, committed or not, as entries of transfers."""
        self._forget_completed()
        is_asked = np.zeros(len(self._committed), bool)
        is_asked[lanes.index] = True
        return [(transfer, np.flatnonzero(is_asked[transfer.lanes])) for transfer, _ in self._queue]

    def _forget_completed(self) -> None:
        self._queue = [(transfer, groups) for transfer, groups in self._queue if transfer.is_pending.any()]
