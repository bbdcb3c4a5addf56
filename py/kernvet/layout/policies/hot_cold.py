"""The simplest policy: blocks keep the compiler's order, rare ones move out, and dense functions come first."""

from kernvet.layout.graph import Graph, Order, order_of
from kernvet.layout.policies.clusters import density
from kernvet.layout.policies.policy import Parameter

PARAMETERS = (Parameter("fewest_executions", 1, 1, 1 << 20, "a block that ran less often is cold"),)


def order(graph: Graph, fewest_executions: int) -> Order:
    parts = []
    for function in graph.functions:
        if hot := {block for block in function.blocks if graph.blocks[block].count >= fewest_executions}:
            parts.append(sorted(hot | {function.blocks.start}))
    parts.sort(key=lambda part: -density(graph, part))
    return order_of(graph, [block for part in parts for block in part])
