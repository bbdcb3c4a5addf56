"""Where regions lie. They are so far apart that a stray address never lands in a neighbour."""

from bisect import bisect_right

import numpy as np

from kernvet.ptx.memory.region import Region
from kernvet.spec.dtypes import Array
from kernvet.support.errors import Unsupported

# Shared, local and constant addresses may be held in 32 bits. A generic address is the same number as the specific one.
_NEAR_SLOT = 1 << 20
_END_OF_SHARED, _END_OF_NEAR = 1 << 30, 1 << 31
# Matrix descriptors hold just 18 bits of an address, so kernels that use them get shared memory packed.
_PACKED_GAP = 2048
_SLOT = 1 << 42


class AddressSpace:
    """Each region owns a slot with its base in the middle, so an index that is negative or wrapped still names it."""

    def __init__(self, packs_shared: bool) -> None:
        self._packs_shared = packs_shared
        self._starts = [0, _END_OF_NEAR]
        self._regions: list[Region | None] = [None, None]
        self._near_slots = list(range(_END_OF_NEAR - _NEAR_SLOT, _END_OF_SHARED - 1, -_NEAR_SLOT))
        self._next_shared = 0 if packs_shared else _NEAR_SLOT
        self._next = _SLOT

    def place(self, region: Region) -> Region:
        if region.space in ("local", "const") and region.size <= _NEAR_SLOT // 2 and self._near_slots:
            start = self._near_slots.pop()
            region.base = start + _NEAR_SLOT // 2
        elif region.space != "shared":
            start, region.base = self._next, self._next + _SLOT // 2
            self._next += _SLOT
        elif self._packs_shared:
            start, region.base = self._next_shared + 1, self._next_shared + _PACKED_GAP // 2
            self._next_shared += -(-region.size // 1024) * 1024 + _PACKED_GAP
        else:
            start, region.base = self._next_shared, self._next_shared + _NEAR_SLOT // 2
            self._next_shared += _NEAR_SLOT
        if self._next >= 1 << 63 or self._next_shared > _END_OF_SHARED:
            raise Unsupported("the kernel has more variables and calls than kernvet can give addresses to")
        position = bisect_right(self._starts, start)
        self._starts.insert(position, start)
        self._regions.insert(position, region)
        return region

    def replace(self, old: Region, new: Region | None) -> None:
        position = bisect_right(self._starts, old.base) - 1
        self._regions[position] = new
        if new is not None:
            new.base = old.base
        elif old.base < _END_OF_NEAR:
            self._near_slots.append(self._starts.pop(position))
            self._regions.pop(position)
        elif position == len(self._starts) - 1:
            self._next = self._starts.pop()
            self._regions.pop()

    def find(self, address: int) -> Region | None:
        return self._regions[bisect_right(self._starts, address) - 1] if address > 0 else None

    def group(self, addresses: Array) -> list[tuple[Region | None, Array]]:
        """The regions that the addresses belong to, each with the positions of its own."""
        slots = np.maximum(np.searchsorted(self._starts, addresses, side="right") - 1, 0)
        return [(self._regions[slot], np.flatnonzero(slots == slot)) for slot in np.unique(slots)]
