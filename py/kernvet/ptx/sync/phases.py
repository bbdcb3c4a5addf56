"""An `mbarrier` object of one block: its counts, and what each of its phases orders."""

import numpy as np

from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.clocks import MBARRIERS
from kernvet.ptx.sync.order import OF_WARP, TIME_SHIFT
from kernvet.ptx.sync.ordering import Ordering
from kernvet.spec.dtypes import Array


class PhasedBarrier:
    """A run shows one schedule. It stands for all only if no thread could have met the barrier in another phase.

    Each method that can tell returns whether that is still so.
    """

    def __init__(self, ordering: Ordering, block: int, number: int, expected: int) -> None:
        self._ordering = ordering
        # Its place in a clock.
        self.key = block << BLOCK_SHIFT | number
        self.phase = 0
        self.expected = self.pending = expected
        self.bytes_due = 0
        # What has been released so far, and by the end of the last phase.
        self._released = self.completed = 0
        # All that the arriving threads knew, which a relaxed arrival does not release.
        self._arrivers_knew = 0
        # Records of this phase's arrivals, and of the waits that have seen the last phase end.
        self._arrivals: list[Array] = []
        self._waits: list[Array] = []
        # For the last phase and the one before: its arrivals, and the waits that saw it end.
        self._ended: list[tuple[Array, list[Array]]] = []
        self._has_copies = False
        self._postponers: list[Array] = []

    def have_seen(self, threads: Array, phases_ago: int) -> bool:
        """Whether these threads come after the end of that phase, in any schedule."""
        if len(self._ended) < phases_ago:
            return True
        arrivals, waits = self._ended[-phases_ago]
        precede, threads = self._ordering.precede, threads[:, None]
        has_seen = (
            precede(np.concatenate(waits), threads, OF_WARP).any(axis=1) if waits else np.zeros(len(threads), bool)
        )
        return bool(has_seen.all() or (len(arrivals) and precede(arrivals, threads[~has_seen], OF_WARP).all()))

    def take_part(self, threads: Array, released: int, knew: int) -> bool:
        """For an arrival, or a change to the count of bytes, for which `knew` is 0."""
        is_sure, join = self.have_seen(threads, 1), self._ordering.clocks.join
        self._released, self._arrivers_knew = join(self._released, released), join(self._arrivers_knew, knew)
        self._arrivals.append(self._ordering.table.now << TIME_SHIFT | threads)
        return is_sure

    def expect_arrival_after(self, threads: Array, is_needed: bool) -> None:
        """They have put off the end of the phase, which holds only if some arrival that it needs comes after."""
        self._postponers += [self._ordering.table.now << TIME_SHIFT | threads] * is_needed

    def expect_copies(self) -> None:
        self._has_copies = True

    def advance_if_complete(self, level: int) -> bool:
        """Threads that differ in the lowest `level` bits keep in step."""
        if self.pending or self.bytes_due:
            return True
        ordering, waits = self._ordering, np.concatenate([*self._waits, *self._postponers, np.zeros(0, np.int64)])
        # A thread that looked any later would take this phase for the one that it waits for.
        is_sure = bool(ordering.are_known_to(waits, self._arrivers_knew, level).all())
        start, key = np.array([self._released]), np.array([self.key])
        self.completed = int(ordering.clocks.advanced(start, key, 0, ordering.synchronize(), MBARRIERS)[0])
        self.phase, self.pending, self._released = self.phase + 1, self.expected, self.completed
        arrivals = np.concatenate(self._arrivals)
        self._arrivals, self._waits, self._postponers = [], [], []
        self._ended = [*self._ended[-1:], (arrivals[:0] if self._has_copies else arrivals, self._waits)]
        self._has_copies = False
        return is_sure

    def see_end(self, threads: Array, by_parity: bool) -> bool:
        """For threads whose wait for the last phase is over. By parity, it may be over two phases early."""
        is_sure = not by_parity or self.have_seen(threads, 2)
        self._waits.append(self._ordering.synchronize() << TIME_SHIFT | threads)
        return is_sure
