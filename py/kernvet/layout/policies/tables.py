"""A graph as arrays, for compiled loops."""

import numpy as np

from kernvet.layout.graph import Graph, Transfer
from kernvet.spec.dtypes import Array

NO_WAY = -1


class Tables:
    """Each array but `branches` and `calls` has a row for each block."""

    def __init__(self, graph: Graph) -> None:
        rows = (
            (
                each.function,
                each.id,
                each.size,
                each.jump_bytes,
                each.count,
                each.is_landing_pad,
                *(*each.ways, NO_WAY, NO_WAY)[:2],
            )
            for each in graph.blocks
        )
        columns = np.fromiter(rows, (np.int64, 8), len(graph.blocks)).T.copy()
        self.function, ids, self.size, self.jump_bytes, self.count = columns[:5]
        self.is_landing_pad = columns[5] > 0
        self.is_entry = np.diff(self.function, prepend=-1) != 0
        # Rows of a source, a target and a count.
        self.branches, self.calls = (
            np.fromiter(((e.source, e.target, e.count) for e in graph.edges if e.kind is kind), (np.int64, 3))
            for kind in (Transfer.BRANCH, Transfer.CALL)
        )
        # The two blocks that each can branch or fall to, and how often it did.
        self.ways = _find(_pairs(self.function, ids), _pairs(self.function[:, None], columns[6:].T))
        taken = _find(_pairs(*self.branches.T[:2]), _pairs(np.arange(len(ids))[:, None], self.ways))
        self.way_counts = np.append(self.branches[:, 2], 0)[taken]

    def falls(self, before: Array, after: Array) -> Array:
        """For each pair of blocks, how often the first would fall through to the second."""
        return np.asarray((self.way_counts[before] * (self.ways[before] == after[:, None])).sum(1))


def _pairs(first: Array, second: Array) -> Array:
    return np.asarray((first << 32) + second)


def _find(keys: Array, wanted: Array) -> Array:
    """The place in `keys` of each of `wanted`, or -1."""
    if not len(keys):
        return np.full(wanted.shape, -1)
    ranked = np.argsort(keys)
    places = ranked[np.searchsorted(keys[ranked], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[places] == wanted, places, -1)
