"""Clusters: which blocks belong together, and the addresses by which they reach each other's shared memory."""

import math
from typing import NamedTuple

import numpy as np

from kernvet.ptx.parse.syntax import Function
from kernvet.ptx.simt.grid import Batch, Dim3, coordinates
from kernvet.spec.dtypes import Array

MOST_BLOCKS = 16
# An address from `mapa` has the block's rank, plus one, from this bit up. Any other is in the block's own memory.
RANK_SHIFT = 25
_END_OF_RANKS = MOST_BLOCKS + 1 << RANK_SHIFT
CLUSTER_DIRECTIVE = "reqnctapercluster"


def cluster_of(function: Function) -> Dim3:
    x, y, z = (*function.directives.get(CLUSTER_DIRECTIVE, ()), 1, 1, 1)[:3]
    return x, y, z


def span(cluster: Dim3, grid: Dim3) -> int:
    """A batch has whole clusters if it has a multiple of so many blocks."""
    last = max((axis for axis in range(3) if cluster[axis] > 1), default=0)
    return math.prod(grid[:last]) * cluster[last]


def is_mapped(addresses: Array) -> Array:
    return np.asarray((addresses >= 1 << RANK_SHIFT) & (addresses < _END_OF_RANKS))


def mapped(addresses: Array, ranks: Array | int | None) -> Array:
    """The same places in the blocks of these ranks. With none, the addresses as they are."""
    if ranks is None:
        return addresses
    return np.asarray(addresses % (1 << RANK_SHIFT) + (np.asarray(ranks, np.int64) + 1 << RANK_SHIFT))


class Clusters(NamedTuple):
    """Those of a batch. The arrays are by block of the batch, and `members` by cluster and rank."""

    shape: Dim3
    numbers: Array
    ranks: Array
    members: Array

    @classmethod
    def of(cls, batch: Batch, shape: Dim3) -> "Clusters":
        places = np.array(coordinates(batch.first_block + np.arange(batch.blocks), batch.grid))
        outer, inner = np.divmod(places, np.array(shape)[:, None])
        ranks = np.ravel_multi_index(tuple(inner[::-1]), shape[::-1])
        numbers = np.unique(np.ravel_multi_index(tuple(outer[::-1]), batch.grid[::-1]), return_inverse=True)[1]
        return cls(shape, numbers, ranks, np.lexsort((ranks, numbers)).reshape(-1, math.prod(shape)))

    def in_pair(self, blocks: Array, side: int | None) -> Array:
        """Two blocks are a pair if their ranks differ in the last bit. With no side, the blocks themselves."""
        return blocks if side is None else self.members[self.numbers[blocks], self.ranks[blocks] & ~1 | side]

    def owners(self, blocks: Array, addresses: Array) -> tuple[Array, Array]:
        """For addresses that these blocks use: whose memory each is in, and where in it."""
        ranks = (addresses >> RANK_SHIFT) - 1
        is_valid = is_mapped(addresses) & (ranks < self.members.shape[1])
        owners = np.where(is_valid, self.members[self.numbers[blocks], np.where(is_valid, ranks, 0)], blocks)
        return owners, np.where(is_valid, addresses % (1 << RANK_SHIFT), addresses)
