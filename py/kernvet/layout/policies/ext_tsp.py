"""Propeller's policy: Ext-TSP over the blocks that ran, the rest split off, and callees after their callers."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kernvet.layout.graph import Edge, Function, Graph, Order, Transfer, order_of
from kernvet.layout.policies.chains import LONGEST_CUT_CHAIN, Rules, merge_chains
from kernvet.layout.policies.clusters import cluster_chains, density
from kernvet.layout.policies.policy import Parameter
from kernvet.layout.policies.score import Objective

CHAIN_PARAMETERS = (
    Parameter("forward_distance", Objective.forward_distance, 1, 65536, "bytes within which a forward jump scores"),
    Parameter("backward_distance", Objective.backward_distance, 1, 65536, "bytes within which a backward jump scores"),
    Parameter("split_threshold", 0, 0, LONGEST_CUT_CHAIN, "the longest chain that is tried at every cut"),
)
PARAMETERS = (
    *CHAIN_PARAMETERS,
    Parameter("split_chains", 1, 0, 1, "whether a chain may be cut to merge it with another"),
    Parameter("split_functions", 1, 0, 1, "whether blocks that never ran move out of their function"),
    Parameter("across_functions", 0, 0, 1, "whether calls and returns score too, and functions may interleave"),
)


def order(
    graph: Graph,
    forward_distance: int,
    backward_distance: int,
    split_chains: int,
    split_threshold: int,
    split_functions: int,
    across_functions: int,
) -> Order:
    rules = Rules(Objective(forward_distance, backward_distance), bool(split_chains), split_threshold)
    edges = [edge for edge in graph.edges if _ran(graph, edge)]
    chains: list[list[int]] = []
    for function, hot, branches in _functions_that_ran(graph):
        # All the landing pads of a function must lie in one piece.
        if across_functions and split_functions and sum(graph.blocks[block].is_landing_pad for block in hot) < 2:
            chains += _forced_runs(hot, branches)
        else:
            cold = [] if split_functions else sorted(set(function.blocks).difference(hot))
            chains.append(_order_function(graph, hot, branches, rules) + cold)
    if across_functions:
        chains = merge_chains(graph, chains, edges, rules, keep_first=False)
    return order_of(graph, cluster_chains(graph, chains))


def within_functions(graph: Graph, rules: Rules, most_blocks: float = math.inf) -> list[list[int]]:
    """For each function that ran, its blocks that did, in their best order.

    Once the hottest functions add up to `most_blocks`, the others get only their fall-throughs.
    """
    functions = [(hot, branches) for _, hot, branches in _functions_that_ran(graph)]
    orders, done = {}, 0
    for hot, branches in sorted(functions, key=lambda function: -density(graph, function[0])):
        is_careful = done < most_blocks
        orders[hot[0]] = _order_function(graph, hot, branches, rules) if is_careful else _chained(hot, branches)
        done += len(hot)
    return [orders[hot[0]] for hot, _ in functions]


def _chained(hot: list[int], branches: Sequence[Edge]) -> list[int]:
    """Pettis and Hansen's order: the heaviest edges that can fall through do."""
    following, other_end, heads = {}, {block: block for block in hot}, set(hot[1:])
    for edge in sorted(branches, key=lambda edge: -edge.count):
        if edge.source not in following and edge.target in heads and other_end[edge.source] != edge.target:
            following[edge.source] = edge.target
            heads.remove(edge.target)
            first, last = other_end[edge.source], other_end[edge.target]
            other_end[first], other_end[last] = last, first
    sequence = []
    for head in (hot[0], *sorted(heads)):
        sequence.append(head)
        while sequence[-1] in following:
            sequence.append(following[sequence[-1]])
    return sequence


def _functions_that_ran(graph: Graph) -> Iterator[tuple[Function, list[int], list[Edge]]]:
    branches: dict[int, list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        if edge.kind is Transfer.BRANCH and _ran(graph, edge):
            branches[graph.blocks[edge.source].function].append(edge)
    for index, function in enumerate(graph.functions):
        if hot := _hot_blocks(graph, function):
            yield function, hot, branches[index]


def _ran(graph: Graph, edge: Edge) -> bool:
    return edge.count > 0 and graph.blocks[edge.source].count > 0 and graph.blocks[edge.target].count > 0


def _hot_blocks(graph: Graph, function: Function) -> list[int]:
    """The blocks that ran, with the entry, and with every landing pad if one of them ran."""
    blocks = graph.blocks
    hot = {index for index in function.blocks if blocks[index].count}
    pads = {index for index in function.blocks if blocks[index].is_landing_pad}
    if hot & pads:
        hot |= pads
    return sorted(hot | {function.blocks.start}) if hot else []


def _order_function(graph: Graph, hot: list[int], branches: Sequence[Edge], rules: Rules) -> list[int]:
    first, *others = merge_chains(graph, _forced_runs(hot, branches), branches, rules, keep_first=True)
    others.sort(key=lambda chain: -density(graph, chain))
    merged = first + [block for chain in others for block in chain]
    # A greedy order can lose to the compiler's.
    return max(hot, merged, key=lambda sequence: rules.objective.of_sequence(graph, sequence, branches))


def _forced_runs(hot: Sequence[int], branches: Sequence[Edge]) -> list[list[int]]:
    """Paths along edges that are the only way out of one block and into the next. The entry's comes first."""
    ways_out = Counter(edge.source for edge in branches)
    ways_in = Counter(edge.target for edge in branches)
    following = {
        edge.source: edge.target
        for edge in branches
        if ways_out[edge.source] == ways_in[edge.target] == 1 and edge.target != hot[0]
    }
    followers = set(following.values())
    unplaced = set(hot)
    runs = []
    # What is left after the paths lies on cycles, and each is opened at its first block.
    for head in sorted(hot, key=lambda block: block in followers):
        run = []
        block: int | None = head
        while block is not None and block in unplaced:
            unplaced.remove(block)
            run.append(block)
            block = following.get(block)
        if run:
            runs.append(run)
    return sorted(runs)
