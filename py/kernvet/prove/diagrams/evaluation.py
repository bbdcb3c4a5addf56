"""Expressions as diagrams, in a logic of three values: what cannot be told is UNKNOWN, and may be anything."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from kernvet.prove.analysis.tables import evaluate, is_evaluated, word_type
from kernvet.prove.diagrams.diagram import RESERVED, UNKNOWN, Builder, Diagram, constant
from kernvet.prove.ir.expressions import REAL, TRUTH, Expr, Node, fold
from kernvet.spec.dtypes import S64, U64, Array
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op


def as_leaves(bits: Array) -> Array:
    """A word with the bits of a reserved leaf is taken for one that is not known."""
    leaves = bits.astype(S64)
    return np.where((leaves >= UNKNOWN) & (leaves < UNKNOWN + RESERVED), UNKNOWN, leaves)


def _both(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0, np.minimum(a, b))


def _either(a: Array, b: Array) -> Array:
    return np.where((a == 1) | (b == 1), 1, np.minimum(a, b))


def _select(test: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(test == 0, if_false, np.where((test == 1) | (if_true == if_false), if_true, UNKNOWN))


def on_words(expr: Expr, *operands: Array) -> Array:
    words = [operand.astype(word_type(arg.width)) for operand, arg in zip(operands, expr.args, strict=True)]
    result = as_leaves(evaluate(expr, words).view(word_type(expr.width)))
    return np.where(np.any([operand == UNKNOWN for operand in operands], axis=0), UNKNOWN, result)


class Evaluation(ABC):
    """Follows truth values and words, whose leaves are their bits. The rest is a subclass's to say."""

    def __init__(self, deadline: Deadline) -> None:
        self.builder = Builder(deadline)
        self._memo: dict[Expr, Diagram] = {}

    def of(self, expr: Expr) -> Diagram:
        return fold(expr, self._memo, self._needs, self._compute)

    @abstractmethod
    def _follows(self, expr: Expr) -> bool:
        """Whether its diagram is made from those of its operands."""

    @abstractmethod
    def _leaf(self, expr: Expr) -> Diagram:
        """For one that is not followed."""

    def _needs(self, expr: Expr) -> tuple[Expr, ...]:
        if not self._follows(expr):
            return ()
        return expr.args[:1] if expr.op is Node.WINNER else expr.args[::-1]

    def _compute(self, expr: Expr) -> Diagram:
        if expr.is_constant and expr.width != REAL:
            return constant(as_leaves(np.array(expr.data, U64)).item())
        if not (operands := [self._memo[arg] for arg in self._needs(expr)[::-1]]):
            return self._leaf(expr)
        return operands[0] if expr.op is Node.WINNER else self._combine(expr, *operands)

    def _combine(self, expr: Expr, *operands: Diagram) -> Diagram:
        if expr.op is Node.SELECT:
            if operands[0].is_always(0) or operands[0].is_always(1):
                return operands[1 + operands[0].is_always(0)]
            return self.builder.apply(_select, *operands, selects=True)
        if expr.width == TRUTH and expr.op in (Op.AND, Op.OR):
            return self.builder.apply(_both if expr.op is Op.AND else _either, *operands)
        return self.builder.apply(partial(on_words, expr), *operands) if is_evaluated(expr) else constant(UNKNOWN)
