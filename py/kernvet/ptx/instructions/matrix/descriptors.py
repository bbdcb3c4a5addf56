"""Where a `wgmma` matrix descriptor puts each element in shared memory."""

import numpy as np

from kernvet.spec.dtypes import Array

# Swizzling moves chunks of this many bytes, and descriptors count in them.
CHUNK = 16
# By the top two bits of a descriptor: the chunks in a row of the swizzle pattern.
_WIDTHS = np.array([1, 8, 4, 2])


def chunk_addresses(descriptors: Array, rows: Array, chunks: Array, is_k_major: bool) -> Array:
    """A row runs along the axis that is contiguous in memory, K or else M or N. The arrays broadcast."""
    start, leading, stride = (descriptors >> shift & 0x3FFF for shift in (0, 16, 32))
    first_row, width = descriptors >> 49 & 7, _WIDTHS[descriptors >> 62 & 3]
    # Eight rows of `width` chunks are contiguous. The two offsets lead from one such block to its neighbours.
    swapped = (width == 1) & (not is_k_major)
    down, across = np.where(swapped, leading, stride), np.where(swapped, stride, leading)
    plain = start + rows // 8 * down + rows % 8 * width + chunks // width * across + chunks % width
    return np.asarray((plain ^ (plain // 8 - first_row) % width) * CHUNK)
