"""Arrays of many gigabytes, of which little is touched."""

import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

from kernvet.spec.dtypes import Array
from kernvet.support.errors import Undecided

HUGE_BYTES = 1 << 28
# Below this, clearing memory that the allocator already has is cheaper than asking for new pages.
_WORTH_MAPPING = 1 << 18
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)


def zeros(shape: tuple[int, ...], dtype: DTypeLike, is_seldom_used: bool = False) -> Array:
    """Costs only the pages that are touched, even if it is larger than the machine's memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < (_WORTH_MAPPING if is_seldom_used else HUGE_BYTES):
        return np.zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except (OSError, OverflowError):
        raise Undecided(f"there is no room to map {size:,} bytes", remedy="Use smaller sizes.") from None
    return np.frombuffer(pages, dtype).reshape(shape)
