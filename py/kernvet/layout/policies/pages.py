"""Places runs whose sets of the cache are chosen, so that those which run at the same times share pages."""

import numpy as np

from kernvet.layout.policies.colouring import SETS
from kernvet.spec.dtypes import Array

_PAGE_LINES = 64
# A TLB of 64 entries holds about this much code that runs, among the rest of its pages.
WINDOW_BYTES = 64 * 1024
ANY_SET = -1


def first_lines(lengths: Array, first_sets: Array, touched: Array) -> Array:
    """Where each run starts. `touched` has a row of bits for each, the windows that touch it.

    The hottest go first, each to the free place where it brings the fewest new windows to its pages.
    """
    heat = np.bitwise_count(touched).sum(1, dtype=np.int64)
    room = int(lengths.sum()) + SETS * (len(lengths) + 1)
    # For each line, how many are free from it on.
    free = np.arange(room, 0, -1)
    pages = np.zeros((room // _PAGE_LINES + 1, touched.shape[1]), np.uint64)
    starts, end = np.zeros(len(lengths), np.int64), 0
    for run in np.lexsort((-heat, first_sets == ANY_SET)).tolist():
        length, first_set = int(lengths[run]), int(first_sets[run])
        places = np.arange(end + 1) if first_set == ANY_SET else np.arange(first_set, end + SETS, SETS)
        places = places[free[places] >= length]
        first, last = places // _PAGE_LINES, (places + length - 1) // _PAGE_LINES
        added = np.bitwise_count(touched[run] & ~pages[: last[-1] + 1]).sum(1, dtype=np.int64)
        start = starts[run] = int(places[(added[first] + added[last] * (first != last)).argmin()])
        pages[start // _PAGE_LINES : (start + length - 1) // _PAGE_LINES + 1] |= touched[run]
        free[start : start + length] = 0
        free[:start] = np.minimum(free[:start], np.arange(start, 0, -1))
        end = max(end, start + length)
    return starts
