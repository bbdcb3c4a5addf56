"""Gives each hot run the set of the cache to start in that costs fewest misses, and orders the runs to suit."""

from collections.abc import Sequence

import numpy as np

from kernvet.layout import jumps
from kernvet.layout.graph import LINE_BYTES, Graph, pieces_of
from kernvet.layout.policies import pages, reuses
from kernvet.layout.policies.colouring import choose_sets
from kernvet.layout.policies.reuses import SETS
from kernvet.layout.policies.windows import Windows
from kernvet.spec.dtypes import Array

# Code that is a rival in fewer of the reuses may start in any set.
_LEAST_SHARE = 0.02
_GUESSED_SHARE = 0.4

Run = Sequence[int]


def spread(graph: Graph, windows: Windows, runs: Sequence[Run]) -> list[tuple[int, Run]]:
    """The runs in their new order, each after a number of empty lines."""
    if not runs:
        return []
    first_line, end_line, bounds = _lines(graph, runs)
    shares = [1 - _GUESSED_SHARE, _GUESSED_SHARE] if len(windows.traces) == 2 else [1.0]
    model = reuses.sample(windows.traces, shares, first_line, end_line, bounds[-1])
    lengths, first_sets = np.diff(bounds), bounds[:-1] % SETS
    heat = np.diff(model.first_rival[bounds]) / np.maximum(1, lengths * model.first_own[-1])
    hot = np.argsort(-heat, kind="stable")[: np.count_nonzero(heat > _LEAST_SHARE)]
    choose_sets(first_sets, bounds, hot, model.first_own, model.first_rival, model.rival_in, model.costs)

    first_sets[heat <= _LEAST_SHARE] = pages.ANY_SET
    # Guessed walks are too short to say what shares the TLB, so they serve only where there is no real trace.
    wide = Windows(windows.sizes, windows.traces[:1], pages.WINDOW_BYTES)
    starts = pages.first_lines(lengths, first_sets, wide.touching([np.asarray(run) for run in runs]))
    ranked = np.argsort(starts)
    gaps = starts[ranked] - np.append(0, (starts + lengths)[ranked[:-1]])
    return [(gap, runs[run]) for gap, run in zip(gaps.tolist(), ranked.tolist(), strict=True)]


def _lines(graph: Graph, runs: Sequence[Run]) -> tuple[Array, Array, Array]:
    """With the runs end to end: each block's first line and the one after its last, and the lines that begin runs."""
    first_line, end_line, bounds = np.zeros(len(graph.blocks), np.int64), np.zeros(len(graph.blocks), np.int64), [0]
    for run in runs:
        address = LINE_BYTES * bounds[-1]
        for piece in pieces_of(graph, run):
            address += address % 2 * graph.is_entry(piece[0])  # A function starts at an even address.
            starts = address + np.array(jumps.offsets(graph, piece))
            first_line[piece], end_line[piece] = starts[:-1] // LINE_BYTES, -(-starts[1:] // LINE_BYTES)
            address = int(starts[-1])
        bounds.append(-(-address // LINE_BYTES))
    return first_line, end_line, np.array(bounds)
