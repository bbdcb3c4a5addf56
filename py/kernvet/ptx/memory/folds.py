"""Buffers of many gigabytes, of which a kernel touches a little."""

from weakref import WeakKeyDictionary

import numpy as np

from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import Array
from kernvet.spec.folding import CELLS_PER_RUN, RUNS
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain
from kernvet.values.terms import Terms

_laps_of_proof: WeakKeyDictionary[Domain, Array] = WeakKeyDictionary()


class Fold:
    """Maps a buffer's elements onto the pattern that stands for it, and notes which lap each run of it is on.

    Inputs that repeat are as good as any for a real run. But two cells may not share storage if they can be
    written, and in a proof they may not share a symbol, even if one is the kernel's and one the reference's.
    """

    def __init__(self, pattern: Buffer, domain: Domain) -> None:
        self._name = pattern.name
        self._run_bytes = CELLS_PER_RUN * pattern.dtype.itemsize
        self.period = RUNS * self._run_bytes
        self._laps = np.full(RUNS, -1)
        self._is_exclusive = isinstance(domain, Terms) or pattern.role != "in"
        if isinstance(domain, Terms):
            self._laps = _laps_of_proof.setdefault(domain, self._laps)

    def apply(self, elements: Array, size: int) -> None:
        """In place, for elements of `size` bytes as [element, lane]. A lane that faults keeps its code."""
        fine = elements[0] >= 0
        laps, offsets = np.divmod(elements[:, fine] * size, self.period)
        runs = offsets // self._run_bytes
        before = self._laps[runs]
        self._laps[runs] = laps
        if self._is_exclusive and ((before >= 0) & (before != laps) | (self._laps[runs] != laps)).any():
            message = f"`{self._name}` is too large to hold, and too much of it is used"
            raise Undecided(message, remedy="Use smaller sizes, or declare with `strides` just the cells in use.")
        elements[:, fine] = offsets // size

    def undo(self, offset: int) -> int:
        return offset + self.period * max(0, int(self._laps[offset // self._run_bytes]))
