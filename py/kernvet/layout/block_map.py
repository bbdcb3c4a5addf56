"""One function's blocks before and after, for a report to draw."""

from kernvet.layout.graph import Graph, Order
from kernvet.spec.proto.figures_pb2 import BlockMap

_MOST_BLOCKS = 400


def block_map(graph: Graph, order: Order) -> BlockMap:
    """Of the hottest function that changes and is small enough to draw. Empty if there is none."""
    pieces, best, most = order.by_function(), BlockMap(), 0
    for function in graph.functions:
        if function.name not in pieces or len(function.blocks) > _MOST_BLOCKS:
            continue
        blocks = [graph.blocks[index] for index in function.blocks]
        positions = {block.id: position for position, block in enumerate(blocks)}
        new = [positions[block] for piece in pieces[function.name] for block in piece.blocks if block in positions]
        if (heat := sum(block.count * block.size for block in blocks)) > most and new != list(range(len(new))):
            sizes, counts = [block.size for block in blocks], [block.count for block in blocks]
            best, most = BlockMap(function=function.name, sizes=sizes, counts=counts, order=new), heat
    return best
