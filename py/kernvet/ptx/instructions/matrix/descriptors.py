"""Where a matrix descriptor of `wgmma` or `tcgen05.mma` puts each element in shared memory."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, constant
from kernvet.ptx.instructions.runs import load_runs, transpose
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PRODUCTS
from kernvet.spec.dtypes import S32, S64, Array, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

# Swizzling moves chunks of this many bytes, and descriptors count in them.
CHUNK = 16
K_BYTES = 32


class Descriptor:
    """A row runs along the axis that is contiguous in memory, K or else M or N."""

    def __init__(self, decoder: Decoder, bits: Value, is_k_major: bool) -> None:
        self._apply = apply = decoder.apply
        low, high = (half.view(S32) for half in decoder.unpack(bits, 2))

        def field(word: Value, shift: int, mask: int) -> Value:
            return apply(Op.AND, apply(Op.SHIFT_RIGHT, word, shift), mask)

        self._start, leading, stride = field(low, 0, 0x3FFF), field(low, 16, 0x3FFF), field(high, 0, 0x3FFF)
        self._first_row = field(high, 17, 7)
        # A row of the swizzle pattern has 1, 8, 4 or 2 chunks, by the top two bits.
        self._width_shift = apply(Op.AND, apply(Op.NEG, field(high, 30, 3)), 3)
        self._in_row = apply(Op.SUB, apply(Op.SHIFT_LEFT, constant(1, S32), self._width_shift), 1)
        # Eight such rows are contiguous. The two offsets lead from one such block to its neighbours.
        self._down, self._across = stride, leading
        if not is_k_major:
            is_swapped, select = apply(Op.EQ, self._width_shift, 0), decoder.domain.select
            self._down, self._across = select(is_swapped, leading, stride), select(is_swapped, stride, leading)

    def addresses(self, rows: Value, chunks: Value) -> Value:
        """All are s32, and broadcast."""
        apply, plain = self._apply, self._start
        for term in (
            apply(Op.MUL, apply(Op.SHIFT_RIGHT, rows, 3), self._down),
            apply(Op.SHIFT_LEFT, apply(Op.AND, rows, 7), self._width_shift),
            apply(Op.MUL, apply(Op.SHIFT_RIGHT, chunks, self._width_shift), self._across),
            apply(Op.AND, chunks, self._in_row),
        ):
            plain = apply(Op.ADD, plain, term)
        swizzle = apply(Op.AND, apply(Op.SUB, apply(Op.SHIFT_RIGHT, plain, 3), self._first_row), self._in_row)
        return apply(Op.MUL, apply(Op.XOR, plain, swizzle), CHUNK)


def shared_factor(
    decoder: Decoder,
    owners: Callable[[int], Lanes],
    bits: Array,
    first: Array | int,
    extent: int,
    dtype: DType,
    is_left: bool,
    is_k_major: bool,
    side: int | None = None,
) -> Value:
    """For each descriptor, `extent` rows of A or columns of B. `owners` gives lanes for so many reads of each."""
    count, k = CHUNK // dtype.itemsize, K_BYTES // dtype.itemsize
    if is_k_major:
        rows, chunks = first + np.arange(extent)[:, None], np.arange(k // count)
    else:
        rows, chunks = np.arange(k)[:, None], (first + np.arange(0, extent, count)) // count
    descriptor = Descriptor(decoder, bits[:, None, None], is_k_major)
    addresses = np.asarray(descriptor.addresses(rows.astype(S32), chunks.astype(S32)), S64)
    access = Access(decoder.instruction, "shared", dtype.itemsize, count, PRODUCTS, side=side)
    runs = load_runs(decoder, owners(addresses[0].size), access, addresses.ravel())
    matrices = runs.reshape((*addresses.shape[:2], -1)).view(dtype)
    return matrices if is_k_major == is_left else transpose(decoder.domain, matrices)
