"""Barriers on one side of a branch that depends on data order that side's accesses, and nothing once it has ended."""

from dataclasses import dataclass
from typing import Any

from kernvet.ptx.sync.order import TIME_SHIFT
from kernvet.ptx.sync.ordering import Ordering
from kernvet.spec.dtypes import Array


@dataclass
class _Side:
    start: int
    # The ordering as it was before the side's first barrier, unless that already covered all earlier accesses.
    before: tuple[Any, ...] | None = None
    has_barrier: bool = False


class OpenSides:
    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._sides: list[_Side] = []

    def enter(self) -> None:
        self._sides.append(_Side(self._ordering.table.now))

    def leave(self) -> None:
        if (before := self._sides.pop().before) is not None:
            self._ordering.restore(before)

    def expect_barrier(self) -> None:
        if self._sides and not (side := self._sides[-1]).has_barrier:
            side.has_barrier = True
            if self._ordering.table.settled < side.start:
                side.before = self._ordering.save()

    @property
    def will_be_undone(self) -> bool:
        return any(side.before is not None for side in self._sides)

    def would_lose(self, records: Array, threads: Array) -> bool:
        """Whether stores would displace the record of one that only a side's own barrier puts before them."""
        ordering, current = self._ordering, self._ordering.save()
        try:
            for side in self._sides:
                if side.before is not None:
                    ordering.restore(side.before)
                    if ((records >> TIME_SHIFT <= side.start) & ~ordering.precede(records, threads)).any():
                        return True
            return False
        finally:
            ordering.restore(current)
