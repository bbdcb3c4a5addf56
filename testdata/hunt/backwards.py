"""A layout policy with much room for improvement: after each entry, it places the blocks from last to first."""

from kernvet.layout.graph import order_of
from kernvet.layout.policies import Parameter

PARAMETERS = (Parameter("fewest", 1, 1, 4, "a block that ran less often is cold"),)


def order(graph, fewest):
    placed = []
    for function in graph.functions:
        entry, *others = function.blocks
        if graph.blocks[entry].count:
            placed += [entry, *(block for block in reversed(others) if graph.blocks[block].count >= fewest)]
    return order_of(graph, placed)
