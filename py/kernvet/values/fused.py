"""Fused multiply-add, which numpy does not expose."""

from typing import Any

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, intrinsic
from kernvet.values.ops import Rounding


@intrinsic("f4(f4, f4, f4)", "f8(f8, f8, f8)")
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fma(a, b, c)


def _fill(result: Array, a: Array, b: Array, c: Array) -> None:
    for i in range(len(result)):
        result[i] = fma(a[i], b[i], c[i])


_fill_singles = compiled("(f4[::1], f4[::1], f4[::1], f4[::1])", allocates=False)(_fill)
_fill_doubles = compiled("(f8[::1], f8[::1], f8[::1], f8[::1])", allocates=False)(_fill)


@compiled("(u4[::1], f4[::1], f4[::1], f4[::1], b1, b1)", allocates=False)
def _fill_directed(bits: Array, a: Array, b: Array, c: Array, positive_out: bool, negative_out: bool) -> None:
    """Rounds to nearest, then steps back if that is the wrong side. libdevice's `expf` rounds down, so this is as
    hot as any softmax, and has no branches so that it vectorises."""
    for i in range(len(bits)):
        nearest: Any = fma(a[i], b[i], c[i])
        product, addend = np.float64(a[i]) * np.float64(b[i]), np.float64(c[i])
        total = product + addend
        from_addend = total - product
        excess = (total - np.float64(nearest)) + ((product - (total - from_addend)) + (addend - from_addend))
        outward = (excess > 0) & (total > 0) & positive_out | (excess < 0) & (total < 0) & negative_out
        inward = (excess < 0) & (total > 0) & ~positive_out | (excess > 0) & (total < 0) & ~negative_out
        # Rounding down, a sum that cancels is -0 unless both addends are +0.
        zero = np.float32(-(-product - addend))
        rounded = zero if (total == 0) & negative_out else nearest
        bits[i] = np.float32(rounded).view(np.uint32) + np.uint32(outward) - np.uint32(inward)


def _flat(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape or not array.flags.writeable or not array.flags.c_contiguous:
        spread = np.empty(shape, array.dtype)
        spread[...] = array
        array = spread
    return array if array.ndim == 1 else array.reshape(-1)


def fused_multiply_add(a: Array, b: Array, c: Array, rounding: Rounding) -> Array:
    """In float32 with any rounding but ties away, or in float64 to nearest."""
    shape = np.broadcast(a, b, c).shape
    result = np.empty(shape, a.dtype)
    flat, operands = result.reshape(-1), (_flat(a, shape), _flat(b, shape), _flat(c, shape))
    if rounding == Rounding.NEAREST_EVEN:
        (_fill_singles if a.itemsize == 4 else _fill_doubles)(flat, *operands)
    else:
        _fill_directed(flat.view(np.uint32), *operands, rounding == Rounding.UP, rounding == Rounding.DOWN)
    return result
