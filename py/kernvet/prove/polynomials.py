"""Decides at once all the cells that are polynomials in the inputs, as those of a matrix product are.

Polynomials that differ agree at a random point modulo a random 62-bit prime only if the point is a root of their
difference, or the prime divides all its coefficients. With degrees and coefficients' bits below 2^25 that has a
probability below 2^-34, so two such points err with one below 2^-60.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernvet.prove import residue_loops
from kernvet.prove.bitcasts import float_format
from kernvet.prove.field import random_prime
from kernvet.prove.roundings import Formats
from kernvet.spec.dtypes import BF16, F16, F32, F64, Array
from kernvet.values.domain import Abstract
from kernvet.values.terms import TYPES, Terms, as_rows

METHOD = "polynomials evaluated at two random points modulo 62-bit primes (error below 2^-60)"

_PRIME_BITS = 62
_POINTS = 2
_FORMATS = np.array([float_format(dtype) if dtype in (F16, BF16, F32, F64) else (0, 0) for dtype in TYPES], np.int64)


class Agreement(NamedTuple):
    """The cells that are equal, and by side the formats that these were rounded to."""

    equal: Array
    formats: tuple[Formats, Formats]


def compare(terms: Terms, pairs: Sequence[tuple[Abstract, Abstract]], seed: int) -> list[Agreement]:
    rows, generator = as_rows(terms.nodes), random.Random(f"polynomials {seed}")
    values, notes = np.empty(len(rows), np.int64), np.empty(len(rows), np.int32)
    equal = [_are_read_as_made(terms, ours) & _are_read_as_made(terms, theirs) for ours, theirs in pairs]
    for _ in range(_POINTS):
        if not any(cells.any() for cells in equal):
            break
        prime = random_prime(_PRIME_BITS, generator)
        point = np.random.default_rng(generator.getrandbits(128)).integers(0, prime, terms.input_cells)
        twos = [pow(2, 128 + residue_loops.LEAST_POWER, prime)]
        for _ in range(-2 * residue_loops.LEAST_POWER):
            twos.append(2 * twos[-1] % prime)
        inverse = int(np.uint64(pow(prime, -1, 1 << 64)).astype(np.int64))
        residue_loops.evaluate(rows, values, notes, _FORMATS, point, np.array(twos), prime, inverse)
        for cells, (ours, theirs) in zip(equal, pairs, strict=True):
            cells &= np.maximum(notes[ours.cells], notes[theirs.cells]) < residue_loops.OPAQUE
            cells &= values[ours.cells] == values[theirs.cells]
    return [
        Agreement(cells, (_formats(notes[ours.cells[cells]]), _formats(notes[theirs.cells[cells]])))
        for cells, (ours, theirs) in zip(equal, pairs, strict=True)
    ]


def _are_read_as_made(terms: Terms, value: Abstract) -> Array:
    code = TYPES.index(value.dtype)
    return np.array((terms.nodes["type"][value.cells] == code) & bool(_FORMATS[code, 0]))


def _formats(notes: Array) -> Formats:
    bits = int(np.bitwise_or.reduce(notes))
    return frozenset(each for position, each in enumerate(residue_loops.FORMATS) if bits >> position & 1)
