"""A local search for the sets of the cache in which runs start, scored by the model in reuses.py."""

import numpy as np

from kernvet.layout.policies.reuses import FEW_SETS, SETS
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined

_ROUNDS = 5
# Sets that have equally many lines leave few gaps, so the code takes few pages.
_CROWDING = 1e-4


@inlined
def _refresh(one_more: Array, costs: Array, rivals: Array, reuse: int, own_set: int) -> None:
    for kind in range(2):
        present = min(costs.shape[2] - 2, rivals[kind, own_set % (SETS if kind else FEW_SETS), reuse])
        one_more[kind, reuse] = costs[kind, reuse, present + 1] - costs[kind, reuse, present]


@compiled("void(i8[::1], i8[::1], i8[::1], i8[::1], i8[::1], i4[::1], f4[:, :, ::1])")
def choose_sets(
    first_sets: Array, bounds: Array, hot: Array, first_own: Array, first_rival: Array, rival_in: Array, costs: Array
) -> None:
    """Takes each run out in turn, the hottest first, and puts it back where it costs least."""
    count, most, masks = costs.shape[1], costs.shape[2] - 2, (FEW_SETS - 1, SETS - 1)
    # For each reuse: its rivals in every set, its own set, and what one more rival there would cost.
    rivals, set_of = np.zeros((2, SETS, count), np.int16), np.zeros(count, np.int32)
    one_more, lines_in = np.zeros((2, count), np.float32), np.zeros(SETS)
    by_set, by_start = np.zeros((2, SETS)), np.zeros(SETS)
    for round_ in range(1 + _ROUNDS):
        for run in hot:
            first, end = bounds[run], bounds[run + 1]
            for change in range(-1 if round_ else 1, 2, 2):
                if round_ and change == 1:
                    by_start.fill(0)
                    for line in range(first, end):
                        by_set.fill(0)
                        for reuse in rival_in[first_rival[line] : first_rival[line + 1]]:
                            if not first_own[first] <= reuse < first_own[end]:
                                by_set[0, set_of[reuse] & masks[0]] += one_more[0, reuse]
                                by_set[1, set_of[reuse]] += one_more[1, reuse]
                        for kind in range(2):
                            for each in range(masks[kind] + 1):
                                for reuse in range(first_own[line], first_own[line + 1]):
                                    by_set[kind, each] += costs[kind, reuse, min(most, rivals[kind, each, reuse])]
                        for start in range(SETS):
                            each = (start + line - first) % SETS
                            by_start[start] += by_set[0, each & masks[0]] + by_set[1, each] + _CROWDING * lines_in[each]
                    first_sets[run] = by_start.argmin()
                for line in range(first, end):
                    each = (first_sets[run] + line - first) % SETS
                    lines_in[each] += change
                    for reuse in rival_in[first_rival[line] : first_rival[line + 1]]:
                        rivals[0, each & masks[0], reuse] += change
                        rivals[1, each, reuse] += change
                        if not (set_of[reuse] ^ each) & masks[0]:
                            _refresh(one_more, costs, rivals, reuse, set_of[reuse])
                    for reuse in range(first_own[line], first_own[line + 1]):
                        set_of[reuse] = each
                        _refresh(one_more, costs, rivals, reuse, each)
