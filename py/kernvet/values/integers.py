"""Exact arithmetic on machine words and predicates."""

from collections.abc import Callable
from functools import cache

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, S8, U8, U64, Array, DType
from kernvet.values.ops import TESTS, Op


def _divide(a: Array, b: Array) -> Array:
    divisor = np.where(b == 0, 1, b)
    # Floor division is exact once the remainder is gone, and wraps on the one overflow.
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, divisor)) // divisor)


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, a, np.fmod(a, b))


def _multiply_high(a: Array, b: Array) -> Array:
    size = a.dtype.itemsize
    if size < 8:
        wide = np.dtype(f"{a.dtype.kind}{2 * size}")
        return np.asarray(a.astype(wide) * b.astype(wide) >> 8 * size).astype(a.dtype)
    x, y, mask = a.view(U64), b.view(U64), 0xFFFFFFFF
    middle = (x >> 32) * (y & mask) + ((x & mask) * (y & mask) >> 32)
    high = (x >> 32) * (y >> 32) + (middle >> 32) + ((x & mask) * (y >> 32) + (middle & mask) >> 32)
    if a.dtype.kind == "i":
        high = high - np.where(a < 0, y, 0) - np.where(b < 0, x, 0)
    return np.asarray(high).view(a.dtype)


def _popcount(a: Array) -> Array:
    return np.asarray(np.bitwise_count(a.view(dtypes.unsigned_of(a.dtype)))).astype(a.dtype)


def _leading_zeros(a: Array) -> Array:
    smeared, distance = a.view(dtypes.unsigned_of(a.dtype)), 1
    while distance < 8 * a.dtype.itemsize:
        smeared, distance = smeared | smeared >> distance, 2 * distance
    return np.asarray(np.bitwise_count(~smeared)).astype(a.dtype)


# numpy's shifts already read the amount as unsigned and saturate it.
_FUNCTIONS: dict[Op, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: _divide,
    Op.REM: _remainder,
    Op.FMA: lambda a, b, c: a * b + c,
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.SIGN: np.sign,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.MIN_NUM: np.minimum,
    Op.MAX_NUM: np.maximum,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.NOT: np.invert,
    Op.SHIFT_LEFT: np.left_shift,
    Op.SHIFT_RIGHT: np.right_shift,
    Op.MUL_HIGH: _multiply_high,
    Op.POPCOUNT: _popcount,
    Op.LEADING_ZEROS: _leading_zeros,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
}


def convert(array: Array, dtype: DType) -> Array:
    if dtypes.width(array.dtype) in (2, 4) or dtypes.width(dtype) in (2, 4):
        array = array.astype(S8)
    return np.asarray(array != 0) if dtype == PRED else array.astype(dtype, copy=False)


def _on_packed(op: Op, dtype: DType) -> Callable[..., Array]:
    """numpy has no arithmetic on less than a byte, so it is done on bytes and cut back."""
    bits = dtypes.width(dtype)
    counts_bits = op in (Op.POPCOUNT, Op.LEADING_ZEROS)
    byte = S8 if dtypes.is_signed(dtype) and not counts_bits else U8

    def compute(*operands: Array) -> Array:
        wide = [operand.astype(S8).view(byte) for operand in operands]
        if counts_bits:
            result = _FUNCTIONS[op](wide[0] & 2**bits - 1) - (8 - bits if op == Op.LEADING_ZEROS else 0)
        else:
            result = wide[0] * wide[1] >> bits if op == Op.MUL_HIGH else _FUNCTIONS[op](*wide)
        return result if op in TESTS else convert(np.asarray(result), dtype)

    return compute


@cache
def function(op: Op, dtype: DType) -> Callable[..., Array]:
    return _on_packed(op, dtype) if dtypes.width(dtype) in (2, 4) else _FUNCTIONS[op]
