"""Block scaling: each stretch of a factor along K has a scale, which is a byte in tensor memory."""

from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder
from kernvet.ptx.instructions.matrix.tcgen05.allocation import COLUMN_MASK, LANE_SHIFT, addresses_of
from kernvet.ptx.instructions.runs import transpose
from kernvet.ptx.memory.access import load
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR, TENSOR_LANES
from kernvet.ptx.parse.syntax import Operand
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PIPELINED, PRODUCTS
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.ops import Op

QUARTERS = TENSOR_LANES // WARP
# By kind and modifier, how many scales a row has.
_COUNTS = {
    "kind::mxf8f6f4": {"": 1, "scale_vec::1X": 1, "block32": 1},
    "kind::mxf4": {"": 2, "scale_vec::2X": 2, "block32": 2},
    "kind::mxf4nvf4": {"scale_vec::2X": 2, "block32": 2, "scale_vec::4X": 4, "block16": 4},
}
KINDS = tuple(_COUNTS)
_POWERS_OF_TWO, _E4M3 = dtypes.BY_NAME["f8e8m0fnu"], dtypes.BY_NAME["f8e4m3fn"]


class Selection(NamedTuple):
    """What an instruction descriptor says of the scales: the first byte of A's and of B's, and their type."""

    a: int
    b: int
    are_powers_of_two: bool


class Scales:
    def __init__(self, decoder: Decoder, kind: str, of_a: Operand, of_b: Operand) -> None:
        counts = _COUNTS[kind]
        if (count := counts.get(decoder.take(*counts))) is None:
            raise decoder.unsupported()
        self._decoder, self._count, self._a, self._b = decoder, count, of_a, of_b

    def applied(self, lanes: Lanes, a: Value, b: Value, selection: Selection, side: int | None) -> tuple[Value, Value]:
        """Both are f32, and gain an axis of quarters: each has its own rows of A, and its own copy of B's scales."""
        decoder, count, (k, n) = self._decoder, self._count, b.shape[1:]
        if selection.a % count or selection.b % count or not (selection.are_powers_of_two or count == 4):
            message = "the instruction descriptor's scales do not fit the instruction"
            raise decoder.refuse(lanes, np.ones(lanes.count, bool), Kind.CRASH, message)
        rows = np.arange(TENSOR_LANES).reshape(QUARTERS, WARP)
        of_a = self._load(lanes, self._a, rows, selection.a, selection, side)
        of_b = self._load(lanes, self._b, np.arange(n)[None], selection.b, selection, side)
        domain, stretches = decoder.domain, (count, k // count)
        a = domain.apply(Op.MUL, a.reshape((-1, QUARTERS, WARP, *stretches)), of_a[..., None])
        of_b = transpose(domain, of_b)[..., None, :]
        b = domain.apply(Op.MUL, b.reshape((-1, 1, *stretches, n)), of_b)
        return a.reshape((-1, WARP, k)), b.reshape((-1, k, n))

    def _load(
        self, lanes: Lanes, operand: Operand, indices: Array, first: int, selection: Selection, side: int | None
    ) -> Value:
        """[lane, quarter, index, scale]. Each 32 indices fill one column."""
        decoder = self._decoder
        starts = decoder.addresses(operand)(lanes)[:, None, None]
        if (is_misaligned := starts.ravel() >> LANE_SHIFT != 0).any():
            raise decoder.refuse(lanes, is_misaligned, Kind.MISALIGNED_ACCESS, "scales must start at the first lane")
        rows, columns = WARP * np.arange(QUARTERS)[:, None] + indices % WARP, (starts & COLUMN_MASK) + indices // WARP
        addresses = (
            addresses_of(decoder, lanes, rows, columns, PRODUCTS, side)[..., None] + first + np.arange(self._count)
        )
        owners = lanes.repeated(addresses[0].size)
        loaded = load(
            owners, Access(decoder.instruction, TENSOR, 1, kind=PRODUCTS | PIPELINED, side=side), addresses.ravel()
        )
        loaded = loaded.reshape(addresses.shape)
        if selection.are_powers_of_two:
            return decoder.domain.convert(loaded.view(_POWERS_OF_TWO), F32)
        return decoder.domain.apply(Op.ABS, decoder.domain.convert(loaded.view(_E4M3), F32))
