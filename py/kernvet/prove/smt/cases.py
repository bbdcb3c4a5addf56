"""Splits a pair of expressions on the few ways in which small integers can steer it, as a sequence's length does."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kernvet.prove.diagrams.steering import Steering
from kernvet.prove.ir.expressions import FREE, PARTIAL, REAL, Expr, Node, walk
from kernvet.prove.ir.reading import Reader
from kernvet.prove.ir.substitution import Substitution, steered_arguments
from kernvet.prove.smt.solver import Assignment
from kernvet.spec.dtypes import U64, Array

_MOST_CASES = 512
_MOST_NODES_REBUILT = 1_000_000
_MOST_VALUES_OF_AN_INDEX = 64


# Cases that cover every input, each with an example. There are none if there would be too many.
_Split: TypeAlias = Iterator[tuple[list[Expr], Assignment]]


class _Choice(NamedTuple):
    """Constants for some expressions, and an input that leads to them, if one is known."""

    constants: dict[Expr, Expr]
    example: Assignment


class Cases:
    def __init__(self, reader: Reader, steering: Steering) -> None:
        self._steering = steering
        self._reader = reader
        self._graph = reader.graph
        self._substitution = Substitution(reader)

    def splits(self, sides: Sequence[Expr]) -> Iterator[_Split]:
        """By each input alone; then by what the cells of one buffer decide together; and by what all do."""
        yield self._one_by_one(sides)
        small = [part for part in walk(sides, steered_arguments) if part.width != REAL and not part.traits & FREE]
        joint = [inputs for inputs in map(self._steering.inputs_of, small) if inputs and len(inputs) > 1]
        names = sorted({variable.data[0] for inputs in set(joint) for variable in inputs})
        for chosen in [*([name] for name in names), *([names] if names[1:] else [])]:
            yield self._together(sides, chosen)

    def _together(self, sides: Sequence[Expr], names: list[str]) -> _Split:
        def is_decided(expr: Expr) -> bool:
            inputs = self._steering.inputs_of(expr) if not expr.traits & FREE else None
            return bool(inputs) and all(variable.data[0] in names for variable in inputs or ())

        words = list(filter(is_decided, walk(sides, lambda expr: () if is_decided(expr) else steered_arguments(expr))))
        for values, example in self._steering.outcomes(words, _MOST_CASES):
            memo = self._choice(zip(words, values, strict=True), example).constants
            yield [self._substitution.of(side, memo) for side in sides], example

    def _one_by_one(self, sides: Sequence[Expr]) -> _Split:
        parts = list(walk(sides, lambda expr: () if self._graph.tables.of(expr) else steered_arguments(expr)))
        choices = [*self._by_inputs(parts), *self._by_indices(parts)]
        count = math.prod(map(len, choices))
        if not 1 < count <= _MOST_CASES or count * len(parts) > _MOST_NODES_REBUILT:
            return
        for combination in itertools.product(*choices):
            memo = {expr: constant for choice in combination for expr, constant in choice.constants.items()}
            example = {cell: value for choice in combination for cell, value in choice.example.items()}
            yield [self._substitution.of(side, memo) for side in sides], example

    def _by_inputs(self, parts: list[Expr]) -> Iterator[list[_Choice]]:
        """For each small input, the values that can be told apart by what is computed from it alone."""
        tables = self._graph.tables
        uses: dict[Expr, dict[Expr, Array]] = defaultdict(dict)
        for expr in parts:
            if (table := tables.of(expr)) and table.variable and table.variable.op is Node.INPUT:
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
