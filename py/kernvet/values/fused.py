"""The processor's own fused multiply-add, which numpy does not expose."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.fma(*operands)

    return a(a, a, a), generate


@compiled("(f4[::1], f4[::1], f4[::1], f4[::1])", "(f8[::1], f8[::1], f8[::1], f8[::1])")
def _fill(result: Array, a: Array, b: Array, c: Array) -> None:
    for i in range(len(result)):
        result[i] = _fma(a[i], b[i], c[i])  # type: ignore[call-arg]


def _flat(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape or not array.flags.writeable or not array.flags.c_contiguous:
        spread = np.empty(shape, array.dtype)
        spread[...] = array
        array = spread
    return array if array.ndim == 1 else array.reshape(-1)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    shape = a.shape if a.shape == b.shape == c.shape else np.broadcast_shapes(a.shape, b.shape, c.shape)
    result = np.empty(shape, a.dtype)
    _fill(result.reshape(-1), _flat(a, shape), _flat(b, shape), _flat(c, shape))
    return result
