"""One buffer or variable: its contents and its shadow."""

from enum import Enum

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.contents import Contents
from kernvet.ptx.memory.folds import Fold
from kernvet.ptx.memory.repeats import RepeatedWrites
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import Array
from kernvet.values import sparse
from kernvet.values.domain import Domain

_ALL_VALID = np.zeros(0, np.uint8)


class Owner(Enum):
    """Who has a copy of their own."""

    LAUNCH = "launch"
    BLOCK = "block"
    THREAD = "thread"


class Region:
    """All its arrays start as zeros, which cost nothing until their pages are touched."""

    def __init__(
        self, domain: Domain, name: str, space: str, size: int, owner: Owner, copies: int = 1, data: Array | None = None
    ) -> None:
        self._judges_order = domain.judges_order
        self.name = name
        self.space = space
        self.size = size
        self.owner = owner
        self.stride = -(-size // 16) * 16
        self.base = 0
        self._bytes = copies * self.stride
        self.contents = Contents(domain, sparse.zeros((self._bytes,), np.uint8) if data is None else data)
        self.is_initialized = False
        self.is_read_only = False
        self.buffer: Buffer | None = None
        # For a view: which elements are its cells and not gaps.
        self.valid = _ALL_VALID
        self.fold: Fold | None = None
        self.granule = 0
        self.writes = np.zeros(0, np.int64)
        self.readers = self.writers = np.zeros((0, shadow.ROSTER), np.int64)
        self.was_read = False
        self.repeated_writes = RepeatedWrites()
        # Operations that have been applied atomically.
        self.atomic_operations: set[str] = set()
        # By byte offset, the block that made an atomic of block scope there.
        self.scope_owners: dict[int, int] = {}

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

    def granules_in(self, size: int) -> int:
        """Granules start as large as the first access, and shrink when a smaller one comes."""
        if not self.granule:
            # Shrinking would copy the tables, and so touch all their pages.
            self.granule = min(size, self.item_size) if self._bytes >= sparse.HUGE_BYTES else size
            self.writes = sparse.zeros((self._bytes // self.granule,), np.int64)
            if self.owner != Owner.THREAD and self._judges_order:
                count, is_global = len(self.writes), self.owner is Owner.LAUNCH
                self.readers = sparse.zeros((count, shadow.ROSTER), np.int64, is_seldom_used=is_global)
                self.writers = sparse.zeros((count, shadow.WEAKER_STORE + 1), np.int64, is_seldom_used=True)
        elif size < self.granule:
            tables = (self.writes, self.readers, self.writers)
            self.writes, self.readers, self.writers = (np.repeat(table, self.granule // size, 0) for table in tables)
            self.granule = size
        return size // self.granule

    def last_writes(self, index: Array, size: int) -> Array:
        """[..., granule of the element]"""
        parts = self.granules_in(size)
        return np.asarray(self.writes[index[..., None] * parts + np.arange(parts)])

    def describe_element(self, element: int, size: int) -> tuple[str, tuple[int, ...]]:
        offset = element * size % self.stride
        return self.describe(self.fold.undo(offset) if self.fold else offset, size)

    def describe(self, offset: int, size: int) -> tuple[str, tuple[int, ...]]:
        """The name and index of the cell at a byte offset into one copy."""
        buffer = self.buffer
        if buffer is None:
            return f"{self.title}[{offset // size}]", (offset // size,)
        flat = offset // buffer.dtype.itemsize - buffer.offset
        index = [0] * len(buffer.shape)
        rest = flat
        for axis in sorted(range(len(index)), key=lambda axis: -abs(buffer.steps[axis])):
            if buffer.steps[axis] and (buffer.shape[axis] > 1 or axis == 0):
                index[axis], rest = divmod(rest, buffer.steps[axis])
        if rest or flat < 0 or not index:
            index = [flat]
        return f"{self.name}[{', '.join(map(str, index))}]", tuple(index)
