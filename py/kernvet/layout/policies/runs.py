"""Cuts an order into runs, which each begin a cache line, and anneals them to fill few lines in every window."""

from collections.abc import Callable

import numpy as np

from kernvet.layout.policies import annealing
from kernvet.layout.policies.tables import NO_WAY, Tables
from kernvet.layout.policies.windows import Windows
from kernvet.spec.dtypes import Array

_MOST_PAIRS = 300_000
# Blocks up to this many steps apart in a trace are tried together.
_FARTHEST_PARTNER = 64
# A block is moved in proportion to this power of the windows that touch it.
_ATTENTION = 0.7
# Running on into the next line takes another fetch. At this share of a taken branch, it moves only the hottest code.
_CROSSING = 0.1


def cut(strengths: Array, may_join: Callable[[int, int, int], bool]) -> list[slice]:
    """Keeps the strongest joints of a sequence. `may_join` is asked of the first item, the joint and the last item."""
    other_end = list(range(len(strengths) + 1))
    for joint in np.argsort(-strengths, kind="stable").tolist():
        first, last = other_end[joint], other_end[joint + 1]
        if may_join(first, joint, last):
            other_end[first], other_end[last] = last, first
    spans = [slice(0, other_end[0] + 1)]
    while spans[-1].stop < len(other_end):
        spans.append(slice(spans[-1].stop, other_end[spans[-1].stop] + 1))
    return spans


def whole(tables: Tables, windows: Windows, sequence: Array, run_bytes: int) -> list[list[int]]:
    """Runs that cut no function."""
    starts = np.flatnonzero(tables.is_entry[sequence])
    edges = np.append(starts, len(sequence))
    offsets = np.append(0, np.cumsum(tables.size[sequence]))[edges]
    shared = windows.together(sequence[starts[1:] - 1], sequence[starts[1:]])
    spans = cut(shared, lambda first, _, last: offsets[last + 1] - offsets[first] <= run_bytes // 2)
    return [sequence[edges[span.start] : edges[span.stop]].tolist() for span in spans]


def packed(
    tables: Tables, windows: Windows, sequence: Array, run_bytes: int, branch_cost: float, moves: int
) -> list[list[int]]:
    """The runs keep the sequence's order, as far as they can."""
    most = max(2, int(run_bytes / max(8, tables.size[sequence].mean())))
    taken, heat = tables.way_counts * branch_cost, windows.heat
    before, after = sequence[:-1], sequence[1:]
    is_inner = tables.function[before] == tables.function[after]
    falls = (tables.ways[before] == after[:, None]) * (taken[before] + heat[after, None] + 1)
    strengths = (windows.together(before, after) + 0.1) * (1 + is_inner) + falls.sum(1)
    # Runs that begin half full have room for moves.
    spans = cut(strengths, lambda first, joint, last: last - first < (most if is_inner[joint] else most // 2))
    runs, lengths = np.zeros((3 * len(spans), most), np.int32), np.zeros(3 * len(spans), np.int64)
    for number, span in enumerate(spans):
        lengths[number] = span.stop - span.start
        runs[number, : lengths[number]] = sequence[span]

    columns = (tables.size - tables.jump_bytes, tables.function, tables.is_entry, tables.ways, heat)
    blocks = np.ascontiguousarray(np.column_stack(columns), np.int32)
    costs = np.ascontiguousarray(np.column_stack([taken, _CROSSING * branch_cost * tables.count]))
    if len(pairs := _pairs(tables, windows, sequence, min(moves, _MOST_PAIRS))):
        annealing.anneal(runs, lengths, blocks, costs, windows.bits, pairs, moves)
    rank = np.zeros(len(blocks))
    rank[sequence] = np.arange(len(sequence))
    result = [runs[number, : lengths[number]] for number in np.flatnonzero(lengths)]
    return [run.tolist() for run in sorted(result, key=lambda run: np.average(rank[run], weights=heat[run] + 1e-3))]


def _pairs(tables: Tables, windows: Windows, sequence: Array, count: int) -> Array:
    """Blocks that might gain from lying together: those that are near in a trace, and the two ends of a branch."""
    rng, is_free = np.random.default_rng(0), np.zeros(len(tables.count), bool)
    is_free[sequence] = True
    attention = windows.heat**_ATTENTION * is_free

    def draw(weights: Array) -> Array:
        return rng.choice(len(weights), count, p=weights / weights.sum()) if weights.any() else np.zeros(0, int)

    pairs = []
    for trace in windows.traces:
        times = draw((attention / np.maximum(np.bincount(trace, minlength=len(is_free)), 1))[trace])
        steps = (_FARTHEST_PARTNER ** rng.random(len(times))).astype(int) * rng.choice([-1, 1], len(times))
        pairs.append(np.column_stack([trace[times], trace[(times + steps) % len(trace)]]))
    sources, which = np.nonzero(tables.ways != NO_WAY)
    branches = np.column_stack([sources, tables.ways[sources, which]])[draw(attention[sources])]
    drawn = np.vstack([*pairs, rng.permuted(branches, axis=1)])
    return np.ascontiguousarray(rng.permutation(drawn[is_free[drawn].all(1)]), np.int32)
