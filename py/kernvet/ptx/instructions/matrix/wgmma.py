"""`wgmma`. Each warp of a warpgroup takes 16 rows of A and all of B, and is reading them until it waits."""

from functools import partial

import numpy as np

from kernvet.ptx.instructions.copies import commit, wait
from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, constant, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.descriptors import K_BYTES, Descriptor, shared_factor
from kernvet.ptx.instructions.matrix.fragments import (
    Result,
    Source,
    by_warp,
    require_whole_warps,
    share_out,
)
from kernvet.ptx.instructions.matrix.mma import multiplied
from kernvet.ptx.instructions.matrix.moves import loaded_tiles
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product, bits_of, take_shape, values_per_element
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.parse.syntax import Group, Instruction, Name, Operand
from kernvet.ptx.simt.grid import WARP, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PRODUCTS, TIME_SHIFT
from kernvet.spec.dtypes import PRED, S32, S64, U32, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_WARPS = 4
_ROWS = 16


class _Products:
    def __init__(self, batch: Batch) -> None:
        # By warp: whether it has passed a `wgmma.fence`, and for each product the time at which it last issued it.
        self.is_fenced = np.zeros(batch.blocks * batch.warps_per_block, PRED)
        self.issued: dict[Instruction, Array] = {}


def after_products(step: Step, instruction: Instruction, products: set[Instruction]) -> Step:
    """For an instruction that reads registers which these products may be working on."""

    def checked(lanes: Lanes) -> None:
        machine = lanes.machine
        for product, times in machine.state(_Products).issued.items() if machine.judges_order else ():
            records = np.where(times[lanes.warps], times[lanes.warps] << TIME_SHIFT | lanes.threads, 0)
            if product in products and (early := ~machine.ordering.precede(records, lanes.threads)).any():
                thread = int(lanes.threads[np.argmax(early)])
                sites = [machine.site("product", product, thread), machine.site("read", instruction, thread)]
                message = "race on the registers of a `wgmma`, before it was waited for"
                lanes.fault(early, Finding(kind=Kind.RACE, message=message, sites=sites))
        step(lanes)

    return checked


def _require_warpgroups(decoder: Decoder, lanes: Lanes) -> None:
    require_whole_warps(decoder, lanes)
    batch = lanes.machine.batch
    if left_over := batch.threads_per_block % (_WARPS * WARP):
        faulty = batch.thread_in_block[lanes.index] >= batch.threads_per_block - left_over
        if faulty.any():
            message = f"`wgmma` needs a warpgroup of 128 threads, but this one has {left_over}"
            raise decoder.refuse(lanes, faulty, Kind.BARRIER_DIVERGENCE, message)


