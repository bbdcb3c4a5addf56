"""Finds the divisions that compilers hide, in a product with a large constant or behind a test of their size."""

from kernvet.prove.analysis.bit_provenance import BitProvenance
from kernvet.prove.analysis.intervals import Intervals
from kernvet.prove.ir.expressions import Expr, Node, signed_value
from kernvet.values.ops import Op


def _by_constant(product: Expr) -> tuple[Expr, int] | None:
    other, factor = sorted(product.args, key=lambda arg: arg.is_constant)
    return (other, factor.data) if factor.is_constant else None


def unsigned_quotient(op: Op, a: Expr, constant: int, intervals: Intervals) -> tuple[Expr, int] | None:
    """The dividend and divisor of `a op constant`, a high product or a shift of one. A plain product never wraps."""
    width, is_wide = a.width, op is Op.SHIFT_RIGHT and a.op is Op.MUL
    if op is Op.MUL_HIGH:
        dividend, multiplier, shift = a, constant, width
    elif a.op in (Op.MUL, Op.MUL_HIGH) and not a.data and (factors := _by_constant(a)):
        (dividend, multiplier), shift = factors, constant + (0 if is_wide else width)
    else:
        return None
    largest = intervals.read_as(dividend, False)[1]
    if not multiplier or shift >= 2 * width or (is_wide and (largest * multiplier >> width or largest >> width // 2)):
        return None
    divisor = -(-(1 << shift) // multiplier)
    is_exact = 1 < divisor <= largest and (multiplier * divisor - (1 << shift)) * largest < 1 << shift
    return (dividend, divisor) if is_exact else None


def signed_quotient(floor: Expr, sign: Expr, provenance: BitProvenance) -> tuple[Expr, int] | None:
    """The dividend and divisor of `floor + sign`, by Granlund and Montgomery's theorem 5.1."""
    width, high, shift = floor.width, floor, 0
    if floor.op is Op.SHIFT_RIGHT and floor.data and floor.args[1].is_constant:
        high, shift = floor.args[0], floor.args[1].data
    product = next((arg for arg in high.args if arg.op is Op.MUL_HIGH), high) if high.op is Op.ADD else high
    if product.op is not Op.MUL_HIGH or not product.data or shift >= width or not (factors := _by_constant(product)):
        return None
    dividend, multiplier = factors[0], signed_value(factors[1], width)
    if product is not high:
        multiplier = multiplier + (1 << width) if set(high.args) == {product, dividend} and multiplier < 0 else 0
    lowest, *rest = provenance.of(sign)
    if multiplier <= 0 or any(rest) or lowest not in (provenance.of(dividend)[-1], provenance.of(high)[-1]):
        return None
    divisor = -(-(1 << width + shift) // multiplier)
    is_exact = divisor < 1 << width - 1 and 0 < multiplier * divisor - (1 << width + shift) <= 2 << shift
    return (dividend, divisor) if is_exact else None


def quotient_under(a: Expr, product: Expr) -> Expr | None:
    """The `a / b` of `a - a / b * b`, for a `b` that is no constant."""
    for quotient, divisor in (product.args, product.args[::-1]) if product.op is Op.MUL else ():
        if quotient.op is Op.DIV and quotient.args == (a, divisor) and not divisor.is_constant:
            return quotient
    return None


def is_bypass(select: Expr, provenance: BitProvenance) -> bool:
    """Whether it is `(a | b) >> 32 == 0 ? u32(a) / u32(b) : a / b`, or the same for a remainder."""
    test, short, full = select.args
    if full.op not in (Op.DIV, Op.REM) or full.width != 64 or test.op is not Op.EQ or short.op is not Node.JOIN:
        return False
    (low, high), (tested, zero) = short.args, sorted(test.args, key=lambda arg: arg.is_constant)
    if low.op is not full.op or low.data or not high.equals(0) or not zero.equals(0):
        return False
    if any(provenance.of(half) != provenance.of(whole)[:32] for half, whole in zip(low.args, full.args, strict=True)):
        return False
    origins = {origin for origin in provenance.of(tested) if origin != 0}
    either = next((origin[0] for origin in origins if not isinstance(origin, int)), None)
    is_either = either is not None and either.op is Op.OR and set(either.args) == set(full.args)
    return is_either and origins == {(either, bit) for bit in range(32, 64)}
