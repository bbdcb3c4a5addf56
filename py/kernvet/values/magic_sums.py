"""Sums made for their rounding, which real numbers would miss: `x + 12582912.f` holds the integer nearest `x`."""

from collections.abc import Callable

import numpy as np

from kernvet.spec.dtypes import F16, F32, F64, Array, DType
from kernvet.values.domain import Domain, Value
from kernvet.values.ops import Op, Rounding

# From the first size to twice as much, floats are just the integers. From the second, any 1.5 * 2^k is meant.
_SIZES = {F16: (2.0**10, 2.0**10), F32: (2.0**23, 2.0**15), F64: (2.0**52, 2.0**32)}
_TO_WHOLE = {Rounding.NEAREST_EVEN: Op.ROUND_EVEN, Rounding.DOWN: Op.FLOOR, Rounding.UP: Op.CEIL}


def range_of_bits(dtype: DType) -> tuple[int, int]:
    """Those of the least size that a magic addend may have, and of one that is too large."""
    whole, least = _SIZES.get(dtype, (0.0, 0.0))
    low, high = np.array([least, 2 * whole]).astype(dtype).view(f"u{dtype.itemsize}").tolist()
    return low, high


def are_magic(addend: Array) -> Array | None:
    """None if no element is. Of negative numbers only the usual ones count, since the others undo a sum."""
    whole, least = _SIZES.get(addend.dtype, (0.0, np.inf))
    if not whole or not addend.size or (sizes := np.abs(addend)).max() < least:
        return None
    magic = (least <= sizes) & (sizes < 2 * whole) & (np.frexp(sizes)[0] == 0.75)
    if addend.dtype != F16:
        magic |= (whole <= addend) & (addend < 2 * whole)
    return np.asarray(magic) if magic.any() else None


def rounded_sum(
    domain: Domain, add: Callable[[Value, Value], Value], other: Value, addend: Array, magic: Array, rounding: Rounding
) -> Value:
    """`add` is the sum of reals. Taking out an even number of units leaves what a reference would round."""
    dtype, total = addend.dtype, add(other, addend)
    addend = np.where(magic, addend, _SIZES[dtype][0]).astype(dtype)
    least = np.asarray(np.ldexp(0.5, np.frexp(addend)[1]), dtype)
    unit = np.asarray(np.spacing(least))
    odd, lowest = np.asarray(addend / unit % 2), np.asarray(np.where(addend < 0, -2 * least, least) - addend)
    rest = add(domain.apply(Op.DIV, other, unit) if (unit != 1).any() else other, odd)
    if rounding == Rounding.ZERO:
        whole = domain.select(addend < 0, domain.apply(Op.CEIL, rest), domain.apply(Op.FLOOR, rest))
    else:
        whole = domain.apply(_TO_WHOLE[rounding], rest)
    rounded = add(domain.apply(Op.MUL, whole, unit) if (unit != 1).any() else whole, np.asarray(addend - odd * unit))
    above, below = domain.apply(Op.LE, lowest, other), domain.apply(Op.LE, other, np.asarray(lowest + least))
    return domain.select(domain.apply(Op.AND, domain.apply(Op.AND, above, below), magic), rounded, total)
