"""`wgmma`. Each warp of a warpgroup takes 16 rows of A and all of B, and is reading them until it waits."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions.copies import commit, wait
from kernvet.ptx.instructions.decoder import Decoder, Step, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.descriptors import CHUNK, chunk_addresses
from kernvet.ptx.instructions.matrix.fragments import (
    Result,
    Source,
    by_warp,
    require_whole_warps,
    share_out,
)
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product, bits_of, take_shape, values_per_element
from kernvet.ptx.instructions.runs import load_runs, transpose
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import Group, Instruction, Operand
from kernvet.ptx.simt.grid import WARP, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PRODUCTS, TIME_SHIFT
from kernvet.spec.dtypes import PRED, S64, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value

_WARPS = 4
_ROWS = 16
_K_BYTES = 32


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


def _shared_factor(
    decoder: Decoder, operand: Operand, dtype: DType, extent: int, is_left: bool, is_k_major: bool
) -> Callable[[Lanes], Value]:
    """A reader of each warp's part of a matrix that has `extent` elements along M or N."""
    read, count, k = decoder.reader(operand, S64), CHUNK // dtype.itemsize, _K_BYTES // dtype.itemsize

    def load(lanes: Lanes) -> Value:
        machine = lanes.machine
        descriptors = by_warp(decoder, lanes, read(lanes), "a descriptor")[:, None, None]
        warps = lanes.warps[::WARP, None, None] % machine.batch.warps_per_block
        first = warps % _WARPS * extent if is_left else 0
        if is_k_major:
            rows, chunks = first + np.arange(extent)[:, None], np.arange(k // count)
        else:
            rows, chunks = np.arange(k)[:, None], (first + np.arange(0, extent, count)) // count
        addresses = chunk_addresses(descriptors, rows, chunks, is_k_major)
        access = Access(decoder.instruction, "shared", dtype.itemsize, count, PRODUCTS)
        runs = load_runs(decoder, share_out(lanes, addresses[0].size), access, addresses.ravel())
        matrices = runs.reshape((*addresses.shape[:2], -1)).view(dtype)
        return matrices if is_k_major == is_left else transpose(decoder.domain, matrices)

    return load


def _multiply(decoder: Decoder) -> Step:
    if decoder.take("sp"):
        raise decoder.unsupported()
    shape, (d, a, b) = take_shape(decoder), [decoder.require(*ELEMENTS) for _ in "dab"]
    product, bits = Product(decoder, d, a, b, d), bits_of(a)
    is_shaped = shape.m == _WARPS * _ROWS and shape.n in range(8, 257, 8) and shape.k * bits == 8 * _K_BYTES
    if not is_shaped or bits == 64 or values_per_element(a) > 1:
        raise decoder.unsupported()
    in_registers = isinstance(decoder.operands(4, 6, 7, 8)[1], Group)
    settings = 0 if d == "s32" else 2 if bits != 16 else 3 if in_registers else 4
    sums, left, right, keeps, *rest = decoder.operands(4 + settings)
    signs, transposed = [decoder.integer(sign) for sign in rest[:2]], [0, 0, *map(decoder.integer, rest[2:])][-2:]
    if not set(signs) <= {1, -1}:
        raise decoder.malformed("a scale that is neither 1 nor -1")
    read_a = (
        Source(decoder, left, layouts.left(_ROWS, shape.k, bits), ELEMENTS[a])
        if in_registers
        else _shared_factor(decoder, left, ELEMENTS[a], _ROWS, is_left=True, is_k_major=not transposed[0])
    )
    read_b = _shared_factor(decoder, right, ELEMENTS[b], shape.n, is_left=False, is_k_major=not transposed[1])
    held = (decoder, sums, layouts.accumulator(_ROWS, shape.n), ELEMENTS[d])
    read_sums, write, read_keeps = Source(*held), Result(*held), decoder.reader(keeps, PRED)

    def step(lanes: Lanes) -> None:
        _require_warpgroups(decoder, lanes)
        state, ordering = lanes.machine.state(_Products), lanes.machine.ordering
        if lanes.machine.judges_order and not (is_fenced := state.is_fenced[lanes.warps]).all():
            raise decoder.refuse(lanes, ~is_fenced, Kind.UNDEFINED_VALUE, "a `wgmma` has no `wgmma.fence` before it")
        times = state.issued.setdefault(decoder.instruction, np.zeros(len(state.is_fenced), S64))
        times[lanes.warps] = ordering.stamp(decoder.instruction, PRODUCTS)
        # Sums that are not kept may never have been set.
        kept = decoder.domain.settle(read_keeps(lanes))
        addend = None
        if not isinstance(kept, np.ndarray) or kept.any():
            addend = read_sums(lanes)
            if not isinstance(kept, np.ndarray) or not kept.all():
                addend = decoder.domain.select(kept[::WARP, None, None], addend, np.zeros((), addend.dtype))
        write(lanes, product(read_a(lanes), read_b(lanes), addend, negates=signs.count(-1) == 1))

    return step


@decodes("wgmma")
def _wgmma(decoder: Decoder) -> Step:
    decoder.require("sync")
    decoder.take("aligned")
    action = decoder.require("mma_async", "fence", "commit_group", "wait_group")
    if action == "mma_async":
        return _multiply(decoder)
    if action != "fence":
        return commit(decoder, PRODUCTS) if action == "commit_group" else wait(decoder, PRODUCTS)

    def fence(lanes: Lanes) -> None:
        _require_warpgroups(decoder, lanes)
        lanes.machine.state(_Products).is_fenced[lanes.warps] = True

    return fence
