"""`mma.sync`, with dense operands."""

from collections.abc import Sequence
from functools import cache

from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.fragments import Result, Source, for_loop, require_whole_warps
from kernvet.ptx.instructions.matrix.layouts import Layout
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product, Shape, bits_of, take_shape, values_per_element
from kernvet.ptx.loop.tensor_cores import ROWS, mma_handler
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import U32, DType
from kernvet.values.compiled import Code
from kernvet.values.domain import Value

_VOLTA = Shape(8, 8, 4)
# By the bits in a value of A.
_SHAPES = {
    4: ((8, 8, 32), (16, 8, 32), (16, 8, 64)),
    8: ((8, 8, 16), (16, 8, 16), (16, 8, 32)),
    16: (_VOLTA, (16, 8, 8), (16, 8, 16)),
    32: ((16, 8, 4), (16, 8, 8)),
    64: ((8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)),
}


@cache
def _handler(held: tuple[tuple[Layout, DType], ...]) -> tuple[Code, int]:
    fragments = [for_loop(*each) for each in held]
    return mma_handler(*fragments), fragments[0].registers


def multiplied(trace: Trace, held: tuple[tuple[Layout, DType], ...], words: Sequence[Value]) -> Sequence[Value]:
    """The registers of d, from those of a, b and c. `held` has the layouts and types of all four."""
    handler, registers = _handler(held)
    return trace.emit((handler, None), (), [U32] * registers, words)


class FragmentProduct(Lowered):
    """`d = a b + c`. Types and layouts come in the order d, a, b, c."""

    def __init__(self, decoder: Decoder, types: list[str], held: list[Layout]) -> None:
        self._decoder, self._product = decoder, Product(decoder, *types)
        target, *operands = zip(decoder.operands(4), held, (ELEMENTS[name] for name in types), strict=True)
        self._result, self._sources = Result(decoder, *target), [Source(decoder, *operand) for operand in operands]
        self._held = tuple(zip(held, (ELEMENTS[name] for name in types), strict=True))
        self._is_one_tile = types[1] in ("f16", "bf16", "tf32") and held[0].shape[0] == ROWS and len(held[0].shape) == 2

    def __call__(self, lanes: Lanes) -> None:
        require_whole_warps(self._decoder, lanes)
        a, b, c = (read(lanes) for read in self._sources)
        self._result(lanes, self._product(a, b, c))

    def lower(self, trace: Trace, registers: Lanes) -> None:
        if not self._is_one_tile or trace.is_symbolic:
            raise NotLowered
        words = [read(registers) for source in self._sources for read in source.readers]
        results = multiplied(trace, self._held, words)
        for write, word in zip(self._result.writers, results, strict=True):
            write(registers, word)


@decodes("mma")
def _mma(decoder: Decoder) -> Step:
    decoder.require("sync")
    decoder.take("aligned")
    if decoder.take("sp", "sp::ordered_metadata", "block_scale"):
        raise decoder.unsupported()
    shape, orders = take_shape(decoder), [decoder.require("row", "col") for _ in "ab"]
    d, a, _, c = types = [decoder.require(*ELEMENTS) for _ in "dabc"]
    if shape not in _SHAPES[bits_of(a) // values_per_element(a)]:
        raise decoder.unsupported()
    if shape == _VOLTA and a == "f16":
        factors = [layouts.quad_left(orders[0] == "row"), layouts.quad_right(orders[1] == "row")]
        result, addend = (layouts.quad_accumulator(bits_of(name)) for name in (d, c))
    elif orders == ["row", "col"]:
        k = shape.k // values_per_element(a)
        factors = [layouts.left(shape.m, k, bits_of(a)), layouts.right(k, shape.n, bits_of(a))]
        result = addend = layouts.accumulator(shape.m, shape.n)
    else:
        raise decoder.unsupported()
    return FragmentProduct(decoder, types, [result, *factors, addend])
