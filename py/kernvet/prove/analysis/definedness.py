"""When an expression leaves the finite reals. Algebra says that x * y / y is x; this says that it is not, at y = 0."""

from collections.abc import Iterable
from typing import Any

from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.analysis.ranges import ANYTHING, Range
from kernvet.prove.ir.expressions import PARTIAL, REAL, Expr, Node, flatten, fold, walk
from kernvet.prove.ir.reading import Reader
from kernvet.values.ops import Op


def _partial_arguments(expr: Expr) -> Iterable[Expr]:
    return expr.args if expr.traits & PARTIAL else ()


def _zero_only_with(expr: Expr) -> tuple[Expr, ...]:
    """The operands of which one is zero just when the expression is."""
    if expr.op is Op.DIV:
        return expr.args[:1]
    return expr.args if expr.op in (Op.MUL, Op.NEG, Op.ABS, Op.SQRT, Node.ROUND) else ()


class Definedness:
    def __init__(self, reader: Reader, form: NormalForm[Any]) -> None:
        self._reader = reader
        self._graph = reader.graph
        self._form = form
        self._failures: dict[Expr, Expr] = {}
        self._studied: dict[Expr, None] = {}
        self._learnt: dict[int, Range] = {}

    def learn_from(self, reference: Expr) -> None:
        """A variance as a sum of squares is plainly not negative, and so neither is any other form of it."""

        def study(expr: Expr) -> None:
            if expr.op in (Op.DIV, Op.SQRT, Op.LOG) and expr.width == REAL and not expr.args[-1].traits & PARTIAL:
                key = self._form.key(expr.args[-1])
                self._learnt[key] = self._learnt.get(key, ANYTHING).intersect(self._graph.ranges.of(expr.args[-1]))

        fold(reference, self._studied, lambda expr: expr.args, study)

    def failure(self, expr: Expr) -> Expr:
        """The condition on which an operation is out of its range, outside the arms of selects that are not chosen."""
        return fold(expr, self._failures, _partial_arguments, self._compute)

    def plainly_implies(self, ours: Expr, theirs: Expr) -> bool:
        if ours is self._graph.false or ours is theirs:
            return True
        return set(map(self._form.key, flatten(ours, Op.OR))) <= set(map(self._form.key, flatten(theirs, Op.OR)))

    def _compute(self, expr: Expr) -> Expr:
        graph = self._graph
        if not expr.traits & PARTIAL:
            return graph.false
        inner = [self._failures[arg] for arg in expr.args]
        if expr.op is Node.SELECT:
            return graph.either(inner[0], graph.select(expr.args[0], *inner[1:]))
        failure = self._own_failure(expr) if expr.width == REAL else graph.false
        for part in inner:
            failure = graph.either(failure, part)
        return failure

    def _own_failure(self, expr: Expr) -> Expr:
        graph, reals, first = self._graph, self._reader.reals, expr.args[0]
        if expr.op is Op.DIV:
            return self._is_zero(expr.args[1])
        if expr.op is Op.SQRT:
            return self._is_negative(first)
        if expr.op is Op.LOG:
            return graph.either(self._is_negative(first), self._is_zero(first))
        if expr.op is Op.POW:
            power = expr.args[1]
            is_fraction = reals.apply(Op.NE, reals.apply(Op.FLOOR, power), power)
            divides_by_zero = graph.both(self._is_zero(first), self._is_negative(power))
            return graph.either(graph.both(self._is_negative(first), is_fraction), divides_by_zero)
        if expr.op in (Op.ASIN, Op.ACOS):
            return reals.less(graph.one, reals.absolute(first))
        if expr.op is Op.ATANH:
            return reals.at_most(graph.one, reals.absolute(first))
        if expr.op is Op.ACOSH:
            return reals.less(first, graph.one)
        return self._reader.bitcasts.may_not_be_finite(first, expr.data) if expr.op is Node.FROM_BITS else graph.false

    def _range(self, expr: Expr) -> Range:
        return self._graph.ranges.of(expr).intersect(self._learnt.get(self._form.key(expr), ANYTHING))

    def _is_negative(self, expr: Expr) -> Expr:
        return self._graph.false if self._range(expr).low >= 0 else self._reader.reals.less(expr, self._graph.zero)

    def _is_zero(self, expr: Expr) -> Expr:
        graph, condition = self._graph, self._graph.false
        for part in walk([expr], lambda part: () if self._range(part).avoids_zero else _zero_only_with(part)):
            if not _zero_only_with(part) and not self._range(part).avoids_zero:
                condition = graph.either(condition, self._reader.reals.equal(part, graph.zero))
        return condition
