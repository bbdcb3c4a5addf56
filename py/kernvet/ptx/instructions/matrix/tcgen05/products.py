"""`tcgen05.mma`. One thread issues the whole product, whose shape and types are in a register."""

from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, known
from kernvet.ptx.instructions.matrix.descriptors import K_BYTES, shared_factor
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product
from kernvet.ptx.instructions.matrix.tcgen05 import scales
from kernvet.ptx.instructions.matrix.tcgen05.allocation import COLUMN_MASK, LANE_SHIFT, addresses_of, sides_of
from kernvet.ptx.instructions.matrix.tcgen05.copies import descriptor_bits
from kernvet.ptx.instructions.runs import regroup
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR, TENSOR_LANES
from kernvet.ptx.parse.syntax import Address, Group, Operand
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import PIPELINED, PRODUCTS
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.ops import Op

# By kind, the types that an instruction descriptor numbers.
_FACTORS = {
    "kind::f16": {0: "f16", 1: "bf16"},
    "kind::tf32": {2: "tf32"},
    "kind::f8f6f4": {0: "e4m3", 1: "e5m2"},
    "kind::i8": {0: "u8", 1: "s8"},
    "kind::mxf8f6f4": {0: "e4m3", 1: "e5m2"},
    "kind::mxf4": {1: "e2m1"},
    "kind::mxf4nvf4": {1: "e2m1"},
}
_SUMS = {0: "f16", 1: "f32", 2: "s32"}


class _Form(NamedTuple):
    """What an instruction descriptor says."""

    m: int
    n: int
    d: str
    a: str
    b: str
    negates: bool
    is_a_k_major: bool
    is_b_k_major: bool
    selection: scales.Selection


