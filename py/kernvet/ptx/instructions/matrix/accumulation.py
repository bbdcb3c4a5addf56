"""How Hopper's tensor cores add up one instruction's products, which the ISA leaves open."""

import numpy as np

from kernvet.ptx.instructions.hardware import canonical_nans
from kernvet.spec.dtypes import F32, F64, U32, U64, Array, DType
from kernvet.values.compiled import compiled

# Each addend keeps this many bits below the leading one of the largest.
_FRACTION_BITS = 25
_EXPONENT = 0x7FF << 52
_F32_LIMIT = 2.0**128


@compiled("(f8[:, :, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, :, ::1])")
def _add_products(a: Array, a_powers: Array, b: Array, b_powers: Array, sums: Array, sum_powers: Array) -> None:
    """A power is its number with the fraction cleared. That of a product is the product of its factors' powers."""
    columns = b.shape[2]
    scales = np.empty(columns)
    for matrix in range(a.shape[0]):
        for row in range(a.shape[1]):
            total, largest = sums[matrix, row], sum_powers[matrix, row]
            for k in range(a.shape[2]):
                power, powers = a_powers[matrix, row, k], b_powers[matrix, k]
                for j in range(columns):
                    product = power * powers[j]
                    largest[j] = product if product > largest[j] else largest[j]
            for j in range(columns):
                scales[j] = 2.0**_FRACTION_BITS / largest[j] if 0 < largest[j] < np.inf else 1.0
                total[j] = np.trunc(total[j] * scales[j])
            for k in range(a.shape[2]):
                factor, factors = a[matrix, row, k], b[matrix, k]
                for j in range(columns):
                    total[j] += np.trunc(factor * factors[j] * scales[j])
            for j in range(columns):
                total[j] = total[j] / scales[j] + 0.0


@compiled("(f8[::1], f4[::1], u4[::1])", allocates=False)
def _truncate(sums: Array, nearest: Array, bits: Array) -> None:
    for i in range(len(sums)):
        bits[i] -= np.uint32(abs(sums[i]) < abs(nearest[i]) and abs(sums[i]) < _F32_LIMIT)


def _with_powers(matrices: Array) -> tuple[Array, Array]:
    wide = np.array(matrices.reshape(-1, *matrices.shape[-2:]), F64, order="C")
    return wide, (wide.view(U64) & _EXPONENT).view(F64)


def accumulate(a: Array, b: Array, c: Array | None, result: DType) -> Array:
    """`a b + c`. The addends are aligned, cut short and summed exactly; f32 is then truncated, and f16 rounded."""
    shape = (*a.shape[:-1], b.shape[-1])
    sums, powers = _with_powers(np.zeros(shape) if c is None else c)
    _add_products(*_with_powers(a), *_with_powers(b), sums, powers)
    rounded = sums.reshape(-1).astype(result)
    if result == F32:
        _truncate(sums.reshape(-1), rounded, rounded.view(U32))
    return canonical_nans(rounded).reshape(shape)
