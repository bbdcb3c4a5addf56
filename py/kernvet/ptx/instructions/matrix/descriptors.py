"""Where a `wgmma` matrix descriptor puts each element in shared memory."""

from kernvet.ptx.instructions.decoder import Decoder, constant
from kernvet.spec.dtypes import S32
from kernvet.values.domain import Value
from kernvet.values.ops import Op

# Swizzling moves chunks of this many bytes, and descriptors count in them.
CHUNK = 16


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
