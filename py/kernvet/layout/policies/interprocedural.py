"""Cuts functions into pieces, and strings together those that run at the same times, whichever function they are of."""

from itertools import pairwise

import numpy as np

from kernvet.layout.graph import Graph, Order, Transfer, order_of_pieces, pieces_of
from kernvet.layout.policies import ext_tsp
from kernvet.layout.policies.chains import Rules
from kernvet.layout.policies.clusters import cluster_chains
from kernvet.layout.policies.policy import Parameter
from kernvet.layout.policies.score import Objective
from kernvet.layout.policies.sets import spread
from kernvet.layout.policies.windows import LINE_BYTES, Windows, join

PARAMETERS = (
    *ext_tsp.CHAIN_PARAMETERS,
    Parameter("across_functions", 1, 0, 1, "whether functions may be cut and interleaved"),
    Parameter("window_bytes", 28672, 4096, 131072, "the code that a window of the trace touches"),
    Parameter("branches_a_miss", 64, 1, 256, "the taken branches that cost as much as a cache miss"),
    Parameter("cut_bytes", 12, 0, 64, "how much longer a cut makes the jumps that cross it"),
    Parameter("end_bytes", 64, 1, 256, "how much of a piece's end shares a line with its neighbour"),
    Parameter("run_bytes", 2048, 256, 16384, "the most code that moves as one to find emptier sets"),
)
# Joining is quadratic, so it takes the pieces that most windows touch. The rest follow their callers.
_MOST_JOINED = 8000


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
) -> Order:
    if not len(graph.trace):  # With counts alone, calls and returns are the only sign of what runs together.
        return ext_tsp.order(graph, forward_distance, backward_distance, split_threshold, 1, 1, across_functions)
    rules = Rules(Objective(forward_distance, backward_distance), True, split_threshold)
    sequence = cluster_chains(graph, ext_tsp.within_functions(graph, rules))
    windows = Windows(graph, [window_bytes // 2, window_bytes * 3 // 4, window_bytes, window_bytes * 2])
    falls = {(edge.source, edge.target): edge.count for edge in graph.edges if edge.kind is Transfer.BRANCH}
    with_pads = {block.function for block in graph.blocks if block.is_landing_pad and block.count}

    # A cut is worth trying where it could save more misses than the jump that it adds would cost.
    pieces, bonus = [[sequence[0]]], []
    for (block, following), apart in zip(pairwise(sequence), windows.apart(sequence[:-1], sequence[1:]), strict=True):
        jumps = falls.get((block, following), 0) / (branches_a_miss * windows.weight)
        is_whole = not across_functions or graph.blocks[block].function in with_pads
        if graph.is_entry(following) or (apart > jumps and not is_whole):
            pieces.append([])
            bonus.append(jumps)
        pieces[-1].append(following)

    def end(blocks: list[int], reach: int) -> list[int]:
        return blocks[: 1 + int(np.searchsorted(np.cumsum([graph.blocks[each].size for each in blocks[:16]]), reach))]

    traced = [number for number, piece in enumerate(pieces) if any(map(windows.has, piece))]
    heat = np.bitwise_count(windows.touching([pieces[number] for number in traced])).sum(1, dtype=np.int64)
    chosen = np.sort(np.argsort(-heat, kind="stable")[:_MOST_JOINED])
    joined, heat = [traced[each] for each in chosen], heat[chosen]
    extra = np.zeros(len(joined))
    for place, (number, following) in enumerate(pairwise(joined)):
        if following == number + 1 and not graph.is_entry(pieces[following][0]):
            extra[place] = bonus[number] + cut_bytes / LINE_BYTES * min(heat[place], heat[place + 1])
    # Two ends share a line if the code that a window touches reaches near enough to the joint, from either side.
    reaches = [end_bytes // 4, end_bytes * 3 // 4]
    heads, tails = (
        np.hstack(
            [
                windows.touching([end(pieces[n][::step], reach) for n in joined])
                for reach in [*reaches[::step], 4 * end_bytes]
            ]
        )
        for step in (1, -1)
    )
    strings = sorted(join(heads, tails, 3 * extra), key=lambda string: -heat[string].mean())
    numbers = dict.fromkeys([*(joined[item] for string in strings for item in string), *range(len(pieces))])
    sequence = [block for number in numbers for block in pieces[number]]
    return order_of_pieces(graph, spread(graph, windows, pieces_of(graph, sequence), run_bytes))
