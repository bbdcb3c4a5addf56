"""Decides cells that pick among the best values of a row, or tell where those are, as top-k does."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.diagrams.ranks import Order, Ranks, is_move
from kernvet.prove.ir.expressions import JUMPS, REAL, TRUTH, Expr, Node, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.smt.solver import Assignment
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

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


def picks_under(root: Expr) -> list[Expr]:
    """The outermost choices that arithmetic uses, if one of them is neither the largest of its values nor the least."""
    picks = [part for part in walk([root], lambda expr: () if is_move(expr) else expr.args) if is_move(part)]
    ops = {part.op for part in walk(picks, lambda expr: expr.args if is_move(expr) else ())}
    return picks if not is_move(root) and {Op.MIN, Op.MAX} <= ops and all(pick.width == REAL for pick in picks) else []


def values_under(roots: Sequence[Expr]) -> list[Expr]:
    """As `ranked_values`, but looking through arithmetic on what was chosen by a test."""

    def is_value(expr: Expr) -> bool:
        return not (is_move(expr) or expr.traits & JUMPS)

    parts = walk(roots, lambda expr: () if is_value(expr) else expr.args)
    return list(
        dict.fromkeys(
            arg for part in parts if is_move(part) for arg in part.args if is_value(arg) and not arg.is_constant
        )
    )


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

    def stand_ins(self, picks: list[Expr], roots: Sequence[Expr]) -> dict[Expr, Expr]:
        """For the choices under the roots that always come out alike: a truth value, or the pick of the same rank."""
        try:
            for count, order in itertools.product(range(1, min(_MOST_RANKS, len(self._row)) + 1), self._orders):
                if all(map((ranks := self._with(count, order)).is_among_the_best, picks)):
                    self._orders = [order]
                    return self._stand_ins_by(ranks, count, picks, roots)
        except TooLarge:
            pass
        return {}

    def _stand_ins_by(self, ranks: Ranks, count: int, picks: list[Expr], roots: Sequence[Expr]) -> dict[Expr, Expr]:
        def outcome(expr: Expr) -> tuple[int, frozenset[int]]:
            return expr.width, frozenset(ranks.outcomes(ranks.of(expr)))

        known = {(TRUTH, frozenset([holds])): self._graph.truth(bool(holds)) for holds in (0, 1)}
        known |= {key: pick for pick in picks if len((key := outcome(pick))[1]) == 1 and 0 <= min(key[1]) < count}
        found: dict[Expr, Expr] = {}
        for part in walk(roots, lambda expr: () if expr in found or expr in self.positions else expr.args):
            if is_move(part) and (stand_in := known.get(outcome(part))):
                found[part] = stand_in
        return found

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
