"""Asynchronous reads and writes.

The data moves at once, but its records stay `IN_FLIGHT`, ordered before nothing, until a wait makes them plain.
"""

from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.grid import Batch
from kernvet.ptx.lanes import Lanes
from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.access import Access, Target
from kernvet.spec.dtypes import Array

if TYPE_CHECKING:
    from kernvet.ptx.machine import Machine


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
        issued = self._stamp >> shadow.TIME_SHIFT
        stamp = issued << shadow.TIME_SHIFT if backdate else ordering.tick(instruction, shadow.PLAIN)
        if not self.is_write:
            ordering.issue_times[stamp >> shadow.TIME_SHIFT] = issued
        parts = region.granules_in(self._access.size)
        roster = region.writers if self.is_write else region.readers
        if shadow.note_completion(
            self._elements, entries, parts, self._threads, self._stamp, stamp, self.is_write, region.writes, roster
        ):
            machine.doubt("memory is written while an asynchronous operation may be reading it", instruction)


def asynchronous(machine: "Machine") -> int:
    """The strength for an asynchronous access."""
    return shadow.IN_FLIGHT if machine.finds_races else shadow.PLAIN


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
