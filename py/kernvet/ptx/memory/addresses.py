"""Where regions lie. They are so far apart that a stray address never lands in a neighbour."""

from array import array
from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from kernvet.ptx.memory.region import Region
from kernvet.spec.dtypes import Array
from kernvet.support.errors import Unsupported
from kernvet.values.compiled import helper
from kernvet.values.pointers import Longs, Struct, struct, viewer

HEAP_BLOCK = "heap block"
# Shared, local and constant addresses may be held in 32 bits. A generic address is the same number as the specific one.
_NEAR_SLOT = 1 << 20
# Triton holds the address of a parameter that is a tensor map in 32 bits, too.
_TENSOR_MAP_BYTES = 128
_END_OF_SHARED, _END_OF_NEAR = 1 << 30, 1 << 31
# Matrix descriptors hold just 18 bits of an address, so kernels that use them get shared memory packed.
_PACKED_GAP = 2048
_SLOT = 1 << 42
# All that lies above the near slots and below this is left to memory that has an address already.
_END_OF_HOST = 1 << 47


@struct
class AddressTable(Struct):
    """In ascending order: where each slot starts, and the address of its region's table or 0."""

    count: int
    starts: Longs
    regions: Longs


as_addresses = viewer(AddressTable)


@helper
def region_at(table: AddressTable, address: int) -> int:
    low, high = 0, table.count
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table.starts[middle] <= address else (low, middle)
    return int(table.regions[low])


class AddressSpace:
    """Each region owns a slot with its base in the middle, so an index that is negative or wrapped still names it."""

    def __init__(self, packs_shared: bool, special_bases: frozenset[int]) -> None:
        self._special_bases = special_bases
        self._packs_shared = packs_shared
        self._starts = array("q", (0, _END_OF_NEAR))
        self._tables = array("q", (0, 0))
        self._regions: list[Region | None] = [None, None]
        self._near_slots = list(range(_END_OF_NEAR - _NEAR_SLOT, _END_OF_SHARED - 1, -_NEAR_SLOT))
        self._next_shared = 0 if packs_shared else _NEAR_SLOT
        self._next = _END_OF_HOST
        # Places the region for an address that lies in none, if there is one.
        self.on_miss: Callable[[int], Region | None] | None = None
        self.table = AddressTable()
        self._publish()

    def place(self, region: Region) -> Region:
        is_near = region.space in ("local", "const") or (region.space == "param" and region.size == _TENSOR_MAP_BYTES)
        if is_near and region.size <= _NEAR_SLOT // 2 and self._near_slots:
            start = self._near_slots.pop()
            region.table.base = start + _NEAR_SLOT // 2
        elif region.space != "shared":
            start, region.table.base = self._next, self._next + _SLOT // 2
            self._next += _SLOT
        elif self._packs_shared:
            start, region.table.base = self._next_shared + 1, self._next_shared + _PACKED_GAP // 2
            self._next_shared += -(-region.size // 1024) * 1024 + _PACKED_GAP
        else:
            start, region.table.base = self._next_shared, self._next_shared + _NEAR_SLOT // 2
            self._next_shared += _NEAR_SLOT
        if self._next >= 1 << 63 or self._next_shared > _END_OF_SHARED:
            raise Unsupported("the kernel has more variables and calls than kernvet can give addresses to")
        self._insert(start, region)
        return region

    def place_at(self, region: Region, base: int, slot: tuple[int, int]) -> None:
        region.table.base = base
        if self._starts[bisect_right(self._starts, slot[1]) - 1] != slot[1]:
            self._insert(slot[1], None)
        self._insert(slot[0], region)

    def _insert(self, start: int, region: Region | None) -> None:
        if region is not None and region.base in self._special_bases:
            region.table.is_special = True
        position = bisect_right(self._starts, start)
        self._starts.insert(position, start)
        self._regions.insert(position, region)
        self._tables.insert(position, region.table.address if region else 0)
        self._publish()

    @property
    def has_heap_blocks(self) -> bool:
        return any(region and region.name == HEAP_BLOCK for region in self._regions)

    def remove(self, region: Region) -> None:
        position = bisect_right(self._starts, region.base) - 1
        self._regions[position], self._tables[position] = None, 0
        if region.base < _END_OF_NEAR:
            self._near_slots.append(self._starts[position])
        elif position == len(self._starts) - 1:
            self._next = self._starts[position]
        else:
            return
        del self._starts[position], self._regions[position], self._tables[position]
        self._publish()

    def _publish(self) -> None:
        table = self.table
        (table.starts, table.count), table.regions = self._starts.buffer_info(), self._tables.buffer_info()[0]

    def find(self, address: int) -> Region | None:
        region = self._regions[bisect_right(self._starts, address) - 1] if address > 0 else None
        return region or (self.on_miss(address) if self.on_miss else None)

    def group(self, addresses: Array) -> list[tuple[Region | None, Array]]:
        """The regions that the addresses belong to, each with the positions of its own."""
        for address in np.unique(addresses).tolist() if self.on_miss else ():
            self.find(address)
        slots = np.maximum(np.searchsorted(self._starts, addresses, side="right") - 1, 0)
        return [(self._regions[slot], np.flatnonzero(slots == slot)) for slot in np.unique(slots)]
