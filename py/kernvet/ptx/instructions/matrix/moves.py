"""`ldmatrix`, `stmatrix` and `movmatrix`, which move 8 by 8 tiles of 16-bit elements."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.fragments import Result, Source, finish_together, require_whole_warps
from kernvet.ptx.instructions.runs import load_runs, store_runs
from kernvet.ptx.memory.access import Access
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import U16, U32, Array

_ROW_BYTES = 16


def _take_tile(decoder: Decoder) -> None:
    for modifier in ("sync", "m8n8", "b16"):
        decoder.require(modifier)
    decoder.take("aligned")


@decodes("ldmatrix", "stmatrix")
def _move_tiles(decoder: Decoder) -> Step:
    _take_tile(decoder)
    decoder.take("shared", "shared::cta")
    count = decoder.choose({"x1": 1, "x2": 2, "x4": 4})
    # Only a transposition takes words apart. Tiles may as well hold tf32 or bytes.
    dtype, layout = (
        (U16, layouts.squares(count, 2).transposed) if decoder.take("trans") else (U32, layouts.squares(count, 1))
    )
    access = Access(decoder.instruction, "shared", dtype.itemsize, _ROW_BYTES // dtype.itemsize)
    loads = decoder.opcode == "ldmatrix"
    registers, pointer = decoder.operands(2)[:: 1 if loads else -1]
    address = decoder.addresses(pointer)

    def rows_of(lanes: Lanes) -> tuple[Lanes, Array]:
        """The first lanes of each warp give the address of one row each."""
        require_whole_warps(decoder, lanes)
        givers = lanes if 8 * count == WARP else lanes.subset(np.flatnonzero(lanes.lane_ids < 8 * count))
        return givers, address(givers)

    if loads:
        write = Result(decoder, registers, layout, dtype)

        def load_tiles(lanes: Lanes) -> None:
            givers, addresses = rows_of(lanes)
            write(lanes, load_runs(decoder, givers, access, addresses))
            finish_together(lanes)

        return load_tiles
    read = Source(decoder, registers, layout, dtype)

    def store_tiles(lanes: Lanes) -> None:
        givers, addresses = rows_of(lanes)
        store_runs(decoder, givers, access, addresses, read(lanes).reshape((givers.count, -1)))
        finish_together(lanes, stores=True)

    return store_tiles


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
