"""Guesses the trace of another workload, by random walks that give rare code and untaken branches more of a chance.

An order that is fitted to one trace alone scatters whatever that trace seldom ran.
"""

import numpy as np

from kernvet.layout.policies.tables import NO_WAY, Tables
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

_LONGEST_WALK = 200
# A block's count to this power is its chance to start a walk.
_FLATTENING = 0.15
# Added to the chance of each way out of a block, and less the more often the block showed its habits.
_DOUBT = 0.3


def guess_trace(tables: Tables, length: int) -> Array:
    blocks, branches, calls = len(tables.count), tables.branches, tables.calls
    sources, which = np.nonzero((tables.ways != NO_WAY) & (tables.way_counts == 0))
    branches = np.vstack([branches, np.column_stack([sources, tables.ways[sources, which], 0 * sources])])
    branches, calls = (edges[np.argsort(edges[:, 0], kind="stable")] for edges in (branches, calls))
    left = np.bincount(branches[:, 0], branches[:, 2], blocks)[branches[:, 0]]
    chances = np.sqrt(branches[:, 2] / np.maximum(left, 1)) + _DOUBT / (1 + left) ** 0.25
    weights = tables.count**_FLATTENING
    starts = np.random.default_rng(0).choice(blocks, 1 + length // 8, p=weights / weights.sum())
    first_branch, first_call = (np.searchsorted(edges[:, 0], np.arange(blocks + 1)) for edges in (branches, calls))
    call_chances = calls[:, 2] / np.maximum(tables.count[calls[:, 0]], 1)
    targets, callees = branches[:, 1].copy(), calls[:, 1].copy()
    trace = np.empty(length, np.int32)
    _walk(trace, starts, first_branch, targets, chances, first_call, callees, call_chances)
    return trace


@compiled("void(i4[::1], i8[::1], i8[::1], i8[::1], f8[::1], i8[::1], i8[::1], f8[::1])")
def _walk(
    trace: Array,
    starts: Array,
    first_branch: Array,
    targets: Array,
    chances: Array,
    first_call: Array,
    callees: Array,
    call_chances: Array,
) -> None:
    np.random.seed(0)
    callers, next_calls = np.empty(_LONGEST_WALK, np.int64), np.empty(_LONGEST_WALK, np.int64)
    block = call = depth = steps_left = walks = 0
    for time in range(len(trace)):
        if not steps_left:
            block = starts[walks % len(starts)]
            call, depth, steps_left, walks = first_call[block], 0, _LONGEST_WALK, walks + 1
        trace[time] = block
        steps_left -= 1
        while call < first_call[block + 1] and np.random.random() >= call_chances[call]:
            call += 1
        way, last_way = first_branch[block], first_branch[block + 1] - 1
        if call < first_call[block + 1]:
            callers[depth], next_calls[depth] = block, call + 1
            block, depth = callees[call], depth + 1
            call = first_call[block]
        elif way <= last_way:
            total = 0.0
            for each in range(way, last_way + 1):
                total += chances[each]
            draw = np.random.random() * total
            while way < last_way and draw > chances[way]:
                draw, way = draw - chances[way], way + 1
            block = targets[way]
            call = first_call[block]
        elif depth:
            depth -= 1
            block, call = callers[depth], next_calls[depth]
        else:
            steps_left = 0
