"""A model of an instruction cache over time.

The trace is cut into windows, each of which ends when it has touched a cacheful of code. Little survives in the cache
from one window to the next, so the misses are about the sum, over the windows, of the lines that each one touches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, intrinsic

_WINDOWS = 1024
WORDS = _WINDOWS // 64
_SIZES = (0.5, 0.75, 1, 1.5)
# A program may never touch a cacheful.
_MOST_STEPS = 1 << 18
_CANDIDATES = 6
_NONE = -1


class Windows:
    """Each block has a row of `bits`, the windows that touch it, and their number is its `heat`.

    The traces get equally many windows, and so does each size, since the cache that the program will meet is not known.
    """

    def __init__(self, sizes: Array, traces: Sequence[Array], usual_bytes: int) -> None:
        self.sizes, self.traces, self.bits = sizes, traces, np.zeros((len(sizes), WORDS), np.uint64)
        capacities = [int(usual_bytes * factor) for factor in _SIZES]
        rng, each = np.random.default_rng(0), _WINDOWS // len(capacities) // len(traces)
        cuts = [[_cut(trace, sizes, capacity) for capacity in capacities] for trace in traces]
        for number, trace in enumerate(traces):
            starts = np.concatenate([_starts(cut, each, rng) for cut in cuts[number]])
            _touch(self.bits, number * len(starts), trace, sizes, np.repeat(capacities, each), starts)
        self.heat = np.bitwise_count(self.bits).sum(1, dtype=np.int64)
        # How many windows of the first trace each of these stands for.
        self.weight = float(np.median([len(cut) for cut in cuts[0]])) / _WINDOWS

    def touching(self, groups: Sequence[Array]) -> Array:
        """For each group of blocks, a row of bits: the windows that touch any of them."""
        starts = np.cumsum([0, *map(len, groups[:-1])])
        return np.asarray(np.bitwise_or.reduceat(self.bits[np.concatenate(groups)], starts))

    def together(self, first: Array, second: Array) -> Array:
        """For each pair of blocks, how many windows touch both."""
        return np.asarray(np.bitwise_count(self.bits[first] & self.bits[second]).sum(1, dtype=np.int64))


def join(heads: Array, tails: Array, bonus: Array) -> list[list[int]]:
    """Strings items together, greedily, so that the most windows touch both sides of each joint.

    An item's `bonus` is added if the next item follows it. Ties go to items that are near in the given order.
    """
    count = len(heads)
    following, preceding, ends = np.full(count, _NONE), np.full(count, _NONE), np.arange(count)
    while True:
        open_tails, open_heads = np.flatnonzero(following == _NONE), np.flatnonzero(preceding == _NONE)
        scores, choices = np.zeros((len(open_tails), _CANDIDATES)), np.zeros((len(open_tails), _CANDIDATES), np.int64)
        _best_heads(heads, tails, bonus, open_tails, open_heads, ends, scores, choices)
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


@intrinsic("i8(u8)")
def ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


def _cut(trace: Array, sizes: Array, capacity: int) -> Array:
    starts = np.zeros(len(trace) + 2, np.int64)
    count = _find_starts(trace, sizes, capacity, np.full(len(sizes), -1), starts)
    starts[count] = len(trace)
    return np.column_stack([starts[:count], starts[1 : count + 1]])


@compiled("i8(i4[::1], i8[::1], i8, i8[::1], i8[::1])", allocates=False)
def _find_starts(trace: Array, sizes: Array, capacity: int, last_window: Array, starts: Array) -> int:
    count, used = 1, 0
    for time in range(len(trace)):
        if last_window[trace[time]] != count:
            last_window[trace[time]] = count
            used += sizes[trace[time]]
            if used >= capacity:
                starts[count] = time + 1
                count, used = count + 1, 0
    return count


@compiled("void(u8[:, ::1], i8, i4[::1], i8[::1], i8[::1], i8[::1])", allocates=False)
def _touch(bits: Array, first_window: int, trace: Array, sizes: Array, capacities: Array, starts: Array) -> None:
    for number in range(len(starts)):
        time, used = starts[number], 0
        word, bit = (first_window + number) // 64, np.uint64(1) << np.uint64((first_window + number) % 64)
        while time < min(len(trace), starts[number] + _MOST_STEPS) and used < capacities[number]:
            if not bits[trace[time], word] & bit:
                bits[trace[time], word] |= bit
                used += sizes[trace[time]]
            time += 1


@compiled("(u8[:, ::1], u8[:, ::1], f8[::1], i8[::1], i8[::1], i8[::1], f8[:, ::1], i8[:, ::1])", allocates=False)
def _best_heads(
    heads: Array,
    tails: Array,
    bonus: Array,
    open_tails: Array,
    open_heads: Array,
    ends: Array,
    scores: Array,
    choices: Array,
) -> None:
    for row in range(len(open_tails)):
        tail = open_tails[row]
        for head in open_heads:
            shared = 0
            for word in range(heads.shape[1]):
                shared += ones(tails[tail, word] & heads[head, word])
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
