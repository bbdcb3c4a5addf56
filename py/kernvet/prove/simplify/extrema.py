"""Selects that keep the larger of two values, or its index, however their tests are written."""

from typing import NamedTuple

from kernvet.prove.ir.expressions import PARTIAL, REAL, TRUTH, Expr, Node, flatten, signed_value, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify.reals import Reals
from kernvet.prove.simplify.words import Words
from kernvet.values.ops import Op

_DEEPEST = 8
_COMPARISONS = (Op.LT, Op.LE, Op.EQ)
_CONNECTIVES = (Op.NOT, Op.AND, Op.OR, Node.SELECT)


class _Contest(NamedTuple):
    """An index is that of the best of some values. Constant ones are kept apart, since they may drop out later."""

    best: Expr
    variables: Expr | None
    constants: tuple[Expr, ...]
    lowest: int
    highest: int
    # The candidate that wins all its ties.
    favourite: Expr


class _Rule(NamedTuple):
    op: Op
    signed: bool | None
    ties_go_low: bool


class Extrema:
    def __init__(self, graph: ExprGraph, reals: Reals, words: Words) -> None:
        self._graph = graph
        self._reals = reals
        self._words = words
        self._contests: dict[Expr, dict[_Rule, _Contest]] = {}

    def select(self, condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
        graph, width = self._graph, if_true.width
        if if_true is if_false or width == TRUTH or condition.is_constant:
            return graph.select(condition, if_true, if_false)
        if width != REAL and (joined := self._with_tie_break(condition, if_true, if_false)):
            return joined
        tests = _comparisons(condition)
        if (own := [test for test in tests if if_true in test.args and if_false in test.args]) and (
            found := self._between(condition, if_true, if_false, own)
        ):
            return found
        plain = graph.select(condition, if_true, if_false)
        if width != REAL and all(arm.is_constant or arm in self._contests for arm in (if_true, if_false)):
            for test in tests:
                if test.op is Op.LT and (found := self._winner(condition, if_true, if_false, test, plain)):
                    return found
        return plain

    def first_of_the_best(self, lowest: Expr) -> Expr | None:
        """`min(values == best ? indices : default)` as a winner, and the like with `max` for the last."""
        graph, kind = self._graph, (lowest.op, lowest.data)
        parts = walk([lowest], lambda part: part.args if (part.op, part.data) == kind else ())
        marks = [part for part in parts if (part.op, part.data) != kind]
        some = next((mark for mark in marks if mark.op is Node.SELECT and mark.args[0].op is Op.EQ), None)
        if some is None or lowest.traits & PARTIAL:
            return None
        best, default = max(some.args[0].args, key=lambda arg: arg.serial), some.args[2]
        if best.width != REAL or best.op not in (Op.MIN, Op.MAX):
            return None
        if (indices := self._marked_indices(set(marks) - {default}, best, default)) is None:
            return None
        numbers = {value: signed_value(index.data, index.width) for value, index in indices.items()}
        least, most, fallback = min(numbers.values()), max(numbers.values()), signed_value(default.data, default.width)
        if (fallback < most if lowest.op is Op.MIN else fallback > least) or (
            not lowest.data and min(least, fallback) < 0
        ):
            return None
        candidates = (graph.make(Node.CANDIDATE, lowest.width, (value,), number) for value, number in numbers.items())
        rule = _Rule(Op(best.op), None, lowest.op is Op.MIN)
        return graph.make(Node.WINNER, lowest.width, (lowest, *candidates), rule)

    def _marked_indices(self, marks: set[Expr], best: Expr, default: Expr) -> dict[Expr, Expr] | None:
        """The index of each value, if the marks are just theirs. One may have the default, which needs no mark."""
        values = flatten(best, best.op)
        if not 0 <= len(values) - len(marks) <= 1 or not all(mark.op is Node.SELECT for mark in marks):
            return None
        by_test, left, indices = {mark.args[0]: mark for mark in marks}, set(marks), {}
        for value in values:
            test = self._reals.equal(value, best)
            mark = by_test.get(test.args[0] if test.op is Op.NOT else test)
            indices[value] = mark.args[1 + (test.op is Op.NOT)] if mark else default
            if mark and mark is not self._graph.select(test, indices[value], default):
                return None
            left.discard(mark or default)
        return None if left or not all(index.is_constant for index in (default, *indices.values())) else indices

    def _with_tie_break(self, condition: Expr, if_true: Expr, if_false: Expr) -> Expr | None:
        """Compilers turn `a < b || (a == b && i < j) ? i : j` into `a < b ? i : a == b ? min(i, j) : j`."""
        graph = self._graph
        for wins, first, rest in ((condition, if_true, if_false), (graph.negation(condition), if_false, if_true)):
            tie, either, second = rest.args if rest.op is Node.SELECT else (rest, rest, rest)
            if tie.op is Op.EQ and either.op in (Op.MIN, Op.MAX) and set(either.args) == {first, second}:
                pair = (first, second) if either.op is Op.MIN else (second, first)
                return self.select(
                    graph.either(wins, graph.both(tie, self._words.apply(Op.LT, either.data, *pair))), first, second
                )
        return None

    def _between(self, condition: Expr, a: Expr, b: Expr, tests: list[Expr]) -> Expr | None:
        """It does not matter which is taken when they are equal."""
        signed = next((test.data for test in tests if test.op is not Op.EQ), None)
        outcomes = [self._given(condition, *pair, signed) for pair in ((a, b), (b, a))]
        if not all(outcome.is_constant for outcome in outcomes) or condition.traits & PARTIAL:
            return None
        if outcomes[0] is outcomes[1]:
            return a if outcomes[0].data else b
        return self._best(_Rule(Op.MIN if outcomes[0].data else Op.MAX, signed, True), a, b)

    def _best(self, rule: _Rule, a: Expr, b: Expr) -> Expr:
        return (
            self._reals.apply(rule.op, a, b) if a.width == REAL else self._words.apply(rule.op, bool(rule.signed), a, b)
        )

    def _given(
        self, test: Expr, low: Expr, high: Expr, signed: bool | None, tied: bool = False, depth: int = 0
    ) -> Expr:
        """The test where `low < high`, or where they are tied."""
        graph = self._graph
        if test.op in _COMPARISONS and {low, high} == set(test.args) and (test.op is Op.EQ or test.data == signed):
            return graph.truth(test.op is not Op.LT if tied else test.op is not Op.EQ and test.args[0] is low)
        if test.op not in _CONNECTIVES or depth == _DEEPEST:
            return test
        parts = [self._given(arg, low, high, signed, tied, depth + 1) for arg in test.args]
        build = {Op.NOT: graph.negation, Op.AND: graph.both, Op.OR: graph.either}.get(test.op, graph.select)  # type: ignore[call-overload]
        return build(*parts)  # type: ignore[no-any-return]

    def _winner(self, condition: Expr, first: Expr, second: Expr, test: Expr, plain: Expr) -> Expr | None:
        if test.traits & PARTIAL:
            return None
        low, high = test.args
        outcomes = [self._given(condition, *pair, test.data) for pair in ((low, high), (high, low))]
        if set(outcomes) != {self._graph.true, self._graph.false}:
            return None
        on_tie, found = self._given(condition, low, high, test.data, tied=True), {}
        for op in (Op.MAX, Op.MIN):
            values = (high, low) if bool(outcomes[0].data) == (op is Op.MAX) else (low, high)
            for rule in (_Rule(op, test.data, True), _Rule(op, test.data, False)):
                ours, theirs = (self._entrant(*each, rule) for each in zip((first, second), values, strict=True))
                if ours and theirs and self._breaks_ties(on_tie, (first, ours), (second, theirs), rule):
                    found[rule] = self._merged(ours, theirs, rule)
        if found and not (first.is_constant and second.is_constant):
            # Two constants can be read in two ways, and are best left to arithmetic.
            rule, contest = next(iter(found.items()))
            members = filter(None, (contest.variables, *contest.constants))
            plain = self._graph.make(Node.WINNER, plain.width, (plain, *members), rule)
        if found:
            self._contests.setdefault(plain, {}).update(found)
        return plain if found else None

    def _entrant(self, index: Expr, value: Expr, rule: _Rule) -> _Contest | None:
        if index.is_constant:
            number = signed_value(index.data, index.width)
            candidate = self._graph.make(Node.CANDIDATE, index.width, (value,), number)
            if value.is_constant:
                return _Contest(value, None, (candidate,), number, number, candidate)
            return _Contest(value, candidate, (), number, number, candidate)
        contest = self._contests[index].get(rule)
        return contest if contest and contest.best is value else None

    def _breaks_ties(
        self, on_tie: Expr, first: tuple[Expr, _Contest], second: tuple[Expr, _Contest], rule: _Rule
    ) -> bool:
        """Whether `on_tie` holds just when the first index is the one that the rule prefers."""
        (a, before), (b, after) = (first, second) if rule.ties_go_low else (second, first)
        if on_tie.is_constant:
            return before.highest <= after.lowest if on_tie.data else after.highest <= before.lowest
        less, graph = self._words.apply, self._graph
        signs = (True, False) if min(before.lowest, after.lowest) >= 0 else (True,)
        return any(on_tie in (less(Op.LT, sign, a, b), graph.negation(less(Op.LT, sign, b, a))) for sign in signs)

    def _merged(self, a: _Contest, b: _Contest, rule: _Rule) -> _Contest:
        def rank(candidate: Expr) -> tuple[int, bool]:
            return candidate.data if rule.ties_go_low else -candidate.data, candidate.args[0].is_constant

        favourite = min(a.favourite, b.favourite, key=rank)
        value = favourite.args[0]
        # A starting value such as -FLT_MAX never wins once the favourite is at least as good.
        constants = tuple(
            member
            for member in dict.fromkeys(a.constants + b.constants)
            if value.is_constant or self._best(rule, value, member.args[0]) is not value
        )
        variables = a.variables or b.variables
        if a.variables and b.variables:
            variables = self._graph.make(Node.CONTEST, favourite.width, (a.variables, b.variables), rule)
        lowest, highest = min(a.lowest, b.lowest), max(a.highest, b.highest)
        return _Contest(self._best(rule, a.best, b.best), variables, constants, lowest, highest, favourite)


def _comparisons(condition: Expr) -> list[Expr]:
    """Those near the top, the nearest first."""
    found, layer = [], [condition]
    for _ in range(_DEEPEST):
        found += [expr for expr in layer if expr.op in _COMPARISONS]
        layer = list(dict.fromkeys(arg for expr in layer if expr.op in _CONNECTIVES for arg in expr.args))
        if not layer:
            break
    return found
