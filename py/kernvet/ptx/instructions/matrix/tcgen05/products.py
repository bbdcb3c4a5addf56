"""`tcgen05.mma`. One thread issues the whole product, whose shape and types are in a register."""

from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, known
from kernvet.ptx.instructions.matrix.descriptors import K_BYTES, shared_factor
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product
from kernvet.ptx.instructions.matrix.tcgen05 import scales
from kernvet.ptx.instructions.matrix.tcgen05.allocation import COLUMN_MASK, LANE_SHIFT, addresses_of
from kernvet.ptx.instructions.matrix.tcgen05.copies import descriptor_bits
from kernvet.ptx.instructions.runs import regroup
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR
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
        masks = decoder.items(rest.pop(0), 4) if isinstance(rest[0], Group) else ()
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
        if m not in (64, 128)[bool(self._scales) :] or not 0 < n <= 256:
            message = f"a product of {m} by {n}, which the tensor core does not have"
            raise self._decoder.refuse(lanes, np.ones(lanes.count, bool), Kind.CRASH, message)
        selection = scales.Selection(field(29, 2), field(4, 2), bool(field(23)))
        return _Form(m, n, d, a, b, field(13) != field(14), not field(15), not field(16), selection)

    def _multiply(self, lanes: Lanes, form: _Form, keeps_sums: bool) -> None:
        decoder, dtype, sums = self._decoder, ELEMENTS[form.d], None
        if isinstance(self._a, Address):
            words = self._load(lanes, self._a, form.m, K_BYTES // 4, 4)
            a = regroup(decoder, words, ELEMENTS[form.a].itemsize).view(ELEMENTS[form.a])
        else:
            a = self._shared(lanes, self._a, form.a, form.m, is_left=True, is_k_major=form.is_a_k_major)
        b = self._shared(lanes, self._b, form.b, form.n, is_left=False, is_k_major=form.is_b_k_major)
        if keeps_sums:
            sums = self._load(lanes, self._sums, form.m, form.n, dtype.itemsize).view(dtype)
            sums = sums if self._scale == 1 else decoder.domain.apply(Op.MUL, sums, np.array(self._scale, dtype))
        product = Product(decoder, form.d, form.a, form.b, form.d)
        a, b = product.widened(a, b)
        if self._scales:
            a, b = self._scales.applied(lanes, a, b, form.selection)
            sums = None if sums is None else sums.reshape((*a.shape[:2], form.n))
        result = product.of_widened(a, b, sums, form.negates)
        owners, addresses = self._cells(lanes, self._sums, form.m, form.n)
        words = regroup(decoder, result, dtype.itemsize).reshape((-1,))
        store(owners, self._access(dtype.itemsize), addresses, 0, [words])

    def _shared(self, lanes: Lanes, operand: Operand, name: str, extent: int, is_left: bool, is_k_major: bool) -> Value:
        decoder, bits = self._decoder, descriptor_bits(self._decoder, lanes, operand)

        def owners(count: int) -> Lanes:
            return lanes.subset(np.arange(lanes.count).repeat(count))

        return shared_factor(decoder, owners, bits, 0, extent, ELEMENTS[name], is_left, is_k_major)

    def _access(self, size: int) -> Access:
        """A sum of 16 bits lies in the low half of its cell."""
        return Access(self._decoder.instruction, TENSOR, size, kind=PRODUCTS | PIPELINED)

    def _load(self, lanes: Lanes, operand: Operand, m: int, width: int, size: int) -> Value:
        owners, addresses = self._cells(lanes, operand, m, width)
        return load(owners, self._access(size), addresses).reshape((lanes.count, m, width))

    def _cells(self, lanes: Lanes, operand: Operand, m: int, width: int) -> tuple[Lanes, Array]:
        """With 64 rows, each warp's quarter of the lanes holds 16, in its first half or its second."""
        starts = self._decoder.addresses(operand)(lanes)[:, None, None]
        if (is_misaligned := ~np.isin(starts.ravel() >> LANE_SHIFT, (0, 16 * (m == 64)))).any():
            message = f"a matrix of {m} rows cannot start at this lane of tensor memory"
            raise self._decoder.refuse(lanes, is_misaligned, Kind.MISALIGNED_ACCESS, message)
        quarter, row = np.divmod(np.arange(m)[:, None], m // 4)
        rows, columns = (starts >> LANE_SHIFT) + 32 * quarter + row, (starts & COLUMN_MASK) + np.arange(width)
        addresses = addresses_of(self._decoder, lanes, rows, columns, PRODUCTS)
        return lanes.subset(np.arange(lanes.count).repeat(m * width)), addresses.ravel()
