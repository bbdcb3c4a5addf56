"""`tcgen05.ld` and `tcgen05.st`, between a warp's registers and its quarter of tensor memory."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step
from kernvet.ptx.instructions.matrix.fragments import by_warp, require_whole_warps
from kernvet.ptx.instructions.matrix.tcgen05.allocation import COLUMN_MASK, LANE_SHIFT, addresses_of
from kernvet.ptx.instructions.runs import regroup, transpose
from kernvet.ptx.memory import access
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR
from kernvet.ptx.parse.syntax import Operand
from kernvet.ptx.simt.columns import stack
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.spec.dtypes import U32, Array
from kernvet.spec.verdicts import Kind

_HALVES = "16x32bx2"
# By shape: the registers in one repeat, and from a thread and a register to the lane and the column.
_SHAPES: dict[str, tuple[int, Callable[[Array, Array], tuple[Array, Array]]]] = {
    "32x32b": (1, lambda thread, at: (thread, at)),
    _HALVES: (1, lambda thread, at: (thread % 16, at)),
    "16x64b": (1, lambda thread, at: (thread // 4 + thread % 2 * 8, thread // 2 % 2 + 2 * at)),
    "16x128b": (2, lambda thread, at: (thread // 4 + at % 2 * 8, thread % 4 + at // 2 * 4)),
    "16x256b": (4, lambda thread, at: (thread // 4 + at // 2 % 2 * 8, thread % 4 * 2 + at % 2 + at // 4 * 8)),
}


class _Cells:
    """Those that each thread's registers stand for. A packed register has the low halves of two."""

    def __init__(self, decoder: Decoder, is_load: bool) -> None:
        self._decoder, shape = decoder, decoder.require(*_SHAPES)
        per_repeat, place = _SHAPES[shape]
        count = per_repeat * decoder.choose({f"x{1 << power}": 1 << power for power in range(8)})
        parts = 2 if decoder.take("pack::16b" if is_load else "unpack::16b") else 1
        decoder.require("b32")
        operands = list(decoder.operands(3 if shape == _HALVES else 2))
        self.registers: tuple[Operand, ...] = decoder.items(operands.pop(0 if is_load else -1), count)
        read, offset = decoder.address(operands[0])
        self._read, self._offset = read, offset
        threads, cells = np.arange(WARP)[:, None], np.arange(count * parts)
        rows, columns = place(threads, cells // parts)
        split = threads // 16 * decoder.integer(operands[1]) if shape == _HALVES else 0
        self._rows, self._columns = np.broadcast_arrays(rows, columns * parts + cells % parts + split)
        queue = order.TENSOR_LOADS if is_load else order.TENSOR_STORES
        self.access = Access(decoder.instruction, TENSOR, 4 // parts, kind=queue)

    def __call__(self, lanes: Lanes) -> tuple[Lanes, Array]:
        """A lane for each cell, and its address. The hardware takes a warp's own quarter, whichever is named."""
        decoder = self._decoder
        require_whole_warps(decoder, lanes)
        starts = (by_warp(decoder, lanes, self._read(lanes), "an address") + self._offset).repeat(WARP)[:, None]
        rows = (starts >> LANE_SHIFT) % WARP + self._rows[lanes.lane_ids]
        if (is_outside := (rows >= WARP).any(1)).any():
            message = "a warp reaches beyond its own 32 lanes of tensor memory"
            raise decoder.refuse(lanes, is_outside, Kind.OUT_OF_BOUNDS_READ, message)
        quarters = lanes.warps[:, None] % lanes.machine.batch.warps_per_block % 4
        columns = (starts & COLUMN_MASK) + self._columns[lanes.lane_ids]
        addresses = addresses_of(decoder, lanes, WARP * quarters + rows, columns, order.OF_WARP)
        return lanes.repeated(addresses.shape[1]), addresses.ravel()


def load(decoder: Decoder) -> Step:
    cells = _Cells(decoder, is_load=True)
    writers = [decoder.writer(register, U32) for register in cells.registers]

    def step(lanes: Lanes) -> None:
        owners, addresses = cells(lanes)
        loaded = access.load(owners, cells.access, addresses).reshape((lanes.count, -1))
        words = transpose(decoder.domain, regroup(decoder, loaded, 4))
        for position, write in enumerate(writers):
            write(lanes, words[position])

    return step


def store(decoder: Decoder) -> Step:
    cells = _Cells(decoder, is_load=False)
    readers = [decoder.reader(register, U32) for register in cells.registers]

    def step(lanes: Lanes) -> None:
        machine, domain = lanes.machine, decoder.domain
        # What a warp stores comes of what it has loaded, so it has waited for those loads.
        if machine.path is None:
            machine.ordering.add_events(lanes.threads, order.TENSOR_LOADS)
        words = transpose(domain, stack(domain, [read(lanes) for read in readers], lanes.count))
        owners, addresses = cells(lanes)
        access.store(owners, cells.access, addresses, 0, [regroup(decoder, words, cells.access.size).reshape((-1,))])

    return step
