"""`mma.sync`, with dense operands."""

from kernvet.ptx.instructions.decoder import Decoder, Step, decodes
from kernvet.ptx.instructions.matrix import layouts
from kernvet.ptx.instructions.matrix.fragments import Result, Source, require_whole_warps
from kernvet.ptx.instructions.matrix.layouts import Layout
from kernvet.ptx.instructions.matrix.products import ELEMENTS, Product, Shape, bits_of, take_shape, values_per_element
from kernvet.ptx.simt.lanes import Lanes

_VOLTA = Shape(8, 8, 4)
# By the bits in a value of A.
_SHAPES = {
    4: ((8, 8, 32), (16, 8, 32), (16, 8, 64)),
    8: ((8, 8, 16), (16, 8, 16), (16, 8, 32)),
    16: (_VOLTA, (16, 8, 8), (16, 8, 16)),
    32: ((16, 8, 4), (16, 8, 8)),
    64: ((8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)),
}


def multiply_fragments(decoder: Decoder, types: list[str], held: list[Layout]) -> Step:
    """The step `d = a b + c`. Types and layouts come in the order d, a, b, c."""
    product = Product(decoder, *types)
    target, *operands = zip(decoder.operands(4), held, (ELEMENTS[name] for name in types), strict=True)
    write, reads = Result(decoder, *target), [Source(decoder, *operand) for operand in operands]

    def step(lanes: Lanes) -> None:
        require_whole_warps(decoder, lanes)
        a, b, c = (read(lanes) for read in reads)
        write(lanes, product(a, b, c))

    return step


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
    return multiply_fragments(decoder, types, [result, *factors, addend])
