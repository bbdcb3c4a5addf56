"""Code that only compares and moves the values of a row, followed through every way in which its best few can lie.

Sort the row stably. The first `count` values have a rank each, from 0. Those that tie with the last of them have the
rank `count`, and all others are one worse still, in an order that is not known. More variables say which ranks tie.
A real's leaf is the rank of the value that it is, and an index's is that of the value that it points to.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kernvet.prove.diagrams.diagram import IMPOSSIBLE, RESERVED, UNKNOWN, Diagram, constant
from kernvet.prove.diagrams.evaluation import Evaluation, on_words
from kernvet.prove.ir.expressions import CONTINUOUS, REAL, TRUTH, Expr, Node
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

# Plus a rank, the leaf of an index.
_INDEX = UNKNOWN + 2
_COMPARISONS = (Op.LT, Op.LE, Op.EQ)


def is_move(expr: Expr) -> bool:
    """Whether it is computed from reals by comparing and choosing, if at all. A clamp is arithmetic."""
    if expr.width != REAL:
        return bool(expr.traits & CONTINUOUS) and expr.op not in (Node.TO_WORD, Node.BITS_OF)
    is_choice = expr.op in (Op.MIN, Op.MAX) and not any(arg.is_constant for arg in expr.args)
    return is_choice or expr.op in (Node.SELECT, Node.ROUND)


def _first(leaves: Array, _: Array) -> Array:
    return leaves


def _is_index(leaves: Array) -> Array:
    return (leaves >= _INDEX) & (leaves < UNKNOWN + RESERVED)


class Order(NamedTuple):
    largest_first: bool
    # Of equal values.
    lowest_index_first: bool


class Ranks(Evaluation):
    """`positions` numbers the values from 0, as their indices do. A constant beyond `worst` is worse than them all."""

    def __init__(self, positions: dict[Expr, int], count: int, order: Order, worst: float, deadline: Deadline) -> None:
        super().__init__(deadline)
        self._positions, self._count, self._order, self._worst = positions, count, order, worst
        self._rest = count + 1
        self._values = [self.builder.choice(np.arange(self._rest + 1)) for _ in range(max(positions.values()) + 1)]
        # Bit r is set if rank r ties with the next.
        self._ties = self.builder.choice(np.arange(1 << count - 1) | 1 << count - 1)
        self._seen: dict[tuple[int, ...], Diagram] = {(): constant(0)}
        self._bests: dict[tuple[tuple[int, ...], int], Diagram] = {}
        self._holders: dict[int, Diagram] = {}
        seen = self._ranks_seen(tuple(range(len(self._values))))
        self._is_possible = self.builder.apply(lambda seen: np.where(~seen & (1 << count) - 1, IMPOSSIBLE, 0), seen)

    def where_possible(self, diagram: Diagram) -> Diagram:
        """With a leaf of its own for ranks that no row has."""
        return self.builder.apply(_first, diagram, self._is_possible)

    def outcomes(self, diagram: Diagram) -> set[int]:
        return set(self.where_possible(diagram).leaves.tolist()) - {IMPOSSIBLE}

    def is_among_the_best(self, expr: Expr) -> bool:
        """Whether its value, or the one that it points to, is always known."""
        return self.outcomes(self.of(expr)).isdisjoint(
            [UNKNOWN, self._rest if expr.width == REAL else _INDEX + self._rest]
        )

    def example(self, bits: dict[int, int]) -> list[float]:
        """A row that has these ranks and ties."""
        steps = np.cumsum([0, *(~self._ties.at(bits) >> rank & 1 for rank in range(self._rest))])
        return [
            float(steps[-1] - steps[value.at(bits)]) * (1 if self._order.largest_first else -1)
            for value in self._values
        ]

    def point_to_equals(self, first: Diagram, second: Diagram) -> Diagram:
        def equal(a: Array, b: Array, ties: Array) -> Array:
            return np.where(_is_index(a) & _is_index(b), self._compare(Op.EQ, a - _INDEX, b - _INDEX, ties), UNKNOWN)

        return self.builder.apply(equal, first, second, self._ties)

    def are_one_index(self, first: Diagram, second: Diagram) -> Diagram:
        return self.builder.apply(partial(self._compare_indices, None), first, second, self._ties)

    def _follows(self, expr: Expr) -> bool:
        return is_move(expr)

    def _leaf(self, expr: Expr) -> Diagram:
        if expr in self._positions:
            return self._values[self._positions[expr]]
        is_worse = expr.is_constant and (
            expr.data < self._worst if self._order.largest_first else expr.data > self._worst
        )
        return constant(self._rest + 1 + expr.serial if is_worse else UNKNOWN)

    def _combine(self, expr: Expr, *operands: Diagram) -> Diagram:
        if expr.op is Node.SELECT:
            arms = operands[1:] if expr.width in (REAL, TRUTH) else map(self._as_index, operands[1:])
            diagram = super()._combine(expr, operands[0], *arms)
        elif expr.args[0].width == REAL:
            diagram = self._on_reals(expr, *operands)
        elif any(_is_index(each.leaves).any() for each in operands):
            diagram = self._on_indices(expr, *operands)
        else:
            return super()._combine(expr, *operands)
        return diagram if expr.width == TRUTH else self._simplest(diagram, 0 if expr.width == REAL else _INDEX)

    def _simplest(self, diagram: Diagram, base: int) -> Diagram:
        """One that differs only on impossible ranks, which would make later ones large. Rank 0 has the leaf `base`."""
        owners = np.minimum(diagram.rows[:, 0] // self._rest.bit_length(), len(self._values))
        if len(read := tuple(np.flatnonzero(np.bincount(owners)[:-1]).tolist())) < 2:
            return diagram
        if len(read) == len(self._values) and len(outcomes := self.outcomes(diagram)) == 1:
            return constant(*outcomes)
        pruned = self.builder.apply(_first, diagram, self._ranks_seen(read))
        if 0 <= (first := min(set(pruned.leaves.tolist()) - {IMPOSSIBLE}) - base) < self._count:
            best = self.builder.apply(lambda rank: base + rank, self._best(read, first))
            if 1 not in self.builder.apply(np.not_equal, pruned, best).leaves:
                return best
        return min(diagram, pruned, key=lambda each: len(each.rows))

    def _best(self, positions: tuple[int, ...], first: int) -> Diagram:
        """The best rank among these values, once those before `first` are masked."""
        if (positions, first) not in self._bests:
            earlier = self._best(positions[:-1], first) if positions[1:] else constant(self._rest)
            self._bests[positions, first] = self.builder.apply(
                lambda best, rank: np.asarray(np.where(rank < first, best, np.minimum(best, rank))),
                earlier,
                self._values[positions[-1]],
            )
        return self._bests[positions, first]

    def _ranks_seen(self, positions: tuple[int, ...]) -> Diagram:
        """As a bit set. It is impossible for a rank to be held twice, or for ranks that tie to lie out of order."""

        def step(seen: Array, rank: Array, ties: Array) -> Array:
            own, others = (rank < self._rest) << rank, np.arange(self._rest)[:, None]
            is_early = others > rank if self._order.lowest_index_first else others < rank
            is_misplaced = (seen >> others & 1 == 1) & is_early & (self._compare(Op.EQ, others, rank, ties) == 1)
            return np.where(is_misplaced.any(0) | (seen & own & ~(1 << self._count) != 0), IMPOSSIBLE, seen | own)

        if positions not in self._seen:
            earlier = self._ranks_seen(positions[:-1])
            self._seen[positions] = self.builder.apply(step, earlier, self._values[positions[-1]], self._ties)
        return self._seen[positions]

    def _on_reals(self, expr: Expr, *operands: Diagram) -> Diagram:
        if expr.op is Node.ROUND:
            return operands[0]
        if expr.op in _COMPARISONS:
            return self.builder.apply(partial(self._compare, expr.op), *operands, self._ties)
        if expr.op in (Op.MIN, Op.MAX):
            return self.builder.apply(partial(self._pick, (expr.op is Op.MAX) == self._order.largest_first), *operands)
        if expr.op in (Op.IS_NAN, Op.IS_FINITE):
            outcome = int(expr.op is Op.IS_FINITE)
            return self.builder.apply(lambda a: np.asarray(np.where(a == UNKNOWN, a, outcome)), *operands)
        return constant(UNKNOWN)

    def _pick(self, takes_better: bool, a: Array, b: Array) -> Array:
        return np.where(self._are_ordered(a, b), np.minimum(a, b) if takes_better else np.maximum(a, b), UNKNOWN)

    def _are_ordered(self, a: Array, b: Array) -> Array:
        return np.asarray((np.minimum(a, b) != UNKNOWN) & ((np.minimum(a, b) <= self._rest) | (a == b)))

    def _compare(self, op: int, a: Array, b: Array, ties: Array) -> Array:
        """Of the values that have these ranks."""
        first, last = (np.clip(end(a, b), 0, self._rest) for end in (np.minimum, np.maximum))
        is_tied = (a == b) | ((last < self._rest) & (~ties & (1 << last) - (1 << first) == 0))
        is_less = ~is_tied & (a > b if self._order.largest_first else a < b)
        holds = is_tied if op is Op.EQ else is_less if op is Op.LT else is_less | is_tied
        return np.where(self._are_ordered(a, b) & ((a != b) | (a != self._rest)), holds, UNKNOWN)

    def _as_index(self, word: Diagram) -> Diagram:
        if len(word.leaves) > 1 or not 0 <= word.leaves.item() < len(self._values):
            return word
        return self.builder.apply(lambda rank: _INDEX + rank, self._values[word.leaves.item()])

    def _on_indices(self, expr: Expr, *operands: Diagram) -> Diagram:
        is_widened = expr.op is Node.SIGN_EXTEND or (expr.op is Node.JOIN and operands[1].is_always(0))
        if expr.op is Node.LOW_HALF or is_widened:
            is_kept = expr.width > 8 < expr.args[0].width
            return self.builder.apply(partial(self._resized, expr, is_kept), *operands)
        is_settled = all(len(each.leaves) == 1 for each in operands)
        if expr.op not in (*_COMPARISONS, Op.MIN, Op.MAX) or (expr.op is Op.LT and is_settled):
            return super()._combine(expr, *map(self._as_number, operands))
        return self.builder.apply(partial(self._compare_indices, expr), *map(self._as_index, operands), self._ties)

    @staticmethod
    def _resized(expr: Expr, is_kept: bool, word: Array, *zero: Array) -> Array:
        return np.where(_is_index(word), word if is_kept else UNKNOWN, on_words(expr, word, *zero))

    def _compare_indices(self, expr: Expr | None, a: Array, b: Array, ties: Array) -> Array:
        """With no expression, whether they are equal. Which of two indices is lower is known if their values tie."""
        are_indices, op = _is_index(a) & _is_index(b), expr.op if expr else Op.EQ
        is_single = (a != b) | (a < _INDEX + self._count)
        if op is Op.EQ:
            found = np.where(is_single, a == b, UNKNOWN)
        else:
            is_lower = (a != b) & ((a < b) == self._order.lowest_index_first)
            is_known = is_single & (self._compare(Op.EQ, a - _INDEX, b - _INDEX, ties) == 1)
            chosen = is_lower if op is Op.LT else np.where(is_lower == (op is Op.MIN), a, b)
            found = np.where(is_known | ((a == b) & (op is not Op.LT)), chosen, UNKNOWN)
        if expr is None:
            return np.where(are_indices, found, UNKNOWN)
        # Beside a number that is no index, such as -1, all indices are alike.
        plain = on_words(expr, *(np.where(_is_index(each), 0, each) for each in (a, b)))
        index, number = np.where(_is_index(a), [a, b], [b, a])
        is_alike = ~_is_index(index) | (number < 0) | (number >= len(self._values))
        plain = np.where(_is_index(index) & (plain == 0), index, plain) if op in (Op.MIN, Op.MAX) else plain
        return np.where(are_indices, found, np.where(is_alike, plain, UNKNOWN))

    def _as_number(self, word: Diagram) -> Diagram:
        for leaf in word.leaves[_is_index(word.leaves)].tolist():
            is_there = self.builder.apply(np.equal, word, constant(leaf))
            word = self.builder.apply(np.where, is_there, self._holder(leaf - _INDEX), word, selects=True)
        return word

    def _holder(self, rank: int) -> Diagram:
        """The index of the value that has this rank."""
        if rank not in self._holders:
            found = constant(UNKNOWN)
            for index, value in reversed(list(enumerate(self._values))) if rank < self._count else ():
                is_there = self.builder.apply(np.equal, value, constant(rank))
                found = self.builder.apply(np.where, is_there, constant(index), found, selects=True)
            self._holders[rank] = found
        return self._holders[rank]
