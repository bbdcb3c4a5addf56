"""Decides at once all the cells that are polynomials in the inputs, as those of a matrix product are.

Polynomials that differ agree at a random point modulo a random 62-bit prime only if the point is a root of their
difference, or the prime divides all its coefficients. With degrees and coefficients' bits below 2^25 that has a
probability below 2^-34, so two such points err with one below 2^-60.
"""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernvet.prove.algebra.field import random_prime
from kernvet.prove.analysis.roundings import Formats
from kernvet.prove.batch import residue_loops
from kernvet.prove.simplify.bitcasts import float_format
from kernvet.spec.dtypes import BF16, F16, F32, F64, PRED, Array
from kernvet.values import sparse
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
    lasting = sparse.zeros((len(rows),), PRED, is_seldom_used=True)
    store = sparse.zeros((residue_loops.RING + len(rows), 3), np.int64, is_seldom_used=True)
    floats = [pair for pair in pairs if all(_FORMATS[TYPES.index(value.dtype), 0] for value in pair)]
    if floats:
        for value in itertools.chain(*floats):
            lasting[value.cells] = True
        primes = [random_prime(_PRIME_BITS, generator) for _ in range(_POINTS)]
        rng = np.random.default_rng(generator.getrandbits(128))
        points = np.stack([rng.integers(0, prime, terms.input_cells) for prime in primes])
        moduli = tuple(int(n) for prime in primes for n in (prime, np.uint64(pow(prime, -1, 1 << 64)).astype(np.int64)))
        twos = np.array(list(map(_powers_of_two, primes)))
        matrices = np.empty((3, residue_loops.mark_lasting(rows, terms.factors, lasting)), np.int64)
        residue_loops.evaluate(rows, terms.factors, lasting, store, matrices, _FORMATS, points, twos, moduli)
    agreements = []
    for pair in pairs:
        ours, theirs = (store[residue_loops.RING + value.cells] for value in pair)
        equal = np.asarray((ours[..., :2] == theirs[..., :2]).all(-1) & any(pair is each for each in floats))
        for found, value in zip((ours, theirs), pair, strict=True):
            equal &= found[..., 2] & 0xFF == TYPES.index(value.dtype)
        notes = (found[..., 2][equal] >> residue_loops.TYPE_BITS for found in (ours, theirs))
        agreements.append(Agreement(equal, (_formats(next(notes)), _formats(next(notes)))))
    return agreements


def _powers_of_two(prime: int) -> list[int]:
    powers = [pow(2, 128 + residue_loops.LEAST_POWER, prime)]
    for _ in range(-2 * residue_loops.LEAST_POWER):
        powers.append(2 * powers[-1] % prime)
    return powers


def _formats(notes: Array) -> Formats:
    bits = int(np.bitwise_or.reduce(notes))
    return frozenset(each for position, each in enumerate(residue_loops.FORMATS) if bits >> position & 1)