class Multiply:
    def __init__(self, decoder: Decoder) -> None:
        kind = decoder.require(*_FACTORS)
        self._decoder, self._factors, self._scales = decoder, _FACTORS[kind], None
        decoder.take("collector::a::discard")
        self._sums, self._a, self._b, form, *rest = decoder.operands(5, 6, 7)
        if kind in scales.KINDS:
            decoder.require("block_scale")
            *_, of_a, of_b, keeps = decoder.operands(7)
            self._scales, rest = scales.Scales(decoder, kind, of_a, of_b), [keeps]
        masks = (
            decoder.items(rest.pop(0), 8 if "cta_group::2" in decoder.instruction.modifiers else 4)
            if isinstance(rest[0], Group)
            else ()
        )
        self._masks = [decoder.reader(each, U32) for each in masks]
        self._read_form, self._keeps = decoder.reader(form, U32), decoder.reader(rest[0], PRED)
        self._scale = 2.0 ** -decoder.integer(rest[1]) if rest[1:] else 1.0

    def __call__(self, lanes: Lanes) -> None:
        if any(known(lanes, read(lanes), "a mask of lanes").any() for read in self._masks):
            raise self._decoder.unsupported("leaving out lanes of the result")
        forms = np.broadcast_to(known(lanes, self._read_form(lanes), "an instruction descriptor"), lanes.count)
        keeps = np.broadcast_to(known(lanes, self._keeps(lanes), "whether a product accumulates"), lanes.count)
        # Threads of one block that all issue it each add to what the others have left.
        turns = np.arange(lanes.count) - np.searchsorted(lanes.blocks, lanes.blocks)
        keys = np.stack([turns, forms, keeps], 1)
        for key in np.unique(keys, axis=0):
            some = lanes.subset(np.flatnonzero((keys == key).all(1)))
            self._multiply(some, self._form(some, int(key[1])), keeps_sums=bool(key[2]))

    def _form(self, lanes: Lanes, bits: int) -> _Form:
        def field(shift: int, width: int = 1) -> int:
            return bits >> shift & (1 << width) - 1

        a, b = self._factors.get(field(7, 3)), self._factors.get(field(10, 3))
        d = "f32" if self._scales else _SUMS.get(field(4, 2))
        if not (d and a and b) or field(2, 2) or (self._scales and field(31)) or (a == "e2m1" and field(15, 2)):
            raise self._decoder.unsupported(f"the instruction descriptor {bits:#x}")
        m, n = field(24, 5) << 4, field(17, 6) << 3
        blocks = len(sides_of(self._decoder, lanes))
        if self._scales and m == 64 * blocks > 64:
            raise self._decoder.unsupported("block scaling of 128 rows by a pair")
        if m // blocks not in (64, 128)[bool(self._scales) :] or not 0 < n <= 256 or n % (8 * blocks):
            message = f"a product of {m} by {n}, which the tensor core does not have"
            raise self._decoder.refuse(lanes, np.ones(lanes.count, bool), Kind.CRASH, message)
        selection = scales.Selection(field(29, 2), field(4, 2), bool(field(23)))
        return _Form(m, n, d, a, b, field(13) != field(14), not field(15), not field(16), selection)

    def _multiply(self, lanes: Lanes, form: _Form, keeps_sums: bool) -> None:
        """In a pair, each block has half the rows of A and of the sums, and half the columns of B."""
        decoder, dtype, sides = self._decoder, ELEMENTS[form.d], sides_of(self._decoder, lanes)
        m, product = form.m // len(sides), Product(decoder, form.d, form.a, form.b, form.d)
        parts = (
            self._shared(lanes, self._b, form.b, form.n // len(sides), False, form.is_b_k_major, side) for side in sides
        )
        whole_b = decoder.domain.rearrange(lambda *cells: np.concatenate(cells, -1), *parts)
        for side in sides:
            if isinstance(self._a, Address):
                if side is not None and m < TENSOR_LANES:
                    raise decoder.unsupported("a left factor of 64 rows in a pair's tensor memory")
                words = self._load(lanes, self._a, m, K_BYTES // 4, 4, side)
                a = regroup(decoder, words, ELEMENTS[form.a].itemsize).view(ELEMENTS[form.a])
            else:
                a = self._shared(lanes, self._a, form.a, m, True, form.is_a_k_major, side)
            (a, b), sums = product.widened(a, whole_b), None
            if self._scales:
                a, b = self._scales.applied(lanes, a, b, form.selection, side)
            if keeps_sums:
                sums = self._load(lanes, self._sums, m, form.n, dtype.itemsize, side).view(dtype)
                sums = sums.reshape((*a.shape[:2], form.n))
                sums = sums if self._scale == 1 else decoder.domain.apply(Op.MUL, sums, np.array(self._scale, dtype))
            words = regroup(decoder, product.of_widened(a, b, sums, form.negates), dtype.itemsize).reshape((-1,))
            owners, addresses = self._cells(lanes, self._sums, m, form.n, side)
            store(owners, self._access(dtype.itemsize, side), addresses, 0, [words])

    def _shared(
        self, lanes: Lanes, operand: Operand, name: str, extent: int, is_left: bool, is_k_major: bool, side: int | None
    ) -> Value:
        decoder, bits = self._decoder, descriptor_bits(self._decoder, lanes, operand)
        return shared_factor(decoder, lanes.repeated, bits, 0, extent, ELEMENTS[name], is_left, is_k_major, side)

    def _access(self, size: int, side: int | None) -> Access:
        """A sum of 16 bits lies in the low half of its cell."""
        return Access(self._decoder.instruction, TENSOR, size, kind=PRODUCTS | PIPELINED, side=side)

    def _load(self, lanes: Lanes, operand: Operand, m: int, width: int, size: int, side: int | None) -> Value:
        owners, addresses = self._cells(lanes, operand, m, width, side)
        return load(owners, self._access(size, side), addresses).reshape((lanes.count, m, width))

    def _cells(self, lanes: Lanes, operand: Operand, m: int, width: int, side: int | None) -> tuple[Lanes, Array]:
        """With 64 rows, each quarter of the lanes holds 16, in either half. A pair folds the columns instead."""
        starts = self._decoder.addresses(operand)(lanes)[:, None, None]
        if (is_misaligned := ~np.isin(starts.ravel() >> LANE_SHIFT, (0, 16 * (m == 64 and side is None)))).any():
            message = f"a matrix of {m} rows cannot start at this lane of tensor memory"
            raise self._decoder.refuse(lanes, is_misaligned, Kind.MISALIGNED_ACCESS, message)
        rows, columns = np.arange(m)[:, None], np.arange(width)
        if side is None:
            rows = rows // (m // 4) * 32 + rows % (m // 4)
        else:
            folds, columns = np.divmod(columns, width * m // TENSOR_LANES)
            rows = rows + m * folds
        rows, columns = (starts >> LANE_SHIFT) + rows, (starts & COLUMN_MASK) + columns
        addresses = addresses_of(self._decoder, lanes, rows, columns, PRODUCTS, side)
        return lanes.repeated(m * width), addresses.ravel()
