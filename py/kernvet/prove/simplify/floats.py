"""Values that are not always finite or defined: they are split into cases, and only the finite one meets algebra."""

import itertools
import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import TypeAlias

import numpy as np

from kernvet.prove.ir.expressions import NO_PLACE, PARTIAL, Expr
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify.extrema import Extrema
from kernvet.prove.simplify.reals import Reals
from kernvet.support.errors import Undecided
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Op


class Special(Enum):
    ABOVE = "inf"
    BELOW = "-inf"
    NAN = "nan"
    UNDEFINED = "undefined"
    TIED = "left open by a tie"


Leaf: TypeAlias = Expr | Special
# Conditions that exclude each other and leave nothing out: one at most for each special value, and one for the rest.
Cases: TypeAlias = tuple[tuple[Expr, Leaf], ...]
Split: TypeAlias = Expr | Cases

_EXTREMES = frozenset({Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM})


class Floats:
    def __init__(self, graph: ExprGraph, reals: Reals, extrema: Extrema) -> None:
        self._graph = graph
        self._reals = reals
        self._extrema = extrema
        # Where a NaN first came from operands that were not.
        self.first_invalid = NO_PLACE

    def always(self, special: Special) -> Cases:
        return ((self._graph.true, special),)

    def number(self, number: float) -> Split:
        return self._graph.real(number) if math.isfinite(number) else self.always(Special(str(number)))

    def cases(self, value: Split) -> Cases:
        return ((self._graph.true, value),) if isinstance(value, Expr) else value

    def when(self, value: Split, special: Special) -> Expr:
        """The condition on which a value is that special one."""
        return next((condition for condition, leaf in self.cases(value) if leaf is special), self._graph.false)

    def finite(self, value: Split, otherwise: Expr) -> Expr:
        for condition, leaf in self.cases(value):
            if isinstance(leaf, Expr):
                return self._graph.select(condition, leaf, otherwise)
        return otherwise

    def unless_special(self, value: Split, otherwise: Expr) -> Expr:
        """Its finite case, whether or not that holds."""
        return case[1] if (case := self._finite_case(value)) else otherwise

    def parts(self, value: Split) -> list[Expr]:
        return [part for case in self.cases(value) for part in case if isinstance(part, Expr)]

    def select(self, condition: Split, if_true: Split, if_false: Split) -> Split:
        graph = self._graph
        if not isinstance(condition, Expr):
            return self.each(lambda known: self.select(known, if_true, if_false), condition)
        if isinstance(if_true, Expr) and isinstance(if_false, Expr):
            return self._extrema.select(condition, if_true, if_false)
        merged: list[tuple[Expr, Leaf]] = []
        for special in Special:
            merged.append((graph.select(condition, self.when(if_true, special), self.when(if_false, special)), special))
        first, second = self._finite_case(if_true), self._finite_case(if_false)
        if some := first or second:
            holds = graph.select(condition, *(case[0] if case else graph.false for case in (first, second)))
            merged.append((holds, graph.select(condition, first[1], second[1]) if first and second else some[1]))
        return self._merge(merged)

    def each(self, compute: Callable[..., Split], *operands: Split) -> Split:
        """Computes on every combination of cases. An undefined or tied operand makes the result so too."""
        graph = self._graph
        results: list[tuple[Expr, Leaf]] = []
        for combination in itertools.product(*map(self.cases, operands)):
            condition = graph.true
            for part, _ in combination:
                condition = graph.both(condition, part)
            if condition is graph.false:
                continue
            leaves = [leaf for _, leaf in combination]
            unknown = next((special for special in (Special.UNDEFINED, Special.TIED) if special in leaves), None)
            result = self.always(unknown) if unknown else compute(*leaves)
            results.extend((graph.both(condition, inner), leaf) for inner, leaf in self.cases(result))
        return self._merge(results)

    def rebuilt(self, value: Split, change: Callable[[Expr], Expr]) -> Split:
        cases = self.cases(value)
        return self._merge((change(test), change(leaf) if isinstance(leaf, Expr) else leaf) for test, leaf in cases)

    def apply(self, op: Op, *operands: Split) -> Split:
        if op is Op.FMA:
            return self.apply(Op.ADD, self.apply(Op.MUL, *operands[:2]), operands[2])
        first, last = operands[0], operands[-1]
        if isinstance(first, Expr) and isinstance(last, Expr):
            return self._on_leaves(op, *((first, last)[: len(operands)]))
        return self.each(lambda *leaves: self._on_leaves(op, *leaves), *operands)

    def _on_leaves(self, op: Op, *leaves: Leaf) -> Split:
        graph = self._graph
        finite = [leaf for leaf in leaves if isinstance(leaf, Expr)]
        if len(finite) == len(leaves):
            singular = leaves[0] is graph.zero and op in (Op.LOG, Op.LOG2, Op.RSQRT)
            if not singular:
                return self._reals.apply(op, *finite)
        if all(leaf.is_constant for leaf in finite):
            return self._evaluate(op, leaves, math.nan)
        (other,) = finite
        if op in _EXTREMES and self._evaluate(op, leaves, 1.0) is graph.one:
            return other
        if other.traits & PARTIAL:
            raise Undecided("an infinity meets a quotient, root or logarithm that may itself not be finite")
        if op in (Op.MUL, Op.DIV):
            positive, zero, negative = (self._evaluate(op, leaves, sample) for sample in (1.0, 0.0, -1.0))
            rest = self.select(self._reals.less(other, graph.zero), negative, zero)
            return self.select(self._reals.less(graph.zero, other), positive, rest)
        if op in (Op.ADD, Op.SUB) or op in TESTS or op in _EXTREMES:
            return self._evaluate(op, leaves, 0.0)
        raise Undecided(f"{op.name.lower()} of an infinity or a NaN is not modelled in proofs")

    def _evaluate(self, op: Op, leaves: Iterable[Leaf], sample: float) -> Split:
        """With `sample` in place of the operand that is not a constant."""
        numbers = [
            float(leaf.value) if isinstance(leaf, Special) else leaf.data if leaf.is_constant else sample
            for leaf in leaves
        ]
        result = EXACT.apply(op, *(np.array(number, np.float64) for number in numbers))
        if self.first_invalid == NO_PLACE and np.isnan(result) and not any(map(math.isnan, numbers)):
            self.first_invalid = self._graph.place
        return self._graph.truth(bool(result)) if op in TESTS else self.number(float(result))

    def _finite_case(self, value: Split) -> tuple[Expr, Expr] | None:
        return next(((condition, leaf) for condition, leaf in self.cases(value) if isinstance(leaf, Expr)), None)

    def _merge(self, cases: Iterable[tuple[Expr, Leaf]]) -> Split:
        graph = self._graph
        conditions: dict[Special | None, Expr] = {}
        finite: Expr | None = None
        for condition, leaf in cases:
            if condition is graph.false:
                continue
            if isinstance(leaf, Expr):
                finite = leaf if finite is None else graph.select(condition, leaf, finite)
            kind = None if isinstance(leaf, Expr) else leaf
            conditions[kind] = graph.either(conditions.get(kind, graph.false), condition)
        specials = tuple((condition, kind) for kind, condition in conditions.items() if kind is not None)
        if finite is None:
            return self.always(specials[0][1]) if len(specials) == 1 else specials
        return ((conditions[None], finite), *specials) if specials else finite
