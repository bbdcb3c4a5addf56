"""Puts constants in the place of some tests and words, and simplifies what uses them."""

import numpy as np

from kernvet.prove.ir.expressions import JUMPS, REAL, Expr, Node
from kernvet.prove.ir.reading import Reader
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op


def steered_arguments(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.traits & JUMPS else ()


def _needed(expr: Expr, memo: dict[Expr, Expr]) -> tuple[Expr, ...]:
    """A select's test comes first, since it may leave only one arm."""
    if expr.op is not Node.SELECT:
        return steered_arguments(expr)
    if (test := memo.get(expr.args[0])) is None:
        return expr.args[:1]
    return (expr.args[2 - test.data],) if test.is_constant else expr.args


class Substitution:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._graph = reader.graph

    def of(self, side: Expr, memo: dict[Expr, Expr]) -> Expr:
        """`memo` starts with the constants, and is filled in."""
        stack = [side]
        while stack:
            if (expr := stack.pop()) in memo:
                continue
            if missing := [arg for arg in _needed(expr, memo) if arg not in memo]:
                stack += [expr, *missing]
            else:
                memo[expr] = self._rebuilt(expr, tuple(memo[arg] for arg in _needed(expr, memo)))
        return memo[side]

    def _rebuilt(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        reader = self._reader
        if not args or args == expr.args:
            return expr
        if expr.op is Node.SELECT:
            return self._graph.select(*args) if args[1:] else args[0]
        if isinstance(expr.op, Op):
            is_real = args[0].width == REAL
            return (
                reader.reals.apply(expr.op, *args) if is_real else reader.words.apply(expr.op, bool(expr.data), *args)
            )
        if expr.op in (Node.LOW_HALF, Node.SIGN_EXTEND):
            return reader.words.resize(args[0], True, expr.width)
        if expr.op is Node.JOIN:
            return reader.words.join(*args)
        if expr.op is Node.TO_WORD and args[0].is_constant:
            whole = EXACT.convert(np.array(args[0].data), np.dtype(f"{'i' if expr.data else 'u'}{expr.width // 8}"))
            return self._graph.word(int(whole), expr.width)
        if expr.op is Node.TO_REAL and args[0].is_constant:
            return reader.conversions.to_real(args[0], expr.data[0], expr.data[1] or args[0].width)
        return self._graph.remake(expr, args)
