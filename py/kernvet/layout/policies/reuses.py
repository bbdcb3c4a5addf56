"""A model of a cache's conflicts: a sample of reuses, each a line and the others fetched since its last use.

A reuse misses if as many of those others lie in the line's set as the cache has ways. So the chance of a miss is known
for any choice of sets, and changes only for the reuses that a moved line is part of.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

# Nearly every x86 instruction cache has 64 sets, and a few have 256. These are the ways that are modelled for each.
FEW_SETS, SETS = 64, 256
_WAYS = {FEW_SETS: (4, 8), SETS: (4,)}
# A line that is fetched again after more others than this misses anyway, and after fewer it hits.
_DEEPEST, _SHALLOWEST = 1280, 32
_MOST_RIVALS = 16
# For each line that is modelled, this many of libraries and other code fall into sets at random.
_UNSEEN = 0.35
_SAMPLES = 30_000
_LONGEST_TRACE, _STRETCH = 1 << 21, 1 << 15


@dataclass(frozen=True)
class Reuses:
    """Line `n` owns those from `first_own[n]`, and is a rival in `rival_in[first_rival[n]:]`, up to the next's."""

    first_own: Array
    first_rival: Array
    rival_in: Array
    # For each number of sets, reuse, and number of rivals in its set: the share of all misses that it stands for.
    costs: Array


def sample(
    traces: Sequence[Array], shares: Sequence[float], first_line: Array, end_line: Array, line_count: int
) -> Reuses:
    """A block lies in the lines from its `first_line` to just before its `end_line`."""
    depths, rivals = np.arange(_DEEPEST + 1), range(_MOST_RIVALS + 2)
    parts = []
    for trace, share in zip(map(_shortened, traces), shares, strict=True):
        counts = _scan(trace, first_line, end_line, np.zeros(len(depths)), 0)[0]
        costs, doubt = np.zeros((2, len(depths), len(rivals))), np.zeros(len(depths))
        for kind, (sets, all_ways) in enumerate(_WAYS.items()):
            for ways in all_ways:
                # Each cache counts alike, however few its misses.
                usual = _at_least(ways, depths * (1 + _UNSEEN) / sets)
                misses = 1 + usual @ counts
                costs[kind] += np.column_stack([_at_least(ways - n, depths * _UNSEEN / sets) for n in rivals]) / misses
                doubt += np.sqrt(usual * (1 - usual) + 1e-9) / misses
        doubt[:_SHALLOWEST] = doubt[_DEEPEST] = 0
        chances = np.minimum(1, doubt * _SAMPLES * share / (doubt @ counts + 1e-9))
        _, lines, sizes, others = _scan(trace, first_line, end_line, chances, int(1.1 * _SAMPLES * share))
        parts.append((lines, sizes, others, (costs[:, sizes] * (share / chances[sizes])[:, None]).swapaxes(0, 1)))
    lines, sizes, others, costs = map(np.concatenate, zip(*parts, strict=True))
    ranked, bounds = np.argsort(lines, kind="stable"), np.arange(line_count + 1)
    first_rival = np.append(0, np.cumsum(np.bincount(others, minlength=line_count)))
    return Reuses(
        first_own=np.searchsorted(lines[ranked], bounds),
        first_rival=first_rival,
        rival_in=_by_line(others, sizes, np.argsort(ranked), first_rival.copy()),
        costs=np.ascontiguousarray(costs[ranked].swapaxes(0, 1), np.float32),
    )


def _shortened(trace: Array) -> Array:
    if len(trace) <= _LONGEST_TRACE:
        return trace
    starts = np.linspace(0, len(trace) - _STRETCH, _LONGEST_TRACE // _STRETCH).astype(int)
    return np.concatenate([trace[start : start + _STRETCH] for start in starts])


def _at_least(count: int, mean: Array) -> Array:
    """The chance of that many in a Poisson distribution."""
    chance, term = np.ones(len(mean)), np.exp(-mean)
    for fewer in range(count):
        chance, term = chance - term, term * mean / (fewer + 1)
    return np.clip(chance, 0, 1)


@compiled("(i4[::1], i8[::1], i8[::1], f8[::1], i8)")
def _scan(
    trace: Array, first_line: Array, end_line: Array, chances: Array, most: int
) -> tuple[Array, Array, Array, Array]:
    """How many reuses have each depth; and of a sample, drawn by `chances`, the lines, the depths and the rivals."""
    np.random.seed(0)
    recent, counts = np.full(_DEEPEST + 1, -1, np.int32), np.zeros(_DEEPEST + 1, np.int64)
    lines, depths, rivals = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most * _DEEPEST, np.int32)
    drawn = used = 0
    for block in trace:
        for line in range(first_line[block], end_line[block]):
            recent[_DEEPEST], depth = line, 0
            moved, recent[0] = recent[0], line
            while moved != line:
                depth += 1
                moved, recent[depth] = recent[depth], moved
            counts[depth] += 1
            if drawn < most and np.random.random() < chances[depth]:
                lines[drawn], depths[drawn] = line, depth
                for place in range(depth):
                    rivals[used + place] = recent[1 + place]
                drawn, used = drawn + 1, used + depth
    return counts, lines[:drawn], depths[:drawn], rivals[:used]


@compiled("i4[::1](i4[::1], i8[::1], i8[::1], i8[::1])")
def _by_line(rivals: Array, depths: Array, numbers: Array, next_free: Array) -> Array:
    reuses, at = np.empty(len(rivals), np.int32), 0
    for reuse in range(len(depths)):
        for line in rivals[at : at + depths[reuse]]:
            reuses[next_free[line]] = numbers[reuse]
            next_free[line] += 1
        at += depths[reuse]
    return reuses
