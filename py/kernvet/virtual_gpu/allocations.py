"""One allocation, with all that is known of its bytes, and strided views of it."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernvet.spec.dtypes import PRED, U8, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu.callers import Caller


class Space(Enum):
    DEVICE = auto()
    # The host writes to these unseen, so they count as written from the start.
    MANAGED = auto()
    PINNED = auto()


class Origin(NamedTuple):
    """Where undefined bytes come from: an allocation, and the launch that left them unwritten or read them."""

    label: str
    allocated: Caller
    kind: Kind | None = None
    kernel: str = ""
    buffer: str = ""
    site: Site | None = None
    launched: Caller = tuple
    save: Callable[[Path, Finding], None] | None = None


@dataclass
class Validity:
    """Of an allocation that has undefined bytes."""

    origin: Origin
    missing: int
    # By byte. None while no byte is defined.
    defined: Array | None = None
    # For values that were computed from unwritten memory: what they are in each other world. See `worlds`.
    worlds: list[Array] | None = None


class Footprint(NamedTuple):
    """Bytes of an allocation. `mask` tells which of those from `low` to `high`, where it is not all."""

    low: int
    high: int
    mask: Callable[[], Array] | None = None


class Access(NamedTuple):
    """Work on a stream that has touched an allocation."""

    stream: int
    tick: int
    is_write: bool
    footprint: Footprint
    name: str
    caller: Caller
    site: Site | None = None


@dataclass(eq=False)
class Allocation:
    address: int
    size: int
    # Empty once it is freed.
    data: Array
    # What made it, such as `cudaMalloc`.
    label: str
    space: Space
    slot: tuple[int, int]
    allocated: Caller
    # None where every byte is defined.
    validity: Validity | None = None
    freed: Caller | None = None
    accesses: list[Access] = field(default_factory=list)
    # Counts the changes to its bytes, or to which are defined.
    version: int = 0
    # How many were made before it.
    serial: int = -1

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size


def host_bytes(address: int, size: int) -> Array:
    return np.frombuffer(memoryview(_ANY_BYTES.from_address(address)), U8, size) if size else np.zeros(0, U8)


_ANY_BYTES = ctypes.c_uint8 * (1 << 46)


class View(NamedTuple):
    """Elements of `item` bytes, with strides in bytes. With no allocation it is the host's own memory."""

    allocation: Allocation | None
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item: int = 1
    # For work that picks elements by index: which of them it touches.
    only: Array | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item

    @property
    def extent(self) -> int:
        if 0 in self.shape:
            return 0
        return self.item + sum((length - 1) * step for length, step in zip(self.shape, self.strides, strict=True))

    @property
    def offset(self) -> int:
        return self.address - self.allocation.address if self.allocation else 0

    @property
    def is_dense(self) -> bool:
        """Whether it leaves no gap."""
        reach = self.item
        for step, length in sorted(zip(self.strides, self.shape, strict=True)):
            if step > reach and length > 1:
                return False
            reach += (length - 1) * step
        return True

    @property
    def footprint(self) -> Footprint:
        bare = self._replace(allocation=None)
        return Footprint(
            self.offset, self.offset + self.extent, None if self.only is None and self.is_dense else bare._mask
        )

    def cells(self, data: Array) -> Array:
        """Its elements in an array that is laid out like the allocation. The last axis has the bytes of each."""
        return np.ndarray(
            (*self.shape, self.item), data.dtype, data, self.offset if self.size else 0, (*self.strides, 1)
        )

    def _mask(self) -> Array:
        self.cells(mask := np.zeros(self.extent, PRED))[... if self.only is None else self.only] = True
        return mask
