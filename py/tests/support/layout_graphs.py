"""Control-flow graphs for the layout tests."""

import random
from collections import Counter

from kernvet.layout.graph import Block, Edge, Function, Graph, Transfer


def graph_from(functions, edges, landing_pads=()):
    """`functions` maps a name to its blocks' sizes. An edge is (source, target, count[, kind]) with (name, id) ends."""
    index = {}
    for name, sizes in functions.items():
        for block in range(len(sizes)):
            index[name, block] = len(index)
    made = [Edge(index[source], index[target], *rest) for source, target, *rest in edges]
    into, out_of = Counter(), Counter()
    for edge in made:
        into[edge.target, edge.kind] += edge.count
        out_of[edge.source, edge.kind] += edge.count
    numbers = {name: number for number, name in enumerate(functions)}
    blocks = [
        Block(
            numbers[name],
            block,
            functions[name][block],
            max(flow[at, kind] for flow in (into, out_of) for kind in Transfer),
            (name, block) in landing_pads,
        )
        for (name, block), at in index.items()
    ]
    spans = [Function(name, range(index[name, 0], index[name, 0] + len(sizes))) for name, sizes in functions.items()]
    return Graph(spans, blocks, made)


def one_function(sizes, edges):
    return graph_from({"f": sizes}, [(("f", source), ("f", target), count) for source, target, count in edges])


def spelt(order):
    return " / ".join(" ".join([piece.function, *map(str, piece.blocks)]) for piece in order.pieces)


def huge_switch(arms):
    """Block 1 jumps to every arm, and every arm jumps back."""
    edges = [(0, 1, 1)]
    for arm in range(2, arms + 2):
        edges += [(1, arm, 100), (arm, 1, 100)]
    return one_function([8] * (arms + 2), edges)


def branchy_edges(blocks, rng):
    """Mostly short forward branches, with some loops."""
    edges = {}
    for block in range(blocks - 1):
        edges[block, block + 1] = rng.randrange(1, 1000)
        if rng.random() < 0.6:
            target = min(blocks - 1, max(1, block + rng.randrange(-4, 9)))
            edges[block, target] = rng.randrange(1, 1000)
    return [(source, target, count) for (source, target), count in edges.items()]


def one_long_function(blocks):
    rng = random.Random(0)
    return one_function([rng.randrange(2, 40) for _ in range(blocks)], branchy_edges(blocks, rng))


def many_functions(blocks, each=25):
    rng = random.Random(0)
    names = [f"f{number}" for number in range(blocks // each)]
    edges = []
    for name in names:
        edges += [((name, source), (name, target), count) for source, target, count in branchy_edges(each, rng)]
        for _ in range(2):
            edges.append(((name, rng.randrange(each)), (rng.choice(names), 0), rng.randrange(1, 1000), Transfer.CALL))
    return graph_from({name: [rng.randrange(2, 40) for _ in range(each)] for name in names}, edges)
