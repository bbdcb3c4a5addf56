"""A model of an instruction cache over time.

The trace is cut into windows, each of which ends when it has touched a cacheful of code. Little survives in the cache
from one window to the next, so the misses are about the sum, over the windows, of the lines that each one touches.
Code that a window touches in one stretch wastes no part of a line, and fills the cache's sets evenly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from kernvet.layout.graph import Graph
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

LINE_BYTES = 64
_WINDOWS = 1024
_CANDIDATES = 6
_NONE = -1


class Windows:
    """Each block in the trace has a row of bits: the windows that touch it. Other blocks share an empty row."""

    def __init__(self, graph: Graph, capacities: Sequence[int]) -> None:
        traced = np.flatnonzero(np.bincount(graph.trace, minlength=1))
        self._row = np.zeros(len(graph.blocks), np.int32)
        self._row[traced] = 1 + np.arange(len(traced))
        sizes = np.array([0, *(graph.blocks[block].size for block in traced.tolist())], np.int64)
        trace = self._row[graph.trace]
        # Each capacity gets as many windows, since the cache that the program will meet is not known.
        rng, each = np.random.default_rng(0), _WINDOWS // len(capacities)
        cuts = [_cut(trace, sizes, capacity) for capacity in capacities]
        spans = [
            _spans(trace, sizes, capacity, _starts(cut, each, rng))
            for capacity, cut in zip(capacities, cuts, strict=True)
        ]
        self._bits = _touched(trace, np.concatenate(spans), len(sizes))
        self.count = 64 * self._bits.shape[1]
        # How many windows of the trace each of these stands for.
        self.weight = float(np.median([len(cut) for cut in cuts])) / _WINDOWS

    def touching(self, groups: Sequence[Sequence[int]]) -> Array:
        """For each group of blocks, a row of bits: the windows that touch any of them."""
        rows = self._row[[block for group in groups for block in group]]
        starts = np.cumsum([0, *map(len, groups[:-1])])
        return np.asarray(np.bitwise_or.reduceat(self._bits[rows], starts))

    def apart(self, first: Sequence[int], second: Sequence[int]) -> Array:
        """For each pair of blocks, how many windows touch just one of the two."""
        one, two = self._row[first], self._row[second]
        return _apart(self._bits, one, two)

    def has(self, block: int) -> bool:
        return bool(self._row[block])


def join(heads: Array, tails: Array, bonus: Array) -> list[list[int]]:
    """Strings items together, greedily, so that the most windows touch both sides of each joint.

    An item's `bonus` is added if the next item follows it. Ties go to items that are near in the given order.
    """
    count = len(heads)
    following, preceding, ends = np.full(count, _NONE), np.full(count, _NONE), np.arange(count)
    while True:
        open_tails, open_heads = np.flatnonzero(following == _NONE), np.flatnonzero(preceding == _NONE)
        scores, choices = _best_heads(heads, tails, bonus, open_tails, open_heads, ends)
        ranked = np.argsort(-scores, axis=None, kind="stable")[: np.count_nonzero(scores > 0)]
        if not len(ranked):
            break
        # Once a tail has lost all its candidates, its next best may beat what is left of this round.
        for place in ranked[: max(_CANDIDATES, len(ranked) // 2)].tolist():
            tail, head = open_tails[place // _CANDIDATES], choices.flat[place]
            if following[tail] == preceding[head] == _NONE and ends[tail] != head:
                following[tail], preceding[head] = head, tail
                first, last = ends[tail], ends[head]
                ends[first], ends[last] = last, first
    strings = [[int(first)] for first in np.flatnonzero(preceding == _NONE)]
    for string in strings:
        while following[string[-1]] != _NONE:
            string.append(int(following[string[-1]]))
    return strings


def _starts(cut: Array, count: int, rng: np.random.Generator) -> Array:
    """Moments spread evenly over the windows, and so over the misses."""
    chosen = cut[(np.arange(count) * len(cut)) // count]
    return np.asarray(rng.integers(chosen[:, 0], np.maximum(chosen[:, 1], chosen[:, 0] + 1)))


def _count_ones(context, word):  # type: ignore[no-untyped-def]
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_ones: Any = intrinsic(_count_ones)


@compiled("i8[:, ::1](i4[::1], i8[::1], i8)")
def _cut(trace: Array, sizes: Array, capacity: int) -> Array:
    last_window, starts, used = np.full(len(sizes), -1), [0], 0
    for time in range(len(trace)):
        if last_window[trace[time]] != len(starts):
            last_window[trace[time]] = len(starts)
            used += sizes[trace[time]]
            if used >= capacity:
                starts.append(time + 1)
                used = 0
    starts.append(len(trace))
    spans = np.empty((len(starts) - 1, 2), np.int64)
    for window in range(len(spans)):
        spans[window, 0], spans[window, 1] = starts[window], starts[window + 1]
    return spans


@compiled("i8[:, ::1](i4[::1], i8[::1], i8, i8[::1])")
def _spans(trace: Array, sizes: Array, capacity: int, starts: Array) -> Array:
    last_window, spans = np.full(len(sizes), -1), np.empty((len(starts), 2), np.int64)
    for window in range(len(starts)):
        time, used = starts[window], 0
        while time < len(trace) and used < capacity:
            if last_window[trace[time]] != window:
                last_window[trace[time]] = window
                used += sizes[trace[time]]
            time += 1
        spans[window, 0], spans[window, 1] = starts[window], time
    return spans


@compiled("u8[:, ::1](i4[::1], i8[:, ::1], i8)")
def _touched(trace: Array, spans: Array, rows: int) -> Array:
    bits = np.zeros((rows, (len(spans) + 63) // 64), np.uint64)
    for window in range(len(spans)):
        for time in range(spans[window, 0], spans[window, 1]):
            bits[trace[time], window // 64] |= np.uint64(1) << np.uint64(window % 64)
    return bits


@compiled("i8[::1](u8[:, ::1], i4[::1], i4[::1])")
def _apart(bits: Array, first: Array, second: Array) -> Array:
    counts = np.zeros(len(first), np.int64)
    for pair in range(len(first)):
        for word in range(bits.shape[1]):
            counts[pair] += _ones(bits[first[pair], word] ^ bits[second[pair], word])
    return counts


@compiled("(u8[:, ::1], u8[:, ::1], f8[::1], i8[::1], i8[::1], i8[::1])")
def _best_heads(
    heads: Array, tails: Array, bonus: Array, open_tails: Array, open_heads: Array, ends: Array
) -> tuple[Array, Array]:
    scores = np.zeros((len(open_tails), _CANDIDATES))
    choices = np.zeros((len(open_tails), _CANDIDATES), np.int64)
    for row in range(len(open_tails)):
        tail = open_tails[row]
        for head in open_heads:
            shared = 0
            for word in range(heads.shape[1]):
                shared += _ones(tails[tail, word] & heads[head, word])
            score = shared + (bonus[tail] if head == tail + 1 else 0.0)
            if score > 0 and head != ends[tail]:
                score += 0.5 / (1 + abs(head - tail - 1))
                place = _CANDIDATES
                while place and score > scores[row, place - 1]:
                    place -= 1
                    if place + 1 < _CANDIDATES:
                        scores[row, place + 1], choices[row, place + 1] = scores[row, place], choices[row, place]
                if place < _CANDIDATES:
                    scores[row, place], choices[row, place] = score, head
    return scores, choices
