"""Which roundings a value has been through, and how they reached it. They are bits of a record's flags.

A field has one bit for each of `PRECISIONS`. Flags are merged by union, so a count is kept in unary.
"""

import numpy as np

from kernvet.spec.dtypes import Array

PRECISIONS = (3, 4, 8, 11, 24)
FULL = 53
_SIXTEEN_BITS = (8, 11)

SUMMED = 1 << 3  # a sum was taken since the last narrow rounding
DIRECTED = 1 << 4  # a narrow rounding was not to nearest
CONVERTED = 1 << 5  # a narrow rounding was a conversion, and not part of some arithmetic

# Where each field starts.
FIELD = (1 << len(PRECISIONS)) - 1
SPREAD = 6  # the rounded value was used in some other way than those below
FRESH = 11  # nothing was computed from it yet, so it may still become a tensor core's operand
FACTOR = 16  # it was an operand of a matrix product
PRODUCT = 21  # it was multiplied by another 16-bit number, and the product is not yet summed
SUMMAND = 26  # that product was summed, as a tensor core would
FIELDS = (SPREAD, FRESH, FACTOR, PRODUCT, SUMMAND)

# The narrow roundings in a row. That of a sum counts several times.
DEPTH = 32
DEPTH_OF_A_SUM = 4
DEPTH_MASK = ((1 << 7 * DEPTH_OF_A_SUM) - 1) << DEPTH
ACCUMULATED = 1 << DEPTH_MASK.bit_length() - 1

PENDING = FIELD << FRESH | FIELD << PRODUCT
ALL = SUMMED | DIRECTED | CONVERTED | DEPTH_MASK | ((1 << SUMMAND + len(PRECISIONS)) - (1 << SPREAD))


def of_rounding(bits: int) -> int:
    """For a rounding that keeps this many significant bits."""
    level = next((index for index, precision in enumerate(PRECISIONS) if bits <= precision), None)
    if level is None:
        return 0
    return 1 << level + (FRESH if PRECISIONS[level] in _SIXTEEN_BITS else SPREAD)


def spread(flags: Array) -> Array:
    """After a use that no tensor core makes."""
    return np.asarray(flags & ~PENDING | ((flags >> FRESH | flags >> PRODUCT) & FIELD) << SPREAD)


def as_factors(flags: Array) -> Array:
    """After a matrix product. An operand that was rounded anyway may have had further roundings that are as fine."""
    # A chain of products, each rounded for the next, is no accumulator.
    flags = np.where(flags & ACCUMULATED != 0, flags, flags & ~DEPTH_MASK)
    fresh = flags >> FRESH & FIELD
    as_fine = np.where(fresh != 0, -(fresh & -fresh), 0) & (1 << PRECISIONS.index(24)) - 1
    covered = flags >> SPREAD & as_fine
    return spread(flags & ~(FIELD << FRESH) & ~(covered << SPREAD) | (fresh | covered) << FACTOR)


def fewest_bits(flags: Array, *fields: int) -> Array:
    """The precision of the coarsest rounding in these fields."""
    levels = np.bitwise_or.reduce([flags >> field & FIELD for field in fields])
    return np.asarray(_FEWEST[levels])


_FEWEST = np.array([PRECISIONS[(each & -each).bit_length() - 1] if each else FULL for each in range(FIELD + 1)])
