"""Between the registers of whole warps and their matrices, which are values of shape [warp, row, column]."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, known
from kernvet.ptx.instructions.matrix.layouts import Layout
from kernvet.ptx.instructions.runs import regroup, transpose
from kernvet.ptx.loop import tensor_cores
from kernvet.ptx.parse.syntax import Operand
from kernvet.ptx.simt.columns import stack
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value

_STORES_IN_ORDER = "a warp sees its own matrix stores with no `__syncwarp`, as on hardware; the ISA does not promise it"


def for_loop(layout: Layout, dtype: DType) -> tensor_cores.Fragment:
    """Its elements column by column."""
    lane, element = np.divmod(layout.holders.T, layout.elements)
    register, part = np.divmod(element, packing := max(1, 4 // dtype.itemsize))
    places = (register * WARP + lane) * packing + part
    return tensor_cores.Fragment(dtype, layout.elements // packing, tuple(places.ravel().tolist()))


class Fragment:
    """A vector of registers, which hold elements of `dtype` in the given layout."""

    def __init__(self, decoder: Decoder, operand: Operand, layout: Layout, dtype: DType) -> None:
        self._decoder = decoder
        self._layout = layout
        self._dtype = dtype
        self._word = dtype if dtype.itemsize >= 4 else dtypes.U32
        self._registers = decoder.items(operand, layout.elements * dtype.itemsize // self._word.itemsize)


class Source(Fragment):
    def __init__(self, decoder: Decoder, operand: Operand, layout: Layout, dtype: DType) -> None:
        super().__init__(decoder, operand, layout, dtype)
        self.readers = [decoder.reader(register, self._word) for register in self._registers]

    def __call__(self, lanes: Lanes) -> Value:
        domain = self._decoder.domain
        words = transpose(domain, stack(domain, [read(lanes) for read in self.readers], lanes.count))
        held = regroup(self._decoder, words, self._dtype.itemsize).reshape((lanes.count // WARP, -1))
        return domain.rearrange(lambda cells: cells.take(self._layout.holders, 1), held).view(self._dtype)


class Result(Fragment):
    def __init__(self, decoder: Decoder, operand: Operand, layout: Layout, dtype: DType) -> None:
        super().__init__(decoder, operand, layout, dtype)
        self.writers = [decoder.writer(register, self._word) for register in self._registers]

    def __call__(self, lanes: Lanes, matrices: Value) -> None:
        domain, flat = self._decoder.domain, matrices.reshape((lanes.count // WARP, -1))
        held = domain.rearrange(lambda cells: cells.take(self._layout.cells, 1), flat).reshape((lanes.count, -1))
        words = transpose(domain, regroup(self._decoder, held, self._word.itemsize)).view(self._word)
        for position, write in enumerate(self.writers):
            write(lanes, words[position])


def require_whole_warps(decoder: Decoder, lanes: Lanes) -> None:
    warps = lanes.warps
    if lanes.count % WARP or (warps[::WARP] != warps[WARP - 1 :: WARP]).any():
        present = np.bincount(warps)[warps]
        message = f"`{decoder.opcode}` needs a whole warp, but only {present[present < WARP][0]} of its lanes arrive"
        raise decoder.refuse(lanes, present < WARP, Kind.BARRIER_DIVERGENCE, message)


def by_warp(decoder: Decoder, lanes: Lanes, value: Value, what: str) -> Array:
    """An operand on which all lanes of a warp must agree."""
    values = np.broadcast_to(known(lanes, value, what), lanes.count).reshape(-1, WARP)
    if (differs := values != values[:, :1]).any():
        message = f"the lanes of a warp must agree on {what} of `{decoder.opcode}`, and do not"
        raise decoder.refuse(lanes, differs.ravel(), Kind.UNDEFINED_VALUE, message)
    return values[:, 0]


def share_out(lanes: Lanes, count: int) -> Lanes:
    """A lane to answer for each of the `count` accesses that every warp makes."""
    return lanes.subset((np.arange(0, lanes.count, WARP)[:, None] + np.arange(count) * WARP // count).ravel())


def note_store(lanes: Lanes) -> None:
    if lanes.machine.domain.is_symbolic:
        lanes.machine.assumptions[_STORES_IN_ORDER] = None
