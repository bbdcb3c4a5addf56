"""Floats that are rounded, or tested for NaN, by integer arithmetic on their bits."""

from typing import NamedTuple

from kernvet.prove.analysis.bit_provenance import BitProvenance
from kernvet.prove.ir.expressions import Expr, Node
from kernvet.spec.dtypes import F32
from kernvet.values.ops import Op, Rounding

_MOST_ADDENDS = 4


class UpperBits(NamedTuple):
    """All but the lowest `dropped` bits of a word of 32."""

    source: Expr
    dropped: int


def upper_bits(word: Expr, provenance: BitProvenance) -> UpperBits | None:
    """`source >> 16` in a word of 16 bits, or `source & -(1 << dropped)`."""
    origins = (0,) * (32 - word.width) + (provenance.known(word) or ())
    if len(origins) != 32 or isinstance(origins[-1], int):
        return None
    source, dropped = origins[-1][0], origins.count(0)
    kept = tuple((source, bit) for bit in range(dropped, 32))
    return UpperBits(source, dropped) if source.width == 32 and dropped and origins[dropped:] == kept else None


def rounding_of(upper: UpperBits, provenance: BitProvenance) -> tuple[Expr, Rounding] | None:
    """The bits of the f32 that is rounded, and how, for the upper bits of `bits + bias`."""
    addends = [upper.source]
    while len(addends) <= _MOST_ADDENDS and (total := next((each for each in addends if each.op is Op.ADD), None)):
        addends.remove(total)
        addends += total.args
    bits = next((each for each in addends if each.op is Node.BITS_OF and each.data == F32), None)
    if bits is None:
        return None
    addends.remove(bits)
    parity, half = (bits, upper.dropped), 1 << upper.dropped - 1
    if any(origin not in (0, 1, parity) for each in addends for origin in provenance.of(each)):
        return None
    # Where the last bit that is kept is 0, and where it is 1.
    biases = tuple(
        sum(1 << bit for each in addends for bit, origin in enumerate(provenance.of(each)) if origin in ones)
        for ones in ((1,), (1, parity))
    )
    ways = {(half - 1, half): Rounding.NEAREST_EVEN, (half, half): Rounding.NEAREST_AWAY, (0, 0): Rounding.ZERO}
    return (bits, ways[biases]) if biases in ways else None


def outcome_if_finite(test: Expr, provenance: BitProvenance) -> tuple[Expr, bool] | None:
    """For a test of an f32's bits that all finite ones pass, or all fail, as `bits & 0x7fffffff > 0x7f800000` is."""
    if test.op not in (Op.LT, Op.EQ) or test.args[0].width != 32:
        return None
    word, constant = sorted(test.args, key=lambda arg: arg.is_constant)
    origins = provenance.of(word)
    if not constant.is_constant or constant.data >> 23 != 0xFF or isinstance(origins[30], int):
        return None
    bits = origins[30][0]
    if bits.op is not Node.BITS_OF or bits.data != F32:
        return None
    is_masked = all(origin in (0, (bits, bit)) for bit, origin in enumerate(origins))
    if not is_masked or (test.op is Op.LT and not test.data and origins[31] != 0):
        return None
    # The word is now less than the constant, or has the sign bit that the constant lacks.
    return bits.args[0], test.op is Op.LT and test.args[0] is word
