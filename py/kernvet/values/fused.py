"""Fused multiply-add, which numpy does not expose."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled
from kernvet.values.ops import Rounding


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.fma(*operands)

    return a(a, a, a), generate


@compiled("(f4[::1], f4[::1], f4[::1], f4[::1])", "(f8[::1], f8[::1], f8[::1], f8[::1])", allocates=False)
def _fill(result: Array, a: Array, b: Array, c: Array) -> None:
    for i in range(len(result)):
        result[i] = _fma(a[i], b[i], c[i])  # type: ignore[call-arg]


@compiled("(f4[::1], u4[::1], f4[::1], f4[::1], f4[::1], b1, b1)", allocates=False)
def _direct(result: Array, bits: Array, a: Array, b: Array, c: Array, positive_out: bool, negative_out: bool) -> None:
    """Moves results that were rounded to nearest by one step where they lie on the wrong side. libdevice's
    `expf` rounds down, so this is as hot as any softmax."""
    for i in range(len(result)):
        product, addend = np.float64(a[i]) * np.float64(b[i]), np.float64(c[i])
        total = product + addend
        if total == 0:
            result[i] = -(-product - addend) if negative_out else total
        elif abs(total) < np.inf:
            from_addend = total - product
            excess = (total - np.float64(result[i])) + ((product - (total - from_addend)) + (addend - from_addend))
            is_short, goes_out = (excess > 0) == (total > 0), positive_out if total > 0 else negative_out
            if excess != 0 and is_short == goes_out:
                bits[i] += 1 if goes_out else -1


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
    _fill(flat, *operands)
    if rounding != Rounding.NEAREST_EVEN:
        _direct(flat, flat.view(np.uint32), *operands, rounding == Rounding.UP, rounding == Rounding.DOWN)
    return result
