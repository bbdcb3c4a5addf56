"""A local search for the sets of the cache in which runs start, so that every window fills the sets evenly.

The cost is the pairs of lines that share both a set and a window. Simulated misses would be more exact for the profiled
trace, but a search on them fits its accidents, and does worse on another.
"""

import numpy as np

from kernvet.layout.policies.windows import WORDS
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined

# Nearly every x86 instruction cache has 64 sets, and a few have 256.
FEW_SETS, SETS = 64, 256
_WINDOWS = 64 * WORDS
_ROUNDS = 6


@inlined
def _is_in(bits: Array, window: int) -> bool:
    return bool(bits[window >> 6] >> np.uint64(window & 63) & np.uint64(1))


@compiled("void(i4[:, :, ::1], u8[:, :, ::1], i8, i8)", allocates=False)
def _add(loads: Array, lines: Array, first_set: int, change: int) -> None:
    for line in range(len(lines)):
        for cache, sets in enumerate((FEW_SETS, SETS)):
            for window in range(_WINDOWS):
                if _is_in(lines[line, cache], window):
                    loads[cache, window, (first_set + line) % sets] += change


@compiled("i8(i4[:, :, ::1], u8[:, :, ::1])")
def _best_start(loads: Array, lines: Array) -> int:
    conflicts, costs = np.zeros(SETS, np.int32), np.zeros(SETS, np.int64)
    for line in range(len(lines)):
        for cache, sets in enumerate((FEW_SETS, SETS)):
            conflicts.fill(0)
            for window in range(_WINDOWS):
                if _is_in(lines[line, cache], window):
                    for each in range(sets):
                        conflicts[each] += loads[cache, window, each]
            for start in range(SETS):
                costs[start] += conflicts[(start + line) % sets]
    return int(costs.argmin())


def choose_sets(runs: list[Array]) -> list[int]:
    """Takes each run out in turn, and puts it back where it costs least.

    Each line of a run has two rows of bits: the windows that touch it, for a cache of FEW_SETS and for one of SETS.
    """
    loads, first_sets = np.zeros((2, _WINDOWS, SETS), np.int32), [0] * len(runs)
    for round_ in range(_ROUNDS):
        for number, lines in enumerate(runs):
            if round_:
                _add(loads, lines, first_sets[number], -1)
            first_sets[number] = _best_start(loads, lines)
            _add(loads, lines, first_sets[number], 1)
    return first_sets
