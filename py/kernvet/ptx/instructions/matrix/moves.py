"""`ldmatrix`, `stmatrix` and `movmatrix`, which move 8 by 8 tiles of 16-bit elements."""

from collections.abc import Sequence

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.fragments import Result, Source, note_store, require_whole_warps
from kernvet.ptx.instructions.runs import load_runs, store_runs
from kernvet.ptx.loop import exchanges
from kernvet.ptx.loop.traces import Trace
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import OF_WARP
from kernvet.spec.dtypes import U16, U32, Array
from kernvet.values.domain import Value

_ROW_BYTES = 16


def _take_tile(decoder: Decoder) -> None:
    for modifier in ("sync", "m8n8", "b16"):
        decoder.require(modifier)
    decoder.take("aligned")


def loaded_tiles(
    trace: Trace, address: Value, offset: int, count: int, is_transposed: bool, kind: int
) -> Sequence[Value]:
    handlers = exchanges.load_tiles, exchanges.load_tiles_of_terms
    fields = {"immediate": offset, "size": 2 if is_transposed else 4, "count": count, "access": kind}
    return trace.emit(handlers, [trace.in_a_row(address)], [U32] * count, [], True, **fields)


class _Tiles:
    def __init__(self, decoder: Decoder) -> None:
        _take_tile(decoder)
        decoder.take("shared", "shared::cta")
        self._decoder, self._count = decoder, decoder.choose({"x1": 1, "x2": 2, "x4": 4})
        # Only a transposition takes words apart. Tiles may as well hold tf32 or bytes.
        is_transposed = decoder.take("trans")
        dtype = U16 if is_transposed else U32
        layout = layouts.squares(self._count, 2).transposed if is_transposed else layouts.squares(self._count, 1)
        self._access = Access(decoder.instruction, "shared", dtype.itemsize, _ROW_BYTES // dtype.itemsize, OF_WARP)
        registers, self._pointer = decoder.operands(2)[:: 1 if decoder.opcode == "ldmatrix" else -1]
        self._held, self._address = (decoder, registers, layout, dtype), decoder.addresses(self._pointer)

    def _rows_of(self, lanes: Lanes) -> tuple[Lanes, Array]:
        """The first lanes of each warp give the address of one row each."""
        require_whole_warps(self._decoder, lanes)
        givers = lanes if 8 * self._count == WARP else lanes.subset(np.flatnonzero(lanes.lane_ids < 8 * self._count))
        return givers, self._address(givers)


@decodes("ldmatrix")
class _LoadTiles(_Tiles, Lowered):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder)
        self._result = Result(*self._held)

    def __call__(self, lanes: Lanes) -> None:
        givers, addresses = self._rows_of(lanes)
        self._result(lanes, load_runs(self._decoder, givers, self._access, addresses))

    def lower(self, trace: Trace, registers: Lanes) -> None:
        address, offset = self._decoder.address(self._pointer)
        words = loaded_tiles(trace, address(registers), offset, self._count, self._access.size == 2, OF_WARP)
        for write, word in zip(self._result.writers, words, strict=True):
            write(registers, word)


@decodes("stmatrix")
class _StoreTiles(_Tiles):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder)
        self._read = Source(*self._held)

    def __call__(self, lanes: Lanes) -> None:
        givers, addresses = self._rows_of(lanes)
        store_runs(self._decoder, givers, self._access, addresses, self._read(lanes).reshape((givers.count, -1)))
        note_store(lanes)


@decodes("movmatrix")
def _transpose_tile(decoder: Decoder) -> Step:
    _take_tile(decoder)
    decoder.require("trans")
    (target, source), layout = decoder.operands(2), layouts.squares(1, 2)
    write, read = Result(decoder, target, layout.transposed, U16), Source(decoder, source, layout, U16)

    def step(lanes: Lanes) -> None:
        require_whole_warps(decoder, lanes)
        write(lanes, read(lanes))

    return step
