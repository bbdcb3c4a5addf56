"""One buffer or variable: its contents and its shadow."""

from collections.abc import Iterator
from enum import IntEnum
from functools import reduce

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.contents import Contents
from kernvet.ptx.memory.folds import Fold
from kernvet.ptx.memory.guarded import GuardedStores
from kernvet.ptx.memory.shadow import NEXT_SHIFT, RegionTable
from kernvet.ptx.memory.undo import UndoLog
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import Array
from kernvet.values import sparse
from kernvet.values.domain import Domain

# An access that names one of these spaces may not reach another.
SPACE_CODES = {"global": 1, "shared": 2, "local": 3}
LARGEST_GRANULE = 16
_SETS = ("writes", "reads", "earlier_reads", "strong_writes", "strong_reads")
_LOG_WORDS = 1 << 18


class Owner(IntEnum):
    """Who has a copy of their own."""

    LAUNCH = shadow.OF_LAUNCH
    BLOCK = shadow.OF_BLOCK
    THREAD = shadow.OF_THREAD


class WasWritten(Exception):
    """With the address of a region that was presumed to be read-only. The launch has to start again."""


class Region:
    """All its arrays start as zeros, which cost nothing until their pages are touched."""

    is_presumed_read_only = False
    # Where there is no buffer, the unit in which findings count. At 0 it is the access's own.
    element_bytes = 0
    # The length of a row, if findings are to count in rows.
    columns = 0
    undo: UndoLog | None = None

    def __init__(
        self, domain: Domain, name: str, space: str, size: int, owner: Owner, copies: int = 1, data: Array | None = None
    ) -> None:
        self.name = name
        self.space = space
        self.owner = owner
        self.stride = -(-size // LARGEST_GRANULE) * LARGEST_GRANULE
        self._bytes = copies * self.stride
        self.table = RegionTable(size=size, stride=self.stride, owner=owner, space=SPACE_CODES.get(space, 0), shift=-1)
        self.table.first_read = size
        self.table.finds_races = domain.judges_order and owner is not Owner.THREAD
        data = sparse.zeros((self._bytes,), np.uint8) if data is None else data
        self.contents = Contents(domain, data, self.table)
        self.buffer: Buffer | None = None
        # For a view: which elements are its cells and not gaps.
        self.valid: Array | None = None
        self.fold: Fold | None = None
        self.guarded = GuardedStores()
        self._first_granule = 0

    @property
    def base(self) -> int:
        return self.table.base

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def granule(self) -> int:
        return 1 << self.table.shift if self._first_granule else 0

    def restrict(self, valid: Array) -> None:
        self.valid = self.table.point("valid", valid)
        self.table.item_shift = self.item_size.bit_length() - 1

    def write_in_place(self, is_blank: bool) -> UndoLog:
        self.undo = UndoLog(self.table.array("data"), is_blank)
        self.table.undo = self.undo.table.address
        return self.undo

    def renew(self) -> None:
        """For the next batch of blocks."""
        self.contents.clear()
        self.guarded = GuardedStores()
        if self._first_granule:
            self._make_shadow(self._first_granule)

    @property
    def item_size(self) -> int:
        return self.buffer.dtype.itemsize if self.buffer else 1

    @property
    def number(self) -> int:
        """Differs between buffers."""
        return self.base >> 32

    @property
    def title(self) -> str:
        return self.name if self.space == "global" else f"{self.space} {self.name}"

    def prepare(self, order: int, granule: int, length: int, is_strong: bool = False) -> None:
        """Readies the shadow for accesses of `length` bytes in all. Granules shrink when a smaller access comes."""
        table = self.table
        if not self._first_granule:
            # Shrinking would copy the sets, and so touch all their pages.
            self._first_granule = (
                min(granule, self.item_size) if self._bytes >= sparse.HUGE_BYTES and not self.undo else granule
            )
            table.point("nodes", np.zeros(2, np.int64))
            self._make_shadow(self._first_granule)
        if granule < self.granule:
            shadow.empty_log_at(order, table.address)
            self._split_granules(self.granule // granule)
        if table.finds_races:
            if is_strong and not table.has_strong:
                table.has_strong = True
                self._make_sets(_SETS[3:])
            needed = table.node_count + 4 * ((length >> table.shift) + table.logged_granules)
            if needed > table.node_room:
                nodes = table.array("nodes")[: 2 * table.node_count]
                table.node_room = 8 * needed
                table.point("nodes", sparse.zeros((16 * needed,), np.int64, is_seldom_used=True))[: len(nodes)] = nodes

    def _make_shadow(self, granule: int) -> None:
        table = self.table
        table.shift, table.unwritten, table.node_count = granule.bit_length() - 1, self._bytes // granule, 1
        table.has_strong = table.has_reads = table.last_write = table.has_proxy_writes = table.free_node = 0
        table.log_length = table.logged_granules = 0
        self._make_sets(_SETS[: 1 + 2 * table.finds_races])
        if self.owner is Owner.BLOCK and table.finds_races and not table.log_room:
            table.log_room = len(table.point("log", np.empty(_LOG_WORDS, np.int64)))

    def _make_sets(self, names: tuple[str, ...]) -> None:
        for name in names:
            is_seldom_used = name != "writes" and self.owner is Owner.LAUNCH
            self.table.point(name, sparse.zeros((self._bytes // self.granule,), np.int64, is_seldom_used))

    def _split_granules(self, parts: int) -> None:
        """Each part gets its own copy of the lists."""
        table = self.table
        shifts = np.arange(parts) * table.node_count
        for name in _SETS[: 5 if table.has_strong else 1 + 2 * table.finds_races]:
            used = self._used_granules(name.endswith("writes"))
            sets = table.array(name)[used, None]
            split = table.point(name, sparse.zeros((parts * len(table.array(name)),), np.int64, is_seldom_used=True))
            split.reshape(-1, parts)[used] = sets - (sets < 0) * shifts if table.node_count > 1 else sets
        nodes = np.tile(table.array("nodes")[: 2 * table.node_count].reshape(-1, 2), (parts, 1, 1))
        nodes[..., 1] += (nodes[..., 1] >> NEXT_SHIFT != 0) * shifts[:, None] << NEXT_SHIFT
        table.node_count = table.node_room = len(table.point("nodes", nodes.ravel())) // 2
        table.shift, table.unwritten = table.shift - (parts.bit_length() - 1), table.unwritten * parts

    def is_written_up_to(self, end: int) -> bool:
        """Whether a weak store has surely reached every byte before this offset."""
        return bool(self._first_granule) and bool(self.table.array("writes")[: -(-end // self.granule)].all())

    def _used_granules(self, by_writes: bool) -> slice:
        table = self.table
        if self.undo is None:
            return slice(0, None)
        low, high = self.undo.span() if by_writes else (table.first_read, table.last_read)
        return slice(low >> table.shift, -(-high >> table.shift))

    def touched(self, by_writes: bool) -> tuple[int, Array]:
        """A granule, and for each from there whether the run has written it, or else read it."""
        used = self._used_granules(by_writes)
        return used.start, np.asarray(reduce(np.logical_or, (each[used] != 0 for each in self._sets(by_writes))))

    def record_at(self, offset: int, is_write: bool) -> int:
        """Of a write or a read of that byte, or 0."""
        sets = self._sets(is_write) if self._first_granule else ()
        held = next(filter(None, (each.item(offset >> self.table.shift) for each in sets)), 0)
        return int(held if held >= 0 else self.table.array("nodes").item(-2 * held))

    def _sets(self, of_writes: bool) -> list[Array]:
        names = ("writes", "strong_writes") if of_writes else ("reads", "earlier_reads", "strong_reads")
        return [self.table.array(name) for name in names[: len(names) - 1 + self.table.has_strong]]

    def last_writes(self, index: Array, size: int) -> Array:
        """For elements of `size` bytes, as [..., granule of the element]. It is 0 where there is none."""
        table = self.table
        if not self._first_granule:
            return np.zeros((*index.shape, 1), np.int64)
        granules = (index * size >> table.shift)[..., None] + np.arange(max(1, size >> table.shift))
        latest = np.zeros((), np.int64)
        for name in ("writes", "strong_writes")[: 1 + table.has_strong]:
            held = table.array(name)[granules]
            if table.node_count > 1:
                held = np.where(held < 0, table.array("nodes")[np.maximum(-2 * held, 0)], held)
            latest = np.maximum(latest, held)
        return latest

    def weak_writes(self, offsets: Array, size: int) -> Iterator[tuple[Array, Array]]:
        """All the records that the shadow has for these elements, latest first: which elements have one, and those."""
        table = self.table
        for part in range(max(1, size >> table.shift)):
            which, held = np.arange(len(offsets)), table.array("writes")[(offsets >> table.shift) + part]
            while len(which := which[held != 0]):
                held = held[held != 0]
                records, rests = table.array("nodes").reshape(-1, 2)[np.maximum(-held, 0)].T
                yield which, np.where(held > 0, held, records)
                held = np.where(held > 0, 0, -(rests >> NEXT_SHIFT))

    def describe_element(self, element: int, size: int) -> tuple[str, tuple[int, ...]]:
        offset = element * size % self.stride
        return self.describe(self.fold.undo(offset) if self.fold else offset, size)

    def describe(self, offset: int, size: int) -> tuple[str, tuple[int, ...]]:
        """The name and index of the cell at a byte offset into one copy."""
        buffer = self.buffer
        if buffer is None:
            cell = offset // (self.element_bytes or size)
            place = divmod(cell, self.columns) if self.columns else (cell,)
            return f"{self.title}[{', '.join(map(str, place))}]", place
        flat = offset // buffer.dtype.itemsize - buffer.offset
        index = [0] * len(buffer.shape)
        rest = flat
        for axis in sorted(range(len(index)), key=lambda axis: -abs(buffer.steps[axis])):
            if buffer.steps[axis] and (buffer.shape[axis] > 1 or axis == 0):
                index[axis], rest = divmod(rest, buffer.steps[axis])
        if rest or flat < 0 or not index:
            index = [flat]
        return f"{self.name}[{', '.join(map(str, index))}]", tuple(index)
