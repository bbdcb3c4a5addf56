"""Where a native run's buffers lie: in one mapping, with guard zones between them."""

import mmap
from dataclasses import dataclass

import numpy as np

from kernvet.spec.case import Buffer, Case
from kernvet.spec.dtypes import Array, DType

GUARD_BYTES = 1 << 20


@dataclass(frozen=True)
class Region:
    """One allocation, in bytes from the start of the arena. `end` is a multiple of the page size."""

    buffer: Buffer
    start: int
    end: int


class Arena:
    def __init__(self, case: Case) -> None:
        self.regions: dict[str, Region] = {}
        position = GUARD_BYTES
        for buffer in case.buffers:
            if buffer.aliases is None:
                pages = -(-buffer.extent * buffer.dtype.itemsize // mmap.PAGESIZE)
                self.regions[buffer.name] = Region(buffer, position, position + pages * mmap.PAGESIZE)
                position = self.regions[buffer.name].end + GUARD_BYTES
        self.size = position

    def region_of(self, buffer: Buffer) -> Region:
        return self.regions[buffer.aliases or buffer.name]

    def first_cell(self, buffer: Buffer) -> int:
        return self.region_of(buffer).start + buffer.offset * buffer.dtype.itemsize

    def cells(self, buffer: Buffer, per_byte: Array) -> Array:
        """The entries for a buffer's cells, out of an array with one for each byte. The last axis is the byte."""
        width, entry = buffer.dtype.itemsize, per_byte.itemsize
        strides = (*(step * width * entry for step in buffer.steps), entry)
        return np.lib.stride_tricks.as_strided(per_byte[self.first_cell(buffer) :], (*buffer.shape, width), strides)

    def nearest(self, position: int) -> Buffer:
        def distance(region: Region) -> int:
            return max(region.start - position, position - region.end, 0)

        return min(self.regions.values(), key=distance).buffer


def to_bytes(array: Array, dtype: DType) -> Array:
    """With an added last axis for the bytes of each cell."""
    return np.array(array, dtype, order="C")[..., None].view(np.uint8)


def from_bytes(cells: Array, dtype: DType) -> Array:
    return np.ascontiguousarray(cells).view(dtype)[..., 0]
