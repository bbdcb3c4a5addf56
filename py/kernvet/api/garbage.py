"""Frees what finished cases left in reference cycles.

Python's collector counts objects, not bytes, so it lets the few huge arrays of several cases pile up.
"""

import gc
import resource
from contextlib import suppress
from pathlib import Path

# A full collection takes longer than a small case does, so it waits until there is this much to gain.
_WORTH_COLLECTING = 256 << 20
_size_when_clean = 0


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
    """Pages that were never touched count too, as they do for `ulimit -d`."""
    return int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
