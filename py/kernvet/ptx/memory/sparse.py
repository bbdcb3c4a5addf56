"""Buffers of many gigabytes, of which a kernel touches a little."""

import math
import mmap
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import Array
from kernvet.spec.errors import Undecided
from kernvet.spec.folding import CELLS_PER_RUN, RUNS
from kernvet.values.domain import Domain
from kernvet.values.terms import Terms

HUGE_BYTES = 1 << 28
# Below this, clearing memory that the allocator already has is cheaper than asking for new pages.
_WORTH_MAPPING = 1 << 18
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_laps_of_proof: WeakKeyDictionary[Domain, Array] = WeakKeyDictionary()


def zeros(shape: tuple[int, ...], dtype: DTypeLike, is_seldom_used: bool = False) -> Array:
    """Costs only the pages that are touched, even if it is larger than the machine's memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < (_WORTH_MAPPING if is_seldom_used else HUGE_BYTES):
        return np.zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except (OSError, OverflowError):
        raise Undecided(f"there is no room to map {size:,} bytes", remedy="Use smaller sizes.") from None
    return np.frombuffer(pages, dtype).reshape(shape)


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
