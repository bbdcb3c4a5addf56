"""Addresses for allocations. They lie far apart and are reused as late as possible, so that stray accesses show."""

import ctypes
import mmap
import weakref
from typing import Generic, TypeVar

from kernvet.support.errors import Undecided

_SLOT_BITS = 27
_SLOTS = 1 << 17
_NO_ACCESS, _FIXED, _NO_RESERVE = 0, 0x10, 0x4000
_HUGE_PAGE = 2 << 20
_LIBC = ctypes.CDLL(None)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_LIBC.munmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t)
_LIBC.madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)

_Owner = TypeVar("_Owner")


def _map(address: int, size: int, access: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE | (_FIXED if address else 0)
    if (mapped := int(_LIBC.mmap(address, size, access, flags, -1, 0))) == -1:
        raise Undecided(f"there is no room to map {size:,} bytes", remedy="Lift `ulimit -v`, or use smaller sizes.")
    return mapped


class Arena(Generic[_Owner]):
    """A slot remembers its last owner until another takes it."""

    def __init__(self) -> None:
        address = _map(0, size := _SLOTS + 1 << _SLOT_BITS, _NO_ACCESS)
        weakref.finalize(self, _LIBC.munmap, address, size).atexit = False
        self._start = address + (1 << _SLOT_BITS) - 1 >> _SLOT_BITS
        self._owners: dict[int, _Owner] = {}
        self._in_use: set[int] = set()
        self._next = 0

    def reserve(self, size: int) -> tuple[int, tuple[int, int]]:
        """An address, and the range of addresses that is blamed on it."""
        count = (size + (1 << _SLOT_BITS - 2) >> _SLOT_BITS) + 2
        for _ in range(_SLOTS):
            first = self._start + (self._next if self._next + count <= _SLOTS else 0)
            self._next = first - self._start + 1
            if count <= _SLOTS and self._in_use.isdisjoint(range(first, first + count)):
                self._next += count - 1
                # An index that is off by a power of two must not land at the start of another allocation.
                stagger = first * 0x9E3779B1 % (1 << _SLOT_BITS - 2) & -mmap.PAGESIZE
                return (first + 1 << _SLOT_BITS) + stagger, (first << _SLOT_BITS, first + count << _SLOT_BITS)
        raise Undecided(f"there is no address left for {size:,} bytes", remedy="Use smaller sizes.")

    def claim(self, slot: tuple[int, int], owner: _Owner) -> None:
        for number in _numbers(slot):
            self._owners[number] = owner
            self._in_use.add(number)

    def release(self, slot: tuple[int, int]) -> None:
        self._in_use.difference_update(_numbers(slot))

    def owner_at(self, address: int) -> _Owner | None:
        return self._owners.get(address >> _SLOT_BITS)


def _numbers(slot: tuple[int, int]) -> range:
    return range(slot[0] >> _SLOT_BITS, slot[1] >> _SLOT_BITS)


def open_to_host(address: int, size: int) -> None:
    _map(address, size, mmap.PROT_READ | mmap.PROT_WRITE)
    if size >= 2 * _HUGE_PAGE:
        _LIBC.madvise(address, size, mmap.MADV_HUGEPAGE)


def close_to_host(slot: tuple[int, int]) -> None:
    """The whole slot, so that its page tables go too."""
    _map(slot[0], slot[1] - slot[0], _NO_ACCESS)
