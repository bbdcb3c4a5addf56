"""Orders whole chains by call-chain clustering: each follows its hottest caller, and dense clusters come first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kernvet.layout.graph import Graph, Transfer
from kernvet.layout.policies.score import extent

_LARGEST_CLUSTER = 1 << 21  # bytes: one huge page
_WORST_DILUTION = 8


@dataclass(eq=False, slots=True)
class _Cluster:
    """A linked list of chains. A cluster that was merged away points to the one that took it."""

    first: int
    last: int
    count: int
    size: int
    merged_into: "_Cluster | None" = None

    def root(self) -> "_Cluster":
        cluster = self
        while (parent := cluster.merged_into) is not None:
            cluster.merged_into = parent.merged_into or parent
            cluster = parent
        return cluster


def weigh(graph: Graph, chain: Sequence[int]) -> tuple[int, int]:
    """Block executions, and bytes."""
    return sum(graph.blocks[block].count for block in chain), sum(extent(graph, block) for block in chain)


def density(graph: Graph, chain: Sequence[int]) -> float:
    count, size = weigh(graph, chain)
    return count / size


def cluster_chains(graph: Graph, chains: Sequence[Sequence[int]]) -> list[int]:
    """The blocks of all the chains, in one sequence."""
    clusters = [_Cluster(index, index, *weigh(graph, chain)) for index, chain in enumerate(chains)]
    callers = _callers(graph, chains)
    following: dict[int, int] = {}
    for callee in sorted(callers, key=lambda chain: (-callers[chain].total(), chain)):
        cluster = clusters[callee].root()
        for caller, _ in callers[callee].most_common():
            host = clusters[caller].root()
            if host is not cluster and _worth_joining(host, cluster):
                following[host.last] = cluster.first
                host.last = cluster.last
                host.count += cluster.count
                host.size += cluster.size
                cluster.merged_into = host
                break
    sequence: list[int] = []
    for cluster in sorted((c for c in clusters if c.merged_into is None), key=lambda c: -c.count / c.size):
        index: int | None = cluster.first
        while index is not None:
            sequence += chains[index]
            index = following.get(index)
    return sequence


def _callers(graph: Graph, chains: Sequence[Sequence[int]]) -> dict[int, Counter[int]]:
    chain_of = {block: index for index, chain in enumerate(chains) for block in chain}
    callers: dict[int, Counter[int]] = defaultdict(Counter)
    for edge in graph.edges:
        source, target = chain_of.get(edge.source), chain_of.get(edge.target)
        if source is not None and target is not None and source != target and edge.kind is not Transfer.RETURN:
            callers[target][source] += edge.count
    return callers


def _worth_joining(host: _Cluster, cluster: _Cluster) -> bool:
    size = host.size + cluster.size
    return size <= _LARGEST_CLUSTER and _WORST_DILUTION * (host.count + cluster.count) / size >= host.count / host.size
