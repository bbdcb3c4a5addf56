"""Decides cells that pick among the best values of a row, or tell where those are, as top-k does."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.diagrams.ranks import Order, Ranks, is_move
from kernvet.prove.ir.expressions import REAL, Expr, Node, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.smt.solver import Assignment
from kernvet.support.deadlines import Deadline

METHOD = "decision diagrams over every order of a row's best values, ties included"

_FEWEST_VALUES, _MOST_VALUES = 3, 256
_MOST_RANKS = 8
_INPUTS_THAT_PLACE_A_VALUE = 4


def _nearest_inputs(value: Expr) -> list[tuple[str, int]]:
    inputs = (part.data for part in walk([value]) if part.op is Node.INPUT)
    return list(itertools.islice(inputs, _INPUTS_THAT_PLACE_A_VALUE))


def ranked_values(roots: Sequence[Expr]) -> list[Expr]:
    """What they compare and choose among, in a guess at the row's order. None if they are too few or too many."""
    parts = walk(roots, lambda expr: expr.args[: 1 if expr.op is Node.WINNER else None] if is_move(expr) else ())
    found = [part for part in parts if part.width == REAL and not (part.is_constant or is_move(part))]
    return sorted(found, key=_nearest_inputs) if _FEWEST_VALUES <= len(found) <= _MOST_VALUES else []


class Pick(NamedTuple):
    """A cell that is right unless `is_wrong`. Where the reference is `tied`, it may have any of the tied indices."""

    is_wrong: Expr
    tied: Expr
    ours: Expr
    theirs: Expr


class Decided(NamedTuple):
    """With no reason, the cell is proved."""

    reason: str | None


class Ranking:
    """For one row. `replay` runs an example for real."""

    def __init__(
        self, row: list[Expr], graph: ExprGraph, replay: Callable[[Assignment], bool], deadline: Deadline
    ) -> None:
        # The kernel's own expressions for the values join these.
        self.positions = {value: at for at, value in enumerate(row)}
        self._row = row
        self._graph = graph
        self._replay = replay
        self._deadline = deadline
        self._ranks: dict[tuple[int, Order], Ranks] = {}
        self._orders = [Order(largest, True) for largest in (True, False)]
        self._indices: list[Pick] = []

    def decide(self, pick: Pick) -> Decided | None:
        """With the fewest ranks that reach what the reference picks, and ties sorted one way and then the other."""
        try:
            for count, order in itertools.product(range(1, min(_MOST_RANKS, len(self._row)) + 1), self._orders):
                if self._with(count, order).is_among_the_best(pick.theirs):
                    found = self._decide_in(pick, count, order)
                    if found == Decided(None):
                        return found
                    mirrored = order._replace(lowest_index_first=not order.lowest_index_first)
                    second = self._decide_in(pick, count, mirrored)
                    return second if second == Decided(None) else found or second
        except TooLarge:
            pass
        return None

    def _decide_in(self, pick: Pick, count: int, order: Order) -> Decided | None:
        ranks, self._orders = self._with(count, order), [order._replace(lowest_index_first=True)]
        is_wrong = ranks.where_possible(ranks.of(pick.is_wrong))
        if 1 in is_wrong.leaves:
            row = zip(self._row, ranks.example(is_wrong.way_to(1)), strict=True)
            self._replay({value.data: number for value, number in row if value.op is Node.INPUT})
        if ranks.outcomes(is_wrong) != {0} or 0 not in ranks.outcomes(ranks.of(pick.tied)):
            return None
        return Decided(self._why_ties_are_mishandled(pick, ranks))

    def _why_ties_are_mishandled(self, pick: Pick, ranks: Ranks) -> str | None:
        """An index must be that of a tied value, and no other cell's."""
        if pick.tied is self._graph.false or pick.ours.width == REAL:
            return None
        ours = ranks.of(pick.ours)
        if ranks.outcomes(ranks.point_to_equals(ours, ranks.of(pick.theirs))) != {1}:
            return "where values tie, the kernel's index may be that of none of them"
        for other in (each for each in self._indices if each.theirs is not pick.theirs):
            if 1 in ranks.outcomes(ranks.are_one_index(ours, ranks.of(other.ours))):
                return "where values tie, the kernel may give one index twice"
        self._indices.append(pick)
        return None

    def _with(self, count: int, order: Order) -> Ranks:
        if (count, order) not in self._ranks:
            ranges = list(map(self._graph.ranges.of, self._row))
            worst = min(each.low for each in ranges) if order.largest_first else max(each.high for each in ranges)
            self._ranks[count, order] = Ranks(self.positions, count, order, worst, self._deadline)
        return self._ranks[count, order]
