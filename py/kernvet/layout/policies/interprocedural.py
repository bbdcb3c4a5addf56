"""Cuts functions into pieces, and packs together those that run at the same times, whichever function they are of."""

from itertools import pairwise

import numpy as np

from kernvet.layout.graph import LINE_BYTES, Graph, Order, order_of_pieces, pieces_of
from kernvet.layout.policies import ext_tsp, runs
from kernvet.layout.policies.chains import Rules
from kernvet.layout.policies.clusters import cluster_chains
from kernvet.layout.policies.policy import Parameter
from kernvet.layout.policies.score import Objective
from kernvet.layout.policies.sets import spread
from kernvet.layout.policies.tables import Tables
from kernvet.layout.policies.walks import guess_trace
from kernvet.layout.policies.windows import Windows, join
from kernvet.spec.dtypes import Array

PARAMETERS = (
    *ext_tsp.CHAIN_PARAMETERS,
    Parameter("across_functions", 1, 0, 1, "whether functions may be cut and interleaved"),
    Parameter("window_bytes", 22528, 4096, 131072, "the code that a window of the trace touches"),
    Parameter("branches_a_miss", 6, 1, 256, "the taken branches that cost as much as a cache miss"),
    Parameter("cut_bytes", 12, 0, 64, "how much longer a cut makes the jumps that cross it"),
    Parameter("end_bytes", 64, 1, 256, "how much of a piece's end shares a line with its neighbour"),
    Parameter("run_bytes", 1024, 256, 16384, "about the most code that is packed and placed as one"),
    Parameter("moves", 2000, 0, 4000, "steps of annealing for each block"),
)
# Code that is smaller than this fits any cache, in any order.
_FEWEST_BYTES = 8192
# These bound the work. Each step takes the hottest blocks or pieces, and the rest keep the order of the step before.
_MOST_MERGED = 200_000
_MOST_JOINED = 4000
_MOST_PACKED = 40_000
_MOST_MOVES = 10_000_000
_GUESSED_STEPS = 1 << 20


def order(
    graph: Graph,
    forward_distance: int,
    backward_distance: int,
    split_threshold: int,
    across_functions: int,
    window_bytes: int,
    branches_a_miss: int,
    cut_bytes: int,
    end_bytes: int,
    run_bytes: int,
    moves: int,
) -> Order:
    tables = Tables(graph)
    if tables.size[tables.count > 0].sum() <= _FEWEST_BYTES:
        return ext_tsp.order(graph, forward_distance, backward_distance, split_threshold, 1, 1, across_functions)
    rules = Rules(Objective(forward_distance, backward_distance), True, split_threshold)
    sequence = np.array(cluster_chains(graph, ext_tsp.within_functions(graph, rules, _MOST_MERGED)))
    guessed = guess_trace(tables, min(_GUESSED_STEPS, 300 * len(sequence)))
    windows = Windows(tables.size, [graph.trace, guessed] if len(graph.trace) else [guessed], window_bytes)
    share = graph.trace_share if len(graph.trace) else len(guessed) / tables.count.sum()
    # Costs are in lines that one window touches.
    branch_cost = share / (branches_a_miss * windows.weight)

    # All the landing pads of a function must lie in one piece, which is left where it is.
    is_pad = tables.is_landing_pad[sequence] & bool(across_functions)
    sequence, pads = sequence[~is_pad], np.sort(sequence[is_pad])
    pieces = _cut(tables, windows, sequence, branch_cost if across_functions else None)
    joined, others = _join(tables, windows, pieces, branch_cost, cut_bytes, end_bytes)
    if across_functions:
        # Blocks that never ran may fill out a line, or make a jump short.
        is_idle = np.isin(tables.function, tables.function[joined]) & (tables.count == 0)
        is_idle[sequence] = is_idle[tables.is_landing_pad] = False
        pool = np.append(joined, np.flatnonzero(is_idle)[:_MOST_PACKED])
        packed = runs.packed(tables, windows, pool, run_bytes, branch_cost, min(_MOST_MOVES, moves * len(joined)))
    else:
        is_idle, packed = np.zeros(len(graph.blocks), bool), runs.whole(tables, windows, joined, run_bytes)
    placed = spread(graph, windows, [run for run in packed if windows.heat[run].any()])
    unseen = [block for run in packed if not windows.heat[run].any() for block in run if not is_idle[block]]
    parts = [*(run for _, run in placed), [*unseen, *others], pads.tolist()]
    gaps = {run[0]: gap for gap, run in placed}
    return order_of_pieces(graph, [piece for part in parts for piece in pieces_of(graph, part)], gaps)


def _cut(tables: Tables, windows: Windows, sequence: Array, branch_cost: float | None) -> list[Array]:
    """At each entry, and wherever a cut could save more misses than its jump would cost."""
    before, after = sequence[:-1], sequence[1:]
    is_cut = tables.is_entry[after]
    if branch_cost is not None:
        apart = windows.heat[before] + windows.heat[after] - 2 * windows.together(before, after)
        is_cut |= apart > branch_cost * tables.falls(before, after)
    return np.split(sequence, 1 + np.flatnonzero(is_cut))


def _join(
    tables: Tables, windows: Windows, pieces: list[Array], branch_cost: float, cut_bytes: int, end_bytes: int
) -> tuple[Array, list[int]]:
    """The blocks of the hottest pieces, strung together so that their ends share lines; and those of the rest."""

    def end(blocks: Array, reach: int) -> Array:
        return blocks[: 1 + np.searchsorted(np.cumsum(tables.size[blocks[:16]]), reach)]

    lengths = np.array([len(piece) for piece in pieces])
    heat = np.maximum.reduceat(windows.heat[np.concatenate(pieces)], np.cumsum(lengths) - lengths)
    ranked = np.argsort(-heat, kind="stable")
    ranked = ranked[: 1 + np.searchsorted(np.cumsum(lengths[ranked]), _MOST_PACKED)]
    chosen = np.sort(ranked[:_MOST_JOINED])
    bonus = np.zeros(len(chosen))
    for place, (number, following) in enumerate(pairwise(chosen)):
        if following == number + 1 and not tables.is_entry[pieces[following][0]]:
            jumps = branch_cost * tables.falls(pieces[number][-1:], pieces[following][:1])[0]
            bonus[place] = jumps + cut_bytes / LINE_BYTES * min(heat[number], heat[following])
    # Two ends share a line if the code that a window touches reaches near enough to the joint, from either side.
    reaches = [end_bytes // 4, end_bytes * 3 // 4]
    heads, tails = (
        np.hstack(
            [
                windows.touching([end(pieces[number][::step], reach) for number in chosen])
                for reach in [*reaches[::step], 4 * end_bytes]
            ]
        )
        for step in (1, -1)
    )
    strings = sorted((chosen[string] for string in join(heads, tails, 3 * bonus)), key=lambda each: -heat[each].mean())
    numbers = [*np.concatenate(strings), *np.sort(ranked[_MOST_JOINED:])]
    others = np.setdiff1d(np.arange(len(pieces)), ranked)
    return np.concatenate([pieces[n] for n in numbers]), [block for n in others for block in pieces[n].tolist()]
