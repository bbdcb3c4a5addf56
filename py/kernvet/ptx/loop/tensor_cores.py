"""How Hopper's tensor cores add up one instruction's products, which the ISA leaves open.

The addends are aligned to the largest exponent, cut short and summed exactly. An f32 result is then truncated, and
an f16 one rounded. A tile is 16 rows, kept as vectors down its columns, and all in f32.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernvet.ptx.loop import arithmetic
from kernvet.ptx.loop.tables import Launch
from kernvet.ptx.loop.vectors import LONG, Function, Handler, Vector, concatenated
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, S32, S64, U32, Array, DType
from kernvet.values.compiled import Code, assembled
from kernvet.values.ops import Rounding
from kernvet.values.pointers import address_of

ROWS = 16
TF32_BITS = 0xFFFFE000
# Each addend keeps this many bits below the leading one of the largest.
_FRACTION_BITS = 25
_OF_ZERO = -4096
# With exponents up to these, single precision holds every product and scale exactly.
_MODEST_FACTOR, _MODEST_SUM = 50, 100
_COLUMN_BYTES = 4 * ROWS
# This many addends cannot overflow 32 bits.
_ADDENDS_PER_WORD = 8


def _exponents(values: Vector) -> Any:
    bits, bias = (52, 1023) if values.dtype == F64 else (23, 127)
    field = (values.view(dtypes.unsigned_of(values.dtype)) >> bits).to(S32) & 2 * bias + 1
    return values.equals(0).where(_OF_ZERO, field - bias)


def _power(exponents: Vector, real: DType) -> Any:
    return (exponents.to(S64) + 1023 << 52).view(F64) if real == F64 else (exponents + 127 << 23).view(F32)


def _add_products(code: Function, a: Any, b: Any, sums: Any, k: int, n: int, real: DType, result: DType) -> None:
    """`a` is [k][row], `b` is [column][k], and `sums` is [column][row]. `n * k` is a multiple of 16."""
    a_exponents, b_exponents = code.scratch(k * _COLUMN_BYTES), code.scratch(4 * n * k)
    for values, exponents, count in ((a, a_exponents, k), (b, b_exponents, n * k // ROWS)):
        with code.loop(LONG(0), LONG(count)) as at:
            column = code.load(code.at(values, at, _COLUMN_BYTES), F32, ROWS)
            code.store(code.at(exponents, at, _COLUMN_BYTES), _exponents(column.to(real)))

    def factors(of_a: Any, of_b: Any, dtype: DType, column: Any, step: int) -> tuple[Vector, Vector]:
        left = code.load(code.at(of_a, step, _COLUMN_BYTES), dtype, ROWS)
        return left, code.load(code.at(code.at(of_b, column, 4 * k), step, 4), dtype, 1).take([0] * ROWS)

    with code.loop(LONG(0), LONG(n)) as column:
        addend = code.load(address := code.at(sums, column, _COLUMN_BYTES), F32, ROWS).to(real)
        largest = _exponents(addend)
        for step in range(k):
            left, right = factors(a_exponents, b_exponents, S32, column, step)
            largest = largest.greatest(left + right)
        largest = ((largest < _OF_ZERO // 2) | (largest > 512)).where(0, largest)
        scale = _power(largest.like(_FRACTION_BITS) - largest, real)
        products = (factors(a, b, F32, column, step) for step in range(k))
        scaled = [addend * scale, *(left.to(real) * right.to(real) * scale for left, right in products)]
        if real == F64:
            parts = [each.intrinsic("trunc") for each in scaled]
        else:
            words = [each.to(S32) for each in scaled]
            groups = (words[at : at + _ADDENDS_PER_WORD + 1] for at in range(0, k + 1, _ADDENDS_PER_WORD + 1))
            parts = [sum(group[1:], group[0]).to(F64) for group in groups]
        total = sum(parts[1:], parts[0]) * _power(largest - _FRACTION_BITS, F64) + 0.0
        if result == F32:
            is_finite = total.intrinsic("fabs") < 2.0**128
            value = is_finite.where(arithmetic.single(total, Rounding.ZERO), total.to(F32))
        else:
            value = arithmetic.widened(arithmetic.rounded(total, result), result)
        code.store(address, arithmetic.with_canonical_nans(value, F32))


def multiply_tile(code: Function, a: Any, b: Any, sums: Any, k: int, n: int, result: DType) -> None:
    """Adds `a b` to `sums`, in single precision where that is exact."""
    builder, flag = code.builder, code.scratch(_COLUMN_BYTES)
    code.store(flag, code.load(sums, S32, ROWS).like(0))
    for values, count, limit in ((a, k, _MODEST_FACTOR), (b, n * k // ROWS, _MODEST_FACTOR), (sums, n, _MODEST_SUM)):
        with code.loop(LONG(0), LONG(count)) as at:
            size = code.load(code.at(values, at, _COLUMN_BYTES), U32, ROWS) & 0x7FFFFFFF
            is_extreme = (size - 1 < (127 - limit << 23)) | (size > 127 + limit << 23)
            code.store(flag, is_extreme.where(1, code.load(flag, S32, ROWS)))
    with builder.if_else(code.load(flag, S32, ROWS).differs(0).any(), likely=False) as (general, modest):
        for branch, real in ((general, F64), (modest, F32)):
            with branch:
                _add_products(code, a, b, sums, k, n, real, result)


def _build_product(k: int, n: int, result: DType) -> Any:
    code = Function(4)
    a, b, sums, count = code.arguments
    with code.loop(LONG(0), count) as tile:
        starts = (
            code.at(a, tile, k * _COLUMN_BYTES),
            code.at(b, tile, 4 * n * k),
            code.at(sums, tile, n * _COLUMN_BYTES),
        )
        multiply_tile(code, *starts, k, n, result)
    return code.finished()


@cache
def _product(k: int, n: int, result: DType) -> Any:
    return assembled(_build_product, k, n, result).taking(4)


def accumulate(a: Array, b: Array, c: Array | None, result: DType) -> Array:
    """`a b + c`, for matrices [..., m, k] and [..., k, n] of f32."""
    *batch, m, k = a.shape
    n, tiles = b.shape[-1], -(-m // ROWS)

    def by_column(matrices: Array | None, columns: int) -> Array:
        padded = np.zeros((*batch, tiles * ROWS, columns), F32)
        padded[..., :m, :] = 0 if matrices is None else matrices
        return np.ascontiguousarray(padded.reshape(*batch, tiles, ROWS, columns).swapaxes(-1, -2))

    left, sums = by_column(a, k), by_column(c, n)
    right = np.ascontiguousarray(np.broadcast_to(b.swapaxes(-1, -2)[..., None, :, :], (*batch, tiles, n, k)), F32)
    _product(k, n, result)(address_of(left), address_of(right), address_of(sums), sums.size // (n * ROWS))
    values = sums.swapaxes(-1, -2).reshape(*batch, tiles * ROWS, n)[..., :m, :]
    return np.asarray(values if result == F32 else values.astype(result))


class Fragment(NamedTuple):
    """`holders` has, in the order of the tile, each element's place in the registers of a warp laid end to end."""

    dtype: DType
    registers: int
    holders: tuple[int, ...]


