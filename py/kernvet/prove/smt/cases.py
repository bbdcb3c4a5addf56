"""Splits a pair of expressions on the few ways in which small integers can steer it, as a sequence's length does."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernvet.prove.ir.expressions import FREE, JUMPS, PARTIAL, REAL, Expr, Node, fold, walk
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt.solver import Assignment
from kernvet.spec.dtypes import U64, Array
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op

_MOST_CASES = 512
_MOST_NODES_REBUILT = 1_000_000
_MOST_VALUES_OF_AN_INDEX = 64


class _Choice(NamedTuple):
    """Constants for some expressions, and an input that leads to them, if one is known."""

    constants: dict[Expr, Expr]
    example: Assignment


def _steered_arguments(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.traits & JUMPS else ()


class Cases:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._graph = reader.graph

    def split(self, sides: Sequence[Expr]) -> Iterator[tuple[list[Expr], Assignment]]:
        """Cases that cover every input, each with an example. There are none if there would be too many."""
        parts = list(walk(sides, lambda expr: () if self._graph.tables.of(expr) else _steered_arguments(expr)))
        choices = [*self._by_inputs(parts), *self._by_indices(parts)]
        count = math.prod(map(len, choices))
        if not 1 < count <= _MOST_CASES or count * len(parts) > _MOST_NODES_REBUILT:
            return
        for combination in itertools.product(*choices):
            memo = {expr: constant for choice in combination for expr, constant in choice.constants.items()}
            example = {cell: value for choice in combination for cell, value in choice.example.items()}
            yield [self._substituted(side, memo) for side in sides], example

    def _by_inputs(self, parts: list[Expr]) -> Iterator[list[_Choice]]:
        """For each small input, the values that can be told apart by what is computed from it alone."""
        tables = self._graph.tables
        uses: dict[Expr, dict[Expr, Array]] = defaultdict(dict)
        for expr in parts:
            if (table := tables.of(expr)) and table.variable:
                uses[table.variable][expr] = tables.columns[table.column].astype(U64)
        for variable, columns in uses.items():
            outcomes, firsts = np.unique(list(columns.values()), axis=1, return_index=True)
            values = self._reader.possible_values[variable.data[0]][firsts].tolist()
            yield [
                self._choice(zip(columns, row, strict=True), {variable.data: value})
                for row, value in zip(outcomes.T.tolist(), values, strict=True)
            ]

    def _choice(self, values: Iterable[tuple[Expr, int]], example: Assignment) -> _Choice:
        return _Choice({expr: self._graph.word(value, expr.width) for expr, value in values}, example)

    def _by_indices(self, parts: list[Expr]) -> Iterator[list[_Choice]]:
        """For each index that was computed from floats, its values."""
        for expr in parts:
            if expr.op is Node.TO_WORD and expr.traits & (FREE | PARTIAL) == FREE:
                low, high = self._reader.words.intervals.of(expr)
                if high - low < _MOST_VALUES_OF_AN_INDEX:
                    yield [self._choice([(expr, value)], {}) for value in range(low, high + 1)]

    def _substituted(self, side: Expr, memo: dict[Expr, Expr]) -> Expr:
        return fold(side, memo, _steered_arguments, lambda expr: self._rebuilt(expr, memo))

    def _rebuilt(self, expr: Expr, memo: dict[Expr, Expr]) -> Expr:
        reader, args = self._reader, tuple(memo[arg] for arg in _steered_arguments(expr))
        if not args or args == expr.args:
            return expr
        if expr.op is Node.SELECT:
            return self._graph.select(*args)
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
