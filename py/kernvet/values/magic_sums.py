"""Sums made for their rounding, which real numbers would miss: `x + 12582912.f` holds the integer nearest `x`."""

from collections.abc import Callable

import numpy as np

from kernvet.spec.dtypes import F32, F64, Array
from kernvet.values.domain import Domain, Value
from kernvet.values.ops import Op, Rounding

# From these up to twice as much, floats are just the integers.
_WHOLE_FROM = {F32: 2.0**23, F64: 2.0**52}
_TO_WHOLE = {Rounding.NEAREST_EVEN: Op.ROUND_EVEN, Rounding.DOWN: Op.FLOOR, Rounding.UP: Op.CEIL}


def are_magic(addend: Array) -> Array | None:
    """None if no element is. Of negative numbers only the usual one counts, since the others undo a sum."""
    least = _WHOLE_FROM.get(addend.dtype)
    if least is None or not addend.size or np.abs(addend).max() < least:
        return None
    magic = (least <= addend) & (addend < 2 * least) | (addend == -1.5 * least)
    return np.asarray(magic) if magic.any() else None


def rounded_sum(
    domain: Domain, add: Callable[[Value, Value], Value], other: Value, addend: Array, magic: Array, rounding: Rounding
) -> Value:
    """`add` is the sum of reals. Taking out an even number leaves what a reference would round."""
    dtype, least = addend.dtype, _WHOLE_FROM[addend.dtype]
    total, addend = add(other, addend), np.where(magic, addend, 0).astype(dtype)
    odd, lowest = np.asarray(addend % 2), np.where(addend < 0, -2 * least, least).astype(dtype) - addend
    rest = add(other, odd)
    if rounding == Rounding.ZERO:
        whole = domain.select(addend < 0, domain.apply(Op.CEIL, rest), domain.apply(Op.FLOOR, rest))
    else:
        whole = domain.apply(_TO_WHOLE[rounding], rest)
    above, below = domain.apply(Op.LE, lowest, other), domain.apply(Op.LE, other, lowest + dtype.type(least))
    is_whole = domain.apply(Op.AND, domain.apply(Op.AND, above, below), magic)
    return domain.select(is_whole, add(whole, np.asarray(addend - odd)), total)
