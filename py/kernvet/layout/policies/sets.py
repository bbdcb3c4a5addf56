"""Gives each hot run a set of the cache to start in, and orders the runs to suit."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernvet.layout import jumps
from kernvet.layout.graph import LINE_BYTES, Graph, pieces_of
from kernvet.layout.policies import pages
from kernvet.layout.policies.colouring import choose_sets
from kernvet.layout.policies.windows import Windows
from kernvet.spec.dtypes import Array

# The usual bytes of a window, for caches of few sets and of many.
_WINDOW_BYTES = (16384, 40960)
# A run whose lines are in fewer of the windows may start in any set.
_LEAST_SHARE = 0.02

Run = Sequence[int]


def spread(graph: Graph, windows: Windows, runs: Sequence[Run]) -> list[tuple[int, Run]]:
    """The runs in their new order, each after a number of empty lines."""
    if not runs:
        return []
    # Guessed walks are too short to say what shares a set or the TLB, so they serve only where there is no real trace.
    *caches, tlb = (Windows(windows.sizes, windows.traces[:1], size) for size in (*_WINDOW_BYTES, pages.WINDOW_BYTES))
    bits = np.stack([cache.bits for cache in caches], axis=1)
    lines = [_lines(graph, run, bits) for run in runs]
    shares = np.array([np.bitwise_count(each).mean() / 64 if len(each) else 0 for each in lines])
    hot = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _LEAST_SHARE)]
    first_sets = np.full(len(runs), pages.ANY_SET)
    first_sets[hot] = choose_sets([lines[run] for run in hot])

    lengths = np.array([len(each) for each in lines])
    starts = pages.first_lines(lengths, first_sets, tlb.touching([np.asarray(run) for run in runs]))
    ranked = np.argsort(starts)
    gaps = starts[ranked] - np.append(0, (starts + lengths)[ranked[:-1]])
    return [(gap, runs[run]) for gap, run in zip(gaps.tolist(), ranked.tolist(), strict=True)]


def _lines(graph: Graph, run: Run, bits: Array) -> Array:
    """For each line of a run, the union of its blocks' `bits`."""
    spans, address = list[tuple[int, int]](), 0
    for piece in pieces_of(graph, run):
        address += address % 2 * graph.is_entry(piece[0])  # A function starts at an even address.
        starts = [address + offset for offset in jumps.offsets(graph, piece)]
        spans += pairwise(starts)
        address = starts[-1]
    lines = np.zeros((-(-address // LINE_BYTES), *bits.shape[1:]), np.uint64)
    for block, (start, end) in zip(run, spans, strict=True):
        lines[start // LINE_BYTES : -(-end // LINE_BYTES)] |= bits[block]
    return lines
