"""Rational functions, each represented by its value at one random point modulo a random prime of 256 bits.

Two functions that differ get the same value with probability at most size / 2^246, where size bounds both the degree
and the bits of the coefficients of their difference's numerator: the point may be a root, or the prime may divide every
coefficient. Sizes are tracked and kept below 2^120, and a proof makes fewer than 2^30 values, so the chance that any
two of them meet by accident is below 2^-60.
"""

import random
from collections.abc import Hashable
from functools import cache
from typing import TypeAlias

# The value, and bounds on the sizes of a numerator and of a denominator.
Residue: TypeAlias = tuple[int, int, int]

ZERO: Residue = (0, 0, 0)
ONE: Residue = (1, 0, 0)

_PRIME_BITS = 256
_WITNESSES = 40
_LARGEST_SIZE = 1 << 120


class TooLarge(Exception):
    """A normal form outgrew its budget, and says nothing."""


def random_prime(bits: int, generator: random.Random) -> int:
    """One that is 3 modulo 4, by Miller and Rabin's test."""
    while True:
        number = generator.getrandbits(bits) | 1 << bits - 1 | 3
        witnesses = (generator.randrange(2, number - 1) for _ in range(_WITNESSES))
        if all(pow(witness, number // 2, number) in (1, number - 1) for witness in witnesses):
            return number


@cache
def _prime(seed: int) -> int:
    return random_prime(_PRIME_BITS, random.Random(f"prime {seed}"))


class Field:
    """The prime depends on `seed` alone, and the point on `point` too."""

    def __init__(self, seed: int, point: int = 0) -> None:
        self.prime = _prime(seed)
        self._generator = random.Random(f"point {seed} {point}")
        self._atoms: dict[Hashable, Residue] = {}
        self._inverses: dict[int, int] = {}
        self.minus_one = self.number(-1)

    def atom(self, *key: Hashable) -> Residue:
        """A variable of its own for each key."""
        atom = self._atoms.get(key)
        if atom is None:
            atom = self._atoms[key] = self._generator.getrandbits(2 * _PRIME_BITS) % self.prime, 1, 0
        return atom

    def number(self, number: float) -> Residue:
        # Powers of two are units, so those of a float count towards the size of its coefficients alone.
        top, bottom = number.as_integer_ratio()
        value = top % self.prime if bottom == 1 else top * self._inverse(bottom) % self.prime
        return value, top.bit_length() + bottom.bit_length(), 0

    def add(self, a: Residue, b: Residue) -> Residue:
        left, right = a[1] + b[2], b[1] + a[2]
        return self._checked((a[0] + b[0]) % self.prime, (left if left > right else right) + 1, a[2] + b[2])

    def negate(self, a: Residue) -> Residue:
        return -a[0] % self.prime, a[1], a[2]

    def multiply(self, a: Residue, b: Residue) -> Residue:
        return self._checked(a[0] * b[0] % self.prime, a[1] + b[1], a[2] + b[2])

    def invert(self, a: Residue) -> Residue:
        # What is divided by zero is never defined, so any value will do for it.
        return (self._inverse(a[0]), a[2], a[1]) if a[0] else self.atom("1/0")

    def power(self, a: Residue, exponent: int) -> Residue:
        base, count = self.invert(a) if exponent < 0 else a, abs(exponent)
        return self._checked(pow(base[0], count, self.prime), base[1] * count, base[2] * count)

    def signed(self, a: Residue) -> int:
        """The value nearest zero. Its sign tells a function from its negative."""
        return a[0] - self.prime if 2 * a[0] > self.prime else a[0]

    def _inverse(self, value: int) -> int:
        inverse = self._inverses.get(value)
        if inverse is None:
            inverse = self._inverses[value] = pow(value, -1, self.prime)
        return inverse

    @staticmethod
    def _checked(value: int, top: int, bottom: int) -> Residue:
        if top + bottom > _LARGEST_SIZE:
            raise TooLarge
        return value, top, bottom
