"""Lets a run write to memory in place and be taken back, at a cost that follows what it wrote and not what there is."""

import numpy as np

from kernvet.spec.dtypes import U8, Array
from kernvet.values import sparse
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Bytes, Longs, Struct, bytes_at, struct, viewer

PAGE_SHIFT = 12


@struct
class UndoTable(Struct):
    data: int
    size: int
    # By page, whether it has been written. `other` has what such a page held before, or after, the run.
    dirty: Bytes
    other: int
    is_blank: int


as_undo = viewer(UndoTable)


@helper
def _length(table: UndoTable, page: int) -> int:
    return min(1 << PAGE_SHIFT, table.size - (page << PAGE_SHIFT))


@helper
def before_writes(address: int, offsets: Longs, count: int, length: int) -> None:
    table = as_undo(address)
    for i in range(count):
        for page in range(offsets[i] >> PAGE_SHIFT, (offsets[i] + length - 1 >> PAGE_SHIFT) + 1):
            if not table.dirty[page]:
                table.dirty[page] = 1
                data, other = bytes_at(table.data + (page << PAGE_SHIFT)), bytes_at(table.other + (page << PAGE_SHIFT))
                for at in range(0 if table.is_blank else _length(table, page)):
                    other[at] = data[at]


@native
def _swap(address: int) -> int:
    table = as_undo(address)
    for page in range((table.size - 1 >> PAGE_SHIFT) + 1):
        data, other = bytes_at(table.data + (page << PAGE_SHIFT)), bytes_at(table.other + (page << PAGE_SHIFT))
        for at in range(_length(table, page) if table.dirty[page] else 0):
            data[at], other[at] = other[at], data[at]
    return 0


@native
def _next_change(address: int, start: int) -> int:
    table = as_undo(address)
    for page in range(start, (table.size - 1 >> PAGE_SHIFT) + 1):
        data, other = bytes_at(table.data + (page << PAGE_SHIFT)), bytes_at(table.other + (page << PAGE_SHIFT))
        differences = 0
        for at in range(_length(table, page) if table.dirty[page] else 0):
            differences |= data[at] ^ other[at]
        if differences:
            return page
    return -1


class UndoLog:
    """Memory that `is_blank` holds only zeros."""

    def __init__(self, data: Array, is_blank: bool) -> None:
        self.table = table = UndoTable(size=len(data), is_blank=is_blank)
        table.point("data", data)
        table.point("other", sparse.zeros(data.shape, U8))
        table.point("dirty", np.zeros((len(data) >> PAGE_SHIFT) + 1, U8))

    def swap(self) -> None:
        """Takes the run's writes back, or makes them again."""
        _swap(self.table.address)

    @property
    def has_changes(self) -> bool:
        return bool(_next_change(self.table.address, 0) >= 0)

    def changes(self) -> list[tuple[int, bytes]]:
        """Each page that the run has changed, with what it left there. It must not have been taken back."""
        source, page, pages = self.table.array("data"), -1, []
        while (page := _next_change(self.table.address, page + 1)) >= 0:
            pages.append((page, source[page << PAGE_SHIFT : page + 1 << PAGE_SHIFT].tobytes()))
        return pages

    def span(self) -> tuple[int, int]:
        """Bytes that hold all that was written."""
        dirty = self.table.array("dirty").tobytes()
        return max(0, dirty.find(1)) << PAGE_SHIFT, min(self.table.size, dirty.rfind(1) + 1 << PAGE_SHIFT)