def _build_mma(d: Fragment, a: Fragment, b: Fragment, c: Fragment) -> Any:
    code, fragments = Handler(), (d, a, b, c)
    builder, k, n = code.builder, len(a.holders) // ROWS, len(d.holders) // ROWS
    table, mask, (low, high) = code.of_op("rows"), code.of_group("mask"), map(code.of_group, ("low", "high"))
    with builder.if_then(builder.icmp_signed("!=", code.field(code.launch, Launch, "has_short_warps"), LONG(0))):
        builder.ret(LONG(1))
    starts = np.cumsum([0, *(each.registers for each in fragments)]).tolist()
    rows = [
        [code.long(table, start + at) for at in range(each.registers)]
        for start, each in zip(starts, fragments, strict=False)
    ]
    tiles = [code.scratch(4 * len(each.holders)) for each in fragments[1:]]
    with code.loop(low, high, 32) as lane:
        is_active = code.load(code.at(mask, lane, 4), S32, 1) < 0
        with builder.if_then(is_active.any(), likely=True):
            for fragment, registers, tile in zip(fragments[1:], rows[1:], tiles, strict=True):
                held = concatenated([code.load(code.at(row, lane, 4), U32, 32) for row in registers])
                held = held & TF32_BITS if fragment.dtype == F32 and fragment is not c else held
                held = held.view(dtypes.unsigned_of(fragment.dtype) if fragment.dtype != F32 else F32)
                for at in range(0, len(fragment.holders), 32):
                    code.store(
                        code.at(tile, at, 4),
                        arithmetic.widened(held.take(fragment.holders[at : at + 32]), fragment.dtype),
                    )
            multiply_tile(code, tiles[0], tiles[1], tiles[2], k, n, d.dtype)
            sums = code.load(tiles[2], F32, n * ROWS)
            if d.dtype != F32:
                sums = arithmetic.with_canonical_nans(arithmetic.rounded(sums, d.dtype), d.dtype)
            places = np.argsort(d.holders).reshape(d.registers, -1)
            for row, own in zip(rows[0], places, strict=True):
                code.store(code.at(row, lane, 4), sums.take(own.tolist()))
    return code.finished()


@cache
def mma_handler(d: Fragment, a: Fragment, b: Fragment, c: Fragment) -> Code:
    """Its rows are those of the four fragments. It runs on whole warps."""
    return assembled(_build_mma, d, a, b, c)
