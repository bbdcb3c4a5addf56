"""Ext-TSP within functions, and cache-directed sort, the function order of BOLT and lld, between them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

from kernvet.layout.graph import Graph, Order, Transfer, order_of
from kernvet.layout.policies import ext_tsp
from kernvet.layout.policies.chains import Rules
from kernvet.layout.policies.clusters import weigh
from kernvet.layout.policies.policy import Parameter
from kernvet.layout.policies.score import Objective, extent

PARAMETERS = (
    *ext_tsp.CHAIN_PARAMETERS,
    Parameter("cache_entries", 16, 1, 1024, "pages that the modelled cache holds"),
    Parameter("page_bytes", 2048, 64, 1 << 21, "the size of each"),
    Parameter("longest_chain", 128, 2, 1024, "functions"),
)
_DISTANCE_POWER = _FREQUENCY_SCALE = 0.25


@dataclass(eq=False)
class _Chain:
    blocks: list[int]
    count: int
    size: int
    functions: int = 1
    # The calls to and from each other chain.
    calls: dict["_Chain", list[tuple[int, int, int]]] = field(default_factory=lambda: defaultdict(list))


def order(
    graph: Graph,
    forward_distance: int,
    backward_distance: int,
    split_threshold: int,
    cache_entries: int,
    page_bytes: int,
    longest_chain: int,
) -> Order:
    rules = Rules(Objective(forward_distance, backward_distance), True, split_threshold)
    chains = [_Chain(blocks, *weigh(graph, blocks)) for blocks in ext_tsp.within_functions(graph, rules)]
    chain_of, offset = {block: chain for chain in chains for block in chain.blocks}, dict[int, int]()
    for chain in chains:
        at = 0
        for block in chain.blocks:
            offset[block], at = at, at + extent(graph, block)
    for edge in graph.edges:
        caller, callee = chain_of.get(edge.source), chain_of.get(edge.target)
        if edge.kind is Transfer.CALL and caller and callee and caller is not callee:
            for one, two in ((caller, callee), (callee, caller)):
                one.calls[two].append((edge.source, edge.target, edge.count))
    total_count, total_size = sum(chain.count for chain in chains), sum(chain.size for chain in chains)

    def misses(count: int, size: int) -> float:
        """A page is missed if none of the last few fetches was from it."""
        return count * max(0.0, 1 - count / size * page_bytes / total_count) ** cache_entries

    def gain(first: _Chain, second: _Chain) -> float:
        def address(block: int) -> int:
            return offset[block] + first.size * (chain_of[block] is second)

        nearness = sum(
            count
            * (max(0.1, abs(address(source) - address(target))) ** -_DISTANCE_POWER - total_size**-_DISTANCE_POWER)
            for source, target, count in first.calls[second]
        )
        apart = misses(first.count, first.size) + misses(second.count, second.size)
        saved = apart - misses(first.count + second.count, first.size + second.size)
        return float(nearness + _FREQUENCY_SCALE * saved) / min(first.size, second.size)

    queue: list[tuple[float, int, int, int]] = []

    def offer(one: _Chain) -> None:
        for two in one.calls:
            if (functions := one.functions + two.functions) <= longest_chain:
                best = max((gain(a, b), a.blocks[0], b.blocks[0]) for a, b in ((one, two), (two, one)))
                if best[0] > 0:
                    heapq.heappush(queue, (-best[0], *best[1:], functions))

    for chain in chains:
        offer(chain)
    while queue:
        _, head, other_head, functions = heapq.heappop(queue)
        first, second = chain_of[head], chain_of[other_head]
        if first is second or first.functions + second.functions != functions:
            continue
        for block in second.blocks:
            chain_of[block], offset[block] = first, offset[block] + first.size
        _absorb(first, second)
        offer(first)
    merged = sorted(dict.fromkeys(chain_of.values()), key=lambda chain: -chain.count / chain.size)
    return order_of(graph, [block for chain in merged for block in chain.blocks])


def _absorb(first: _Chain, second: _Chain) -> None:
    first.blocks += second.blocks
    first.count += second.count
    first.size += second.size
    first.functions += second.functions
    for neighbour, calls in second.calls.items():
        del neighbour.calls[second]
        if neighbour is not first:
            first.calls[neighbour] += calls
            neighbour.calls[first] += calls
