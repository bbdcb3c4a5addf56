"""A program may do one of several things that no input decides, as when threads arrive in some order."""

from collections.abc import Callable
from typing import Protocol


class Choice(Protocol):
    def advance(self) -> bool:
        """Goes on to the next alternative, if there is one."""


class Choices:
    """Steps through every combination, in one run after another. Each run meets its choices in order."""

    def __init__(self) -> None:
        self._open: list[Choice] = []
        self._met = 0

    def current(self, make: Callable[[], Choice]) -> Choice:
        if self._met == len(self._open):
            self._open.append(make())
        self._met += 1
        return self._open[self._met - 1]

    def advance(self) -> bool:
        self._met = 0
        while self._open and not self._open[-1].advance():
            self._open.pop()
        return bool(self._open)
