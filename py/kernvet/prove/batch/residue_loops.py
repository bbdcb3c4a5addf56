"""Evaluates the polynomial part of a tape at two points, each modulo a prime below 2^62."""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy import uint64

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, helper, inlined, intrinsic
from kernvet.values.ops import Op
from kernvet.values.terms import Form

_SUB, _FMA, _NEG = map(int, (Op.SUB, Op.FMA, Op.NEG))
_CONSTANT, _INPUT, _CONVERT, _NARROW = map(int, (Form.CONSTANT, Form.INPUT, Form.CONVERT, Form.NARROW))
_FACTORS, _DOT = int(Form.FACTORS), int(Form.DOT)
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
# Most nodes are used only by the next few, so their values live in a ring that stays in the cache.
RING = 1 << 15
TYPE_BITS = 8
_BITS_OF_A_LENGTH = 31
_NO_TYPE = 0xFF
_ROUNDINGS = (1 << SIZE_SHIFT) - 1


@intrinsic("i8(i8, i8)")
def _high_product(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.trunc(builder.ashr(product, wide(64)), ir.IntType(64))


@intrinsic("UniTuple(i8, 2)(i8, i8, i8, i8)")
def _wide_multiply_add(builder: Any, high: Any, low: Any, a: Any, b: Any) -> Any:
    """The halves of a 128-bit sum, after a product is added to it."""
    wide = ir.IntType(128)
    high, low, a, b = (builder.zext(operand, wide) for operand in (high, low, a, b))
    total = builder.add(builder.or_(builder.shl(high, wide(64)), low), builder.mul(a, b))
    return tuple(builder.trunc(half, ir.IntType(64)) for half in (builder.lshr(total, wide(64)), total))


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
def _dot(values: Array, row: int, column: int, length: int, prime: int, inverse: int) -> int:
    """One reduction serves the whole sum, whose high half is kept below the prime."""
    high = low = 0
    for step in range(length):
        high, low = _wide_multiply_add(high, low, values[uint64(row + step)], values[uint64(column + step)])
        high = high - prime if high >= prime else high
    rest: int = -_high_product(low * inverse, prime)
    return _plus(high, rest + (prime & rest >> 63), prime)


@inlined
def _format_bit(exponent_bits: int, mantissa_bits: int) -> int:
    for position in range(len(FORMATS)):
        if FORMATS[position][0] == exponent_bits and FORMATS[position][1] == mantissa_bits:
            return 1 << position
    return OPAQUE


@helper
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


@compiled("i8(i4[:, ::1], i4[::1], b1[::1])", allocates=False)
def mark_lasting(rows: Array, factors: Array, lasting: Array) -> int:
    """Marks the nodes that are used after the ring has forgotten them. Returns the most factors of one product."""
    most = 0
    for node in range(len(rows)):
        op = rows[node, 0] & 0xFF
        if _IS_POLYNOMIAL[op]:
            for field in range(1, 2 if op == _NARROW else 4):
                if 0 <= rows[node, field] <= node - RING:
                    lasting[rows[node, field]] = True
        elif op == _FACTORS:
            most = max(most, rows[node, 2] - rows[node, 1])
            for factor in factors[rows[node, 1] : rows[node, 2]]:
                if factor <= node - RING:
                    lasting[factor] = True
    return most


@inlined
def _operand(
    rows: Array, user: int, node: int, reads: int, store: Array, formats: Array, twos: Array, moduli: Any
) -> tuple[int, int, int]:
    at = node & RING - 1 if user - node < RING else RING + node
    tag = store[at, 2]
    if tag & 0xFF == reads:
        return store[at, 0], store[at, 1], tag >> TYPE_BITS
    if rows[node, 0] & 0xFF != _CONSTANT:
        return 0, 0, OPAQUE
    low, high, exponent_bits, mantissa_bits = rows[node, 1], rows[node, 2], formats[reads, 0], formats[reads, 1]
    first, note = _constant(low, high, exponent_bits, mantissa_bits, twos[0], moduli[0], moduli[1])
    second, _ = _constant(low, high, exponent_bits, mantissa_bits, twos[1], moduli[2], moduli[3])
    return first, second, note


@compiled(
    "void(i4[:, ::1], i4[::1], b1[::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], UniTuple(i8, 4))",
    allocates=False,
)
def evaluate(
    rows: Array,
    factors: Array,
    lasting: Array,
    store: Array,
    matrices: Array,
    formats: Array,
    points: Array,
    twos: Array,
    moduli: Any,
) -> None:
    """`store` is the ring and then a row for each node: both values, and the note above the type.

    `formats` has each type's exponent and mantissa bits, or zeros. The inputs take `points` in order.
    `matrices` gets both values of the current product's factors, and at the start of each row or column its note.
    """
    drawn, first_factor, (p, p_inverse, q, q_inverse) = 0, 0, moduli
    for node in range(len(rows)):
        head = rows[node, 0]
        op, made, reads = head & 0xFF, head >> 8 & 0xFF, head >> 16 & 0xFF
        x, y, size, rounded = 0, 0, _LARGEST_SIZE, 0
        if op == _INPUT and formats[made, 0]:
            x, y, size = points[0, drawn], points[1, drawn], 1
            drawn += 1
        elif _IS_POLYNOMIAL[op] and formats[made, 0] and formats[reads, 0]:
            x, y, note = _operand(rows, node, rows[node, 1], reads, store, formats, twos, moduli)
            size, rounded = note >> SIZE_SHIFT, note & _ROUNDINGS
            if _MULTIPLIES[op]:
                u, v, note = _operand(rows, node, rows[node, 2], reads, store, formats, twos, moduli)
                x, y = _times(x, u, p, p_inverse), _times(y, v, q, q_inverse)
                size, rounded = size + (note >> SIZE_SHIFT), rounded | note & _ROUNDINGS
            if _ADDS[op]:
                addend = rows[node, 3 if op == _FMA else 2]
                u, v, note = _operand(rows, node, addend, reads, store, formats, twos, moduli)
                x, y = _plus(x, p - u if op == _SUB else u, p), _plus(y, q - v if op == _SUB else v, q)
                size, rounded = max(size, note >> SIZE_SHIFT) + 1, rounded | note & _ROUNDINGS
                if rounded and u and not x:  # what a rounding left out
                    size = _LARGEST_SIZE
            if op == _NEG:
                x, y = _plus(0, p - x, p), _plus(0, q - y, q)
            elif op == _NARROW:
                rounded |= _format_bit(rows[node, 2], rows[node, 3])
            elif op == _CONVERT:
                if formats[made, 0] < formats[reads, 0] or formats[made, 1] < formats[reads, 1]:
                    rounded |= _format_bit(formats[made, 0], formats[made, 1])
            elif formats[made, 1] < 23:
                rounded |= _format_bit(formats[made, 0], formats[made, 1])
        elif op == _FACTORS and formats[made, 0]:
            first_factor = rows[node, 1]
            for start in range(0, rows[node, 2] - first_factor, rows[node, 3]):
                largest = formats_met = 0
                for at in range(start, start + rows[node, 3]):
                    u, v, note = _operand(rows, node, factors[first_factor + at], reads, store, formats, twos, moduli)
                    matrices[0, at], matrices[1, at] = u, v
                    largest, formats_met = max(largest, note), formats_met | note & _ROUNDINGS
                matrices[2, start] = largest | formats_met
        elif op == _DOT and formats[made, 0]:
            row, column, length = rows[node, 1] - first_factor, rows[node, 2] - first_factor, rows[node, 3]
            x = _dot(matrices[0], row, column, length, p, p_inverse)
            y = _dot(matrices[1], row, column, length, q, q_inverse)
            size = (matrices[2, row] >> SIZE_SHIFT) + (matrices[2, column] >> SIZE_SHIFT) + _BITS_OF_A_LENGTH
            rounded = (matrices[2, row] | matrices[2, column]) & _ROUNDINGS
            if formats[made, 1] < 23:
                rounded |= _format_bit(formats[made, 0], formats[made, 1])
            for step in range(length if rounded and not x else 0):
                if matrices[0, row + step] and matrices[0, column + step]:  # what a rounding left out
                    size = _LARGEST_SIZE
        is_polynomial = size < _LARGEST_SIZE and rounded <= _ROUNDINGS
        tag = (size << SIZE_SHIFT | rounded) << TYPE_BITS | made if is_polynomial else _NO_TYPE
        at = node & RING - 1
        store[at, 0], store[at, 1], store[at, 2] = x, y, tag
        if lasting[node]:
            store[RING + node, 0], store[RING + node, 1], store[RING + node, 2] = x, y, tag
