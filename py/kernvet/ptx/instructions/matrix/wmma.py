"""`wmma`. The ISA leaves its fragments opaque, but kernels index them, so they are laid out as on sm_80 and later."""

from functools import cache

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, constant, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.fragments import (
    Result,
    Source,
    by_warp,
    note_store,
    require_whole_warps,
    share_out,
)
from kernvet.ptx.instructions.matrix.layouts import Layout
from kernvet.ptx.instructions.matrix.mma import FragmentProduct
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Shape, bits_of, take_shape, values_per_element
from kernvet.ptx.instructions.moves import take_space
from kernvet.ptx.instructions.runs import load_runs, store_runs
from kernvet.ptx.loop import fragments
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.memory.region import SPACE_CODES
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import OF_WARP
from kernvet.spec.dtypes import S32, U32, Array

_USUAL = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
_TF32, _DOUBLE, _NIBBLES = (16, 16, 8), (8, 8, 4), (8, 8, 32)
_FACTOR_SHAPES = {
    **dict.fromkeys(("f16", "bf16", "s8", "u8"), _USUAL),
    **dict.fromkeys(("s4", "u4"), (_NIBBLES,)),
    "tf32": (_TF32,),
    "f64": (_DOUBLE,),
}
_SUM_SHAPES = {"f16": _USUAL, "f32": (*_USUAL, _TF32), "s32": (*_USUAL, _NIBBLES), "f64": (_DOUBLE,)}
# Volta needed this many, and later GPUs fill them with copies.
_F16_ELEMENTS = 16


def _arrange(role: str, shape: Shape, name: str) -> Layout:
    m, n, k = shape.m, shape.n, shape.k // values_per_element(name)
    if n > m:
        # Tensor cores take 16 rows, so a wide product is done transposed.
        return _arrange({"a": "b", "b": "a"}.get(role, role), Shape(n, m, shape.k), name).transposed
    if role in "cd":
        return layouts.accumulator(m, n)
    layout = layouts.left(m, k, bits_of(name)) if role == "a" else layouts.right(k, n, bits_of(name))
    return layout.repeated(_F16_ELEMENTS) if name == "f16" else layout


def _layout(decoder: Decoder, role: str, shape: Shape, name: str) -> Layout:
    if shape not in (_SUM_SHAPES if role in "cd" else _FACTOR_SHAPES).get(name, ()):
        raise decoder.unsupported()
    return _arrange(role, shape, name)


def _multiply(decoder: Decoder, shape: Shape) -> Step:
    for _ in "ab":
        decoder.require("row", "col")
    types = [name for _ in "dabc" if (name := decoder.take(*ELEMENTS))]
    if len(types) == 2:
        types[1:1] = ["f16", "f16"]
    if len(types) != 4:
        raise decoder.unsupported()
    held = [_layout(decoder, role, shape, name) for role, name in zip("dabc", types, strict=True)]
    return FragmentProduct(decoder, types, held)


class _Tile:
    """A matrix in memory. `layout` is that of its transpose where it is column-major."""

    def __init__(self, decoder: Decoder, shape: Shape, role: str) -> None:
        self._decoder = decoder
        name, is_row_major = decoder.require(*ELEMENTS), decoder.require("row", "col") == "row"
        self._packing = values_per_element(name)
        if self._packing > 1 and is_row_major != (role == "a"):
            raise decoder.unsupported()
        layout = _layout(decoder, role, shape, name)
        self.layout, self.dtype = layout if is_row_major else layout.transposed, ELEMENTS[name]
        size, columns = self.dtype.itemsize, self.layout.shape[1]
        self.access = Access(
            decoder.instruction, take_space(decoder), size, min(columns, fragments.RUN_BYTES // size), OF_WARP
        )
        first, second, *stride = decoder.operands(2, 3)
        self.pointer, self.registers = (first, second) if role == "d" else (second, first)
        self._address = decoder.addresses(self.pointer)
        dense = constant(columns * self._packing, S32)
        self.stride = decoder.reader(stride[0], S32) if stride else lambda lanes: dense

    def runs(self, lanes: Lanes) -> tuple[Lanes, Array]:
        """The address of each aligned piece of each warp's rows, and the lanes that answer for them."""
        decoder, (rows, columns) = self._decoder, self.layout.shape
        require_whole_warps(decoder, lanes)
        starts = by_warp(decoder, lanes, self._address(lanes), "the address")
        strides = by_warp(decoder, lanes, self.stride(lanes), "the stride").astype(np.int64) // self._packing
        cells = strides[:, None, None] * np.arange(rows)[:, None] + np.arange(0, columns, self.access.count)
        return share_out(lanes, cells[0].size), (starts[:, None, None] + cells * self.access.size).ravel()


@cache
def _for_loop(layout: Layout, size: int) -> fragments.Tile:
    across = layout.shape[1] * size // fragments.RUN_BYTES
    tile = fragments.Tile(runs=layout.shape[0] * across, across=across)
    for name, axis in zip(("rows", "columns"), layout.coordinates, strict=True):
        tile.point(name, np.ascontiguousarray(axis.T, np.int64))
    return tile


class _Load(Lowered):
    def __init__(self, decoder: Decoder, tile: _Tile) -> None:
        self._decoder, self._tile = decoder, tile
        self._result = Result(decoder, tile.registers, tile.layout, tile.dtype)

    def __call__(self, lanes: Lanes) -> None:
        readers, addresses = self._tile.runs(lanes)
        self._result(lanes, load_runs(self._decoder, readers, self._tile.access, addresses))

    def lower(self, trace: Trace, registers: Lanes) -> None:
        tile, access, writers = self._tile, self._tile.access, self._result.writers
        table = _for_loop(tile.layout, access.size)
        if access.size not in (2, 4) or access.length != fragments.RUN_BYTES or table.runs % WARP:
            raise NotLowered
        address, offset = self._decoder.address(tile.pointer)
        operands = [trace.in_a_row(read(registers)) for read in (address, tile.stride)]
        fields = {"immediate": offset, "size": access.size, "count": len(writers), "extra": table.address}
        fields |= {"space": SPACE_CODES.get(access.space, 0), "access": OF_WARP}
        handlers = fragments.load_fragment, fragments.load_fragment_of_terms
        words = trace.emit(handlers, operands, [U32] * len(writers), [], False, **fields)
        for write, word in zip(writers, words, strict=True):
            write(registers, word.view(tile.dtype) if access.size == 4 else word)


def _store(decoder: Decoder, tile: _Tile) -> Step:
    read = Source(decoder, tile.registers, tile.layout, tile.dtype)

    def step(lanes: Lanes) -> None:
        writers, addresses = tile.runs(lanes)
        store_runs(decoder, writers, tile.access, addresses, read(lanes).reshape((writers.count, -1)))
        note_store(lanes)

    return step


@decodes("wmma")
def _wmma(decoder: Decoder) -> Step:
    decoder.require("sync")
    decoder.take("aligned")
    action, shape = decoder.require("load", "store", "mma"), take_shape(decoder)
    if action == "mma":
        return _multiply(decoder, shape)
    if action == "load":
        return _Load(decoder, _Tile(decoder, shape, decoder.require("a", "b", "c")))
    return _store(decoder, _Tile(decoder, shape, decoder.require("d")))
