"""Which threads run together, and who each of them is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernvet.spec.dtypes import Array

WARP = 32
# A thread's number in the grid is its block's, shifted by this, plus its own in the block.
BLOCK_SHIFT = 10
MAX_BLOCKS = 1 << (32 - BLOCK_SHIFT)

# Enough lanes to hide the cost of a numpy call, and few enough for registers to stay in cache.
_LANES_PER_BATCH = 16_384
_BLOCKS_PER_BATCH = 4_096
_SHARED_BYTES_PER_BATCH = 2 << 20

Dim3 = tuple[int, int, int]


def coordinates(linear: Array | int, extent: Dim3) -> tuple[Array | int, ...]:
    return linear % extent[0], linear // extent[0] % extent[1], linear // (extent[0] * extent[1])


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
    def lanes(self) -> Array:
        return np.arange(self.blocks * self.threads_per_block)

    @cached_property
    def block_in_batch(self) -> Array:
        return self.lanes // self.threads_per_block

    @cached_property
    def thread_in_block(self) -> Array:
        return self.lanes % self.threads_per_block

    @cached_property
    def lane_in_warp(self) -> Array:
        return self.thread_in_block % WARP

    @cached_property
    def warp_in_batch(self) -> Array:
        return np.asarray(self.block_in_batch * self.warps_per_block + self.thread_in_block // WARP)

    @cached_property
    def thread_in_grid(self) -> Array:
        return np.asarray((self.first_block + self.block_in_batch) << BLOCK_SHIFT | self.thread_in_block)


def batches(grid: Dim3, block: Dim3, shared_bytes: int) -> Iterator[Batch]:
    total = math.prod(grid)
    size = min(_LANES_PER_BATCH // math.prod(block), _BLOCKS_PER_BATCH, _SHARED_BYTES_PER_BATCH // max(1, shared_bytes))
    for first in range(0, total, size := max(1, size)):
        yield Batch(grid, block, first, min(size, total - first))


def _axes(name: str, whole: Callable[[Batch], tuple[Array | int, ...]]) -> dict[str, Callable[[Batch], Array | int]]:
    return {f"{name}.{letter}": lambda batch, axis=axis: whole(batch)[axis] for axis, letter in enumerate("xyz")}  # type: ignore[misc]


SPECIAL_REGISTERS: dict[str, Callable[[Batch], Array | int]] = {
    **_axes("%tid", lambda batch: coordinates(batch.thread_in_block, batch.block)),
    **_axes("%ctaid", lambda batch: coordinates(batch.first_block + batch.block_in_batch, batch.grid)),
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
