"""`tcgen05.cp`, from shared memory to tensor memory. It is in order with the same thread's products."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, known
from kernvet.ptx.instructions.matrix.descriptors import CHUNK, Descriptor
from kernvet.ptx.instructions.matrix.tcgen05.allocation import COLUMN_MASK, LANE_SHIFT, addresses_of, sides_of
from kernvet.ptx.instructions.runs import load_runs
from kernvet.ptx.memory.access import store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR, TENSOR_LANES
from kernvet.ptx.parse.syntax import Operand
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PIPELINED, PRODUCTS
from kernvet.spec.dtypes import S32, S64, Array
from kernvet.spec.verdicts import Kind

# In a matrix descriptor: swizzling in units of 32 bytes, and an absolute address for the leading offset.
_OTHER_LAYOUTS = 1 << 61 | 1 << 52
# Rows, and chunks in a row.
_SHAPES = {"128x256b": (128, 2), "128x128b": (128, 1), "32x128b": (32, 1)}
_WORDS = CHUNK // 4


def descriptor_bits(decoder: Decoder, lanes: Lanes, operand: Operand) -> Array:
    bits = np.broadcast_to(known(lanes, decoder.reader(operand, S64)(lanes), "a descriptor"), lanes.count)
    if (bits & _OTHER_LAYOUTS).any():
        raise decoder.unsupported("this layout of shared memory")
    return bits


def copy(decoder: Decoder) -> Step:
    height, chunks = decoder.choose(_SHAPES)
    if height < TENSOR_LANES:
        decoder.require("warpx4")
    target, source = decoder.operands(2)
    read_starts, rows = decoder.addresses(target), np.arange(TENSOR_LANES, dtype=S32)[:, None]

    def step(lanes: Lanes) -> None:
        for side in sides_of(decoder, lanes):
            within(lanes, side)

    def within(lanes: Lanes, side: int | None) -> None:
        reading = Access(decoder.instruction, "shared", 4, _WORDS, PRODUCTS, side=side)
        writing = Access(decoder.instruction, TENSOR, 4, kind=PRODUCTS | PIPELINED, side=side)

        descriptor = Descriptor(decoder, descriptor_bits(decoder, lanes, source)[:, None, None], is_k_major=True)
        sources = np.asarray(descriptor.addresses(rows % height, np.arange(chunks, dtype=S32)), S64)
        words = load_runs(decoder, lanes.repeated(sources[0].size), reading, sources.ravel())
        starts = read_starts(lanes)[:, None, None]
        if (is_misaligned := starts.ravel() >> LANE_SHIFT != 0).any():
            raise decoder.refuse(lanes, is_misaligned, Kind.MISALIGNED_ACCESS, "a copy must start at the first lane")
        targets = addresses_of(
            decoder, lanes, rows, (starts & COLUMN_MASK) + np.arange(chunks * _WORDS), PRODUCTS, side
        )
        store(lanes.repeated(targets[0].size), writing, targets.ravel(), 0, [words.reshape((-1,))])

    return step
