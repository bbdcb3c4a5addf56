"""The decisions that make a program. Any list of numbers gives a valid one, so a list can be kept and mutated."""

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

_RANGE = 1 << 16


class Choices:
    """Follows `prefix`, and then its seed."""

    def __init__(self, seed: int, prefix: Sequence[int] = ()) -> None:
        self._random, self._prefix = random.Random(seed), prefix
        self.made: list[int] = []

    def _fraction(self) -> float:
        position = len(self.made)
        self.made.append(
            self._prefix[position] % _RANGE if position < len(self._prefix) else self._random.getrandbits(16)
        )
        return self.made[-1] / _RANGE

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int(self._fraction() * (high - low + 1))

    def chance(self, share: float) -> bool:
        return self._fraction() < share

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: Mapping[T, float]) -> T:
        left = self._fraction() * sum(weights.values())
        for option, weight in weights.items():
            left -= weight
            if left < 0:
                return option
        return next(iter(weights))

    def shuffled(self, items: Sequence[T]) -> list[T]:
        pool = list(items)
        return [pool.pop(self.between(0, len(pool) - 1)) for _ in items]

    def some(self, items: Sequence[T], at_least: int = 0) -> list[T]:
        """In random order."""
        return self.shuffled(items)[: self.between(min(at_least, len(items)), len(items))]


def mutated(made: Sequence[int], rng: random.Random) -> list[int]:
    """A few decisions changed, or the end decided anew."""
    if rng.random() < 0.3:
        return list(made[: rng.randint(len(made) // 2, len(made))])
    changed = list(made)
    for _ in range(rng.randint(1, 4) if changed else 0):
        changed[rng.randrange(len(changed))] = rng.getrandbits(16)
    return changed
