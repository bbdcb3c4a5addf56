"""Frees what finished cases left in reference cycles.

Python's collector counts objects, not bytes, so it lets the few huge arrays of several cases pile up.
"""

import ctypes
import gc
import resource
from contextlib import suppress
from pathlib import Path

# A full collection takes longer than a small case does, so it waits until there is this much to gain.
_WORTH_COLLECTING = 256 << 20
_C_LIBRARY = ctypes.CDLL(None)
_size_when_clean = 0


class _HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("before", ctypes.c_size_t * 8), ("free_bytes", ctypes.c_size_t), ("after", ctypes.c_size_t))


def collect_if_grown() -> None:
    global _size_when_clean
    with suppress(OSError):
        size = _data_size()
        if size - _size_when_clean > _WORTH_COLLECTING:
            gc.collect()
            _size_when_clean = _data_size()
        else:
            _size_when_clean = min(size, _size_when_clean)


def _data_size() -> int:
    """Pages that were never touched count too, as they do for `ulimit -d`.

    Holes in the heap do not. Garbage would fill them unseen, and so each collection would come later than the last.
    """
    return int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() - _free_in_heap()


def _free_in_heap() -> int:
    if (heap_info := getattr(_C_LIBRARY, "mallinfo2", None)) is None:
        return 0
    heap_info.restype = _HeapInfo
    return int(heap_info().free_bytes)
