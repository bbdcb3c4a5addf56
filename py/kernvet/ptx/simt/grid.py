"""Which threads run together, and who each of them is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kernvet.spec.dtypes import Array

WARP = 32
# A thread's number in the grid is its block's, shifted by this, plus its own in the block.
BLOCK_SHIFT = 10
MAX_BLOCKS = 1 << (32 - BLOCK_SHIFT)

Dim3 = tuple[int, int, int]


def coordinates(linear: Array | int, extent: Dim3) -> tuple[Array | int, ...]:
    return linear % extent[0], linear // extent[0] % extent[1], linear // (extent[0] * extent[1])


class _Shape:
    def __init__(self, threads: int, blocks: int) -> None:
        self.lanes: Array = np.arange(blocks * threads)
        self.block: Array = self.lanes // threads
        self.thread: Array = self.lanes % threads
        self.lane: Array = self.thread % WARP
        self.own: Array = self.block << BLOCK_SHIFT | self.thread
        self.warp: Array = self.block * -(-threads // WARP) + self.thread // WARP
        self.lanes_of_warps: Array = np.bincount(self.warp, 1 << self.lane).astype(np.int64)


_shape_of = lru_cache(maxsize=8)(_Shape)


@dataclass(frozen=True)
class Batch:
    """Whole blocks that run at once. A lane is one of their threads, and each array here is by lane."""

    grid: Dim3
    block: Dim3
    first_block: int
    blocks: int

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)

    @property
    def warps_per_block(self) -> int:
        return -(-self.threads_per_block // WARP)

    @property
    def is_last(self) -> bool:
        return self.first_block + self.blocks == math.prod(self.grid)

    @cached_property
    def _shape(self) -> _Shape:
        return _shape_of(self.threads_per_block, self.blocks)

    @property
    def lanes(self) -> Array:
        return self._shape.lanes

    @property
    def block_in_batch(self) -> Array:
        return self._shape.block

    @property
    def thread_in_block(self) -> Array:
        return self._shape.thread

    @property
    def lane_in_warp(self) -> Array:
        return self._shape.lane

    @property
    def warp_in_batch(self) -> Array:
        return self._shape.warp

    @property
    def lanes_of_warps(self) -> Array:
        """By warp, a bit set of the lanes that it has."""
        return self._shape.lanes_of_warps

    @cached_property
    def thread_in_grid(self) -> Array:
        return np.asarray(self._shape.own + (self.first_block << BLOCK_SHIFT))


def batches(grid: Dim3, block: Dim3, size: int) -> Iterator[Batch]:
    total = math.prod(grid)
    for first in range(0, total, size):
        yield Batch(grid, block, first, min(size, total - first))


def _block_coordinates(batch: Batch) -> tuple[Array, ...]:
    return tuple(
        np.repeat(axis, batch.threads_per_block)
        for axis in coordinates(batch.first_block + np.arange(batch.blocks), batch.grid)
    )


def _axes(name: str, whole: Callable[[Batch], tuple[Array | int, ...]]) -> dict[str, Callable[[Batch], Array | int]]:
    return {f"{name}.{letter}": lambda batch, axis=axis: whole(batch)[axis] for axis, letter in enumerate("xyz")}  # type: ignore[misc]


SPECIAL_REGISTERS: dict[str, Callable[[Batch], Array | int]] = {
    **_axes("%tid", lambda batch: coordinates(batch.thread_in_block, batch.block)),
    **_axes("%ctaid", _block_coordinates),
    **_axes("%ntid", lambda batch: batch.block),
    **_axes("%nctaid", lambda batch: batch.grid),
    "%laneid": lambda batch: batch.lane_in_warp,
    "%warpid": lambda batch: batch.thread_in_block // WARP,
    "%lanemask_eq": lambda batch: 1 << batch.lane_in_warp,
    "%lanemask_lt": lambda batch: (1 << batch.lane_in_warp) - 1,
    "%lanemask_le": lambda batch: (2 << batch.lane_in_warp) - 1,
    "%lanemask_gt": lambda batch: -(2 << batch.lane_in_warp),
    "%lanemask_ge": lambda batch: -(1 << batch.lane_in_warp),
}
