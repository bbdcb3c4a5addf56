"""The Ext-TSP objective (Newell and Pupyrev, "Improved basic block reordering"), with Propeller's weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernvet.layout.graph import Edge, Graph, Transfer

FALL_THROUGH = 10


@dataclass(frozen=True)
class Objective:
    """An edge earns ten times its count by falling through, else up to its count by being short."""

    forward_distance: int = 1024
    backward_distance: int = 680

    def of_jump(self, distance: int, is_branch: bool) -> float:
        """The score of one execution of an edge that spans `distance` bytes."""
        if distance > 0:
            return 1 - distance / self.forward_distance if distance < self.forward_distance else 0
        if distance < 0:
            return 1 + distance / self.backward_distance if -distance < self.backward_distance else 0
        return FALL_THROUGH if is_branch else 1

    def of_sequence(self, graph: Graph, sequence: Sequence[int], edges: Iterable[Edge]) -> float:
        """The score of those `edges` that join blocks of `sequence`."""
        start: dict[int, int] = {}
        offset = 0
        for block in sequence:
            start[block] = offset
            offset += extent(graph, block)
        return sum(
            edge.count
            * self.of_jump(start[edge.target] - start[edge.source] + skew(graph, edge), edge.kind is Transfer.BRANCH)
            for edge in edges
            if edge.source in start and edge.target in start
        )


def extent(graph: Graph, block: int) -> int:
    """An empty block counts as a byte, so that an offset names one block."""
    return graph.blocks[block].size or 1


def skew(graph: Graph, edge: Edge) -> int:
    """An edge's length less the distance between its blocks' starts. A call is taken to lie in mid-block."""
    if edge.kind is Transfer.CALL:
        return -(extent(graph, edge.source) // 2)
    into_target = extent(graph, edge.target) // 2 if edge.kind is Transfer.RETURN else 0
    return into_target - extent(graph, edge.source)
