"""Evaluates the polynomial part of a tape at one point, modulo a prime below 2^62."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined
from kernvet.values.ops import Op
from kernvet.values.terms import Form

_SUB, _FMA, _NEG = map(int, (Op.SUB, Op.FMA, Op.NEG))
_CONSTANT, _INPUT, _CONVERT, _NARROW = map(int, (Form.CONSTANT, Form.INPUT, Form.CONVERT, Form.NARROW))
_MULTIPLIES = np.isin(np.arange(256), [Op.MUL, Op.FMA])
_ADDS = np.isin(np.arange(256), [Op.ADD, Op.SUB, Op.FMA])
_IS_POLYNOMIAL = _MULTIPLIES | _ADDS | np.isin(np.arange(256), [Op.NEG, Form.CONVERT, Form.NARROW])

# A node's note has a bit for each format that it was rounded to, and above those a bound on both its degree and the
# bits of its coefficients. It is OPAQUE if the node is no polynomial in float inputs.
FORMATS = ((5, 10), (8, 7), (8, 10), (8, 23))
SIZE_SHIFT = 4
_LARGEST_SIZE = 1 << 24
OPAQUE = _LARGEST_SIZE << SIZE_SHIFT
# `twos` holds the powers of two from this one up.
LEAST_POWER = -1100
_ROUNDINGS = (1 << SIZE_SHIFT) - 1


@intrinsic
def _high_product(context: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.sext(operand, wide) for operand in operands))
        return builder.trunc(builder.ashr(product, wide(64)), ir.IntType(64))

    return types.int64(types.int64, types.int64), generate


@inlined
def _times(a: int, b: int, prime: int, inverse: int) -> int:
    """Montgomery's product: residues are kept multiplied by 2^64."""
    rest: int = _high_product(a, b) - _high_product(a * b * inverse, prime)
    return rest + (prime & rest >> 63)


@inlined
def _plus(a: int, b: int, prime: int) -> int:
    rest = a + b - prime
    return rest + (prime & rest >> 63)


@inlined
def _format_bit(exponent_bits: int, mantissa_bits: int) -> int:
    for position in range(len(FORMATS)):
        if FORMATS[position][0] == exponent_bits and FORMATS[position][1] == mantissa_bits:
            return 1 << position
    return OPAQUE


@compiled("UniTuple(i8, 2)(i8, i8, i8, i8, i8[::1], i8, i8)", allocates=False)
def _constant(
    low: int, high: int, exponent_bits: int, mantissa_bits: int, twos: Array, prime: int, inverse: int
) -> tuple[int, int]:
    """`twos` are multiplied by 2^128, so that their product with a plain integer is in Montgomery's form."""
    bits = low & 0xFFFFFFFF | high << 32
    biased, whole = bits >> mantissa_bits & (1 << exponent_bits) - 1, bits & (1 << mantissa_bits) - 1
    if biased == (1 << exponent_bits) - 1:
        return 0, OPAQUE
    power = max(biased, 1) - (1 << exponent_bits - 1) + 1 - mantissa_bits
    value = _times(whole + (1 << mantissa_bits if biased else 0), twos[power - LEAST_POWER], prime, inverse)
    is_negative = bits >> exponent_bits + mantissa_bits & 1
    return prime - value if is_negative and value else value, abs(power) + mantissa_bits + 1 << SIZE_SHIFT


@inlined
def _operand(
    rows: Array, node: int, reads: int, values: Array, notes: Array, formats: Array, twos: Array, field: tuple[int, int]
) -> tuple[int, int]:
    head = rows[node, 0]
    if head & 0xFF == _CONSTANT:
        return _constant(rows[node, 1], rows[node, 2], formats[reads, 0], formats[reads, 1], twos, field[0], field[1])
    return values[node], np.int64(notes[node]) if head >> 8 & 0xFF == reads else OPAQUE  # type: ignore[return-value]


@compiled("void(i4[:, ::1], i8[::1], i4[::1], i8[:, ::1], i8[::1], i8[::1], i8, i8)", allocates=False)
def evaluate(
    rows: Array, values: Array, notes: Array, formats: Array, point: Array, twos: Array, prime: int, inverse: int
) -> None:
    """`formats` has each type's exponent and mantissa bits, or zeros. The inputs take `point` in order."""
    drawn, field = 0, (prime, inverse)
    for node in range(len(rows)):
        head = rows[node, 0]
        op, made, reads = head & 0xFF, head >> 8 & 0xFF, head >> 16 & 0xFF
        notes[node], values[node] = OPAQUE, 0
        if not formats[made, 0] or not formats[reads, 0]:
            continue
        if op == _INPUT:
            values[node], notes[node] = point[drawn], 1 << SIZE_SHIFT
            drawn += 1
            continue
        if not _IS_POLYNOMIAL[op]:
            continue
        value, note = _operand(rows, rows[node, 1], reads, values, notes, formats, twos, field)
        size, rounded = note >> SIZE_SHIFT, note & _ROUNDINGS
        if _MULTIPLIES[op]:
            other, note = _operand(rows, rows[node, 2], reads, values, notes, formats, twos, field)
            value = _times(value, other, prime, inverse)
            size, rounded = size + (note >> SIZE_SHIFT), rounded | note & _ROUNDINGS
        if _ADDS[op]:
            other, note = _operand(rows, rows[node, 3 if op == _FMA else 2], reads, values, notes, formats, twos, field)
            value = _plus(value, prime - other if op == _SUB else other, prime)
            size, rounded = max(size, note >> SIZE_SHIFT) + 1, rounded | note & _ROUNDINGS
            if rounded and other and not value:  # what a rounding left out
                continue
        if op == _NEG:
            value = _plus(0, prime - value, prime)
        elif op == _NARROW:
            rounded |= _format_bit(rows[node, 2], rows[node, 3])
        elif op == _CONVERT:
            if formats[made, 0] < formats[reads, 0] or formats[made, 1] < formats[reads, 1]:
                rounded |= _format_bit(formats[made, 0], formats[made, 1])
        elif formats[made, 1] < 23:
            rounded |= _format_bit(formats[made, 0], formats[made, 1])
        if size < _LARGEST_SIZE and rounded <= _ROUNDINGS:
            values[node], notes[node] = value, size << SIZE_SHIFT | rounded