class _SharedFactor:
    """Each warp's part of a matrix that has `extent` elements along M or N."""

    def __init__(
        self, decoder: Decoder, operand: Operand, dtype: DType, extent: int, is_left: bool, is_k_major: bool
    ) -> None:
        self._decoder, self._read = decoder, decoder.reader(operand, S64)
        self._dtype, self._extent, self._is_left, self._is_k_major = dtype, extent, is_left, is_k_major

    def __call__(self, lanes: Lanes) -> Value:
        bits = by_warp(self._decoder, lanes, self._read(lanes), "a descriptor")
        warps = lanes.warps[::WARP, None, None] % lanes.machine.batch.warps_per_block
        first, form = warps % _WARPS * self._extent * self._is_left, (self._dtype, self._is_left, self._is_k_major)
        return shared_factor(self._decoder, partial(share_out, lanes), bits, first, self._extent, *form)

    def words(self, trace: Trace, registers: Lanes) -> list[Value]:
        """As `ldmatrix` would load it for `mma`: 16 along M or N at a time, in four tiles."""
        decoder, apply = self._decoder, self._decoder.apply
        descriptor = Descriptor(decoder, self._read(registers), self._is_k_major)
        lane, warp = (decoder.reader(Name(name), S32)(registers) for name in ("%laneid", "%warpid"))
        odd, late = apply(Op.AND, apply(Op.SHIFT_RIGHT, lane, 3), 1), apply(Op.SHIFT_RIGHT, lane, 4)
        outer, inner = (odd, late) if self._is_left else (late, odd)
        if self._is_left:
            outer = apply(Op.ADD, outer, apply(Op.MUL, apply(Op.AND, warp, _WARPS - 1), 2))
        words: list[Value] = []
        for start in range(0, self._extent // 8, 2):
            eights = apply(Op.ADD, outer, start)
            rows, chunks = (eights, inner) if self._is_k_major else (inner, eights)
            rows = apply(Op.ADD, apply(Op.MUL, rows, 8), apply(Op.AND, lane, 7))
            addresses, count = (
                decoder.resize(descriptor.addresses(rows, chunks), S64),
                min(4, self._extent // 4 - 2 * start),
            )
            words += loaded_tiles(trace, addresses, 0, count, not self._is_k_major, PRODUCTS)
        return words


class _Multiply(Lowered):
    def __init__(self, decoder: Decoder) -> None:
        if decoder.take("sp"):
            raise decoder.unsupported()
        shape, (d, a, b) = take_shape(decoder), [decoder.require(*ELEMENTS) for _ in "dab"]
        self._decoder, self._product, bits = decoder, Product(decoder, d, a, b, d), bits_of(a)
        is_shaped = shape.m == _WARPS * _ROWS and shape.n in range(8, 257, 8) and shape.k * bits == 8 * K_BYTES
        if not is_shaped or bits == 64 or values_per_element(a) > 1:
            raise decoder.unsupported()
        in_registers = isinstance(decoder.operands(4, 6, 7, 8)[1], Group)
        settings = 0 if d == "s32" else 2 if bits != 16 else 3 if in_registers else 4
        sums, left, right, keeps, *rest = decoder.operands(4 + settings)
        signs, transposed = [decoder.integer(sign) for sign in rest[:2]], [0, 0, *map(decoder.integer, rest[2:])][-2:]
        if not set(signs) <= {1, -1}:
            raise decoder.malformed("a scale that is neither 1 nor -1")
        self._negates, self._type = signs.count(-1) == 1, a
        self._a = (
            Source(decoder, left, layouts.left(_ROWS, shape.k, bits), ELEMENTS[a])
            if in_registers
            else _SharedFactor(decoder, left, ELEMENTS[a], _ROWS, is_left=True, is_k_major=not transposed[0])
        )
        self._b = _SharedFactor(decoder, right, ELEMENTS[b], shape.n, is_left=False, is_k_major=not transposed[1])
        held = (decoder, sums, layouts.accumulator(_ROWS, shape.n), ELEMENTS[d])
        self._sums, self._result, self._keeps = Source(*held), Result(*held), decoder.reader(keeps, PRED)
        tile = layouts.accumulator(_ROWS, 8), ELEMENTS[d]
        factors = (layouts.left(_ROWS, shape.k, bits), ELEMENTS[a]), (layouts.right(shape.k, 8, bits), ELEMENTS[b])
        self._tiles = tile, *factors, tile

    def __call__(self, lanes: Lanes) -> None:
        decoder, machine = self._decoder, lanes.machine
        _require_warpgroups(decoder, lanes)
        state = machine.state(_Products)
        if machine.judges_order and not (is_fenced := state.is_fenced[lanes.warps]).all():
            raise decoder.refuse(lanes, ~is_fenced, Kind.UNDEFINED_VALUE, "a `wgmma` has no `wgmma.fence` before it")
        times = state.issued.setdefault(decoder.instruction, np.zeros(len(state.is_fenced), S64))
        times[lanes.warps] = machine.ordering.stamp(decoder.instruction, PRODUCTS)
        # Sums that are not kept may never have been set.
        kept, addend = decoder.domain.settle(self._keeps(lanes)), None
        if not isinstance(kept, np.ndarray) or kept.any():
            addend = self._sums(lanes)
            if not isinstance(kept, np.ndarray) or not kept.all():
                addend = decoder.domain.select(kept[::WARP, None, None], addend, np.zeros((), addend.dtype))
        self._result(lanes, self._product(self._a(lanes), self._b(lanes), addend, negates=self._negates))

    def lower(self, trace: Trace, registers: Lanes) -> None:
        is_plain = self._type in ("f16", "bf16", "tf32") and not self._negates
        if trace.is_symbolic or not is_plain or self._decoder.instruction in self._decoder.analyses.watched_products:
            raise NotLowered
        left = (
            [read(registers) for read in self._a.readers]
            if isinstance(self._a, Source)
            else self._a.words(trace, registers)
        )
        right, keeps, results = self._b.words(trace, registers), self._keeps(registers), list[Value]()
        sums = [trace.select(keeps, read(registers).view(U32), constant(0, U32)) for read in self._sums.readers]
        share = 2 * len(sums) // len(right)
        for at in range(len(right) // 2):
            results += multiplied(
                trace, self._tiles, [*left, *right[2 * at : 2 * at + 2], *sums[share * at : share * (at + 1)]]
            )
        for write, word in zip(self._result.writers, results, strict=True):
            write(registers, word)


@decodes("wgmma")
def _wgmma(decoder: Decoder) -> Step:
    decoder.require("sync")
    decoder.take("aligned")
    action = decoder.require("mma_async", "fence", "commit_group", "wait_group")
    if action == "mma_async":
        return _Multiply(decoder)
    if action != "fence":
        return commit(decoder, PRODUCTS) if action == "commit_group" else wait(decoder, PRODUCTS)

    def fence(lanes: Lanes) -> None:
        _require_warpgroups(decoder, lanes)
        lanes.machine.state(_Products).is_fenced[lanes.warps] = True

    return fence
