"""What several small integers decide together, as tokens' experts decide counts, offsets and the lengths of loops."""

from collections.abc import Iterator, Sequence

import numpy as np

from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.diagrams.diagram import UNKNOWN, Diagram, constant
from kernvet.prove.diagrams.evaluation import Evaluation, as_leaves
from kernvet.prove.ir.expressions import FREE, REAL, TRUTH, Expr, Node, fold
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt.solver import Assignment
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

METHOD = "decision diagrams over every value of the small integer inputs"

_CONNECTIVES = (Op.AND, Op.OR, Op.NOT)
_MOST_INPUTS = 128


class Steering(Evaluation):
    """Facts that tie inputs together are not used, so a diagram may take a value that no input gives."""

    def __init__(self, reader: Reader, deadline: Deadline) -> None:
        super().__init__(deadline)
        self._reader = reader
        self._variables: dict[Expr, Diagram] = {}
        self._inputs: dict[Expr, frozenset[Expr] | None] = {}
        self._too_large: set[frozenset[Expr]] = set()

    def inputs_of(self, expr: Expr) -> frozenset[Expr] | None:
        """The small integers that it depends on, as far as it is followed. None if they are too many."""

        def compute(part: Expr) -> frozenset[Expr] | None:
            inner = [self._inputs[arg] for arg in self._needs(part)]
            if None in inner:
                return None
            found = frozenset([part] if self._is_variable(part) else []).union(*filter(None, inner))
            return next((each for each in inner if each == found), found) if len(found) <= _MOST_INPUTS else None

        return fold(expr, self._inputs, self._needs, compute)

    def attempt(self, expr: Expr) -> Diagram | None:
        """After one failure, nothing is tried again that depends on all of the same inputs."""
        inputs = self.inputs_of(expr)
        if inputs is None or any(failed <= inputs for failed in self._too_large):
            return None
        try:
            for variable in sorted(inputs - self._variables.keys(), key=lambda each: each.data):
                self.of(variable)
            return self.of(expr)
        except TooLarge:
            self._too_large.add(inputs)
            return None

    def values(self, word: Expr, guard: Expr) -> Array | None:
        """All that it may be where the guard holds, and perhaps more."""
        if word.traits & FREE or (diagram := self.attempt(word)) is None:
            return None
        if guard.is_constant or (holds := self.attempt(guard)) is None or 0 not in holds.leaves:
            found = diagram.leaves if guard is not self._reader.graph.false else diagram.leaves[:0]
        else:
            numbers = self._attempt_numbering(diagram, holds)
            found = diagram.leaves[numbers[numbers >= 0]]
        return None if UNKNOWN in found else found

    def outcomes(self, words: Sequence[Expr], most: int) -> Iterator[tuple[list[int], Assignment]]:
        """Each way in which they can come out together, with inputs that lead to it. None if there are too many."""
        diagrams = list(filter(None, map(self.attempt, words)))
        if len(diagrams) < len(words) or any(UNKNOWN in each.leaves for each in diagrams):
            return
        joint = constant(0)
        try:
            for diagram in {each.rows.tobytes(): each for each in diagrams}.values():
                joint = self.builder.apply(_number_pairs, joint, diagram)
                if len(joint.leaves) > most:
                    return
        except TooLarge:
            return
        for bits in map(joint.way_to, joint.leaves.tolist()):
            yield [diagram.at(bits) for diagram in diagrams], self.example(bits)

    def example(self, bits: dict[int, int]) -> Assignment:
        """Inputs that set these variables."""
        return {
            variable.data: np.array(diagram.at(bits)).astype(self._reader.input_types[variable]).item()
            for variable, diagram in self._variables.items()
        }

    def _attempt_numbering(self, diagram: Diagram, holds: Diagram) -> Array:
        """The positions of the leaves that it takes where `holds` may, and -1 for elsewhere."""

        def position(test: Array, value: Array) -> Array:
            return np.where(test == 0, -1, np.searchsorted(diagram.leaves, value))

        try:
            return self.builder.apply(position, holds, diagram, selects=True).leaves
        except TooLarge:
            return np.arange(len(diagram.leaves))

    def _is_variable(self, expr: Expr) -> bool:
        return expr.op is Node.INPUT and not expr.traits & FREE

    def _follows(self, expr: Expr) -> bool:
        if expr.traits & FREE:
            return expr.width == TRUTH and expr.op in (*_CONNECTIVES, Node.SELECT)
        return expr.width != REAL and expr.op is not Node.FIELD and bool(expr.args) and expr.args[-1].width != REAL

    def _leaf(self, expr: Expr) -> Diagram:
        tables = self._reader.graph.tables
        if not self._is_variable(expr) or not (table := tables.of(expr)):
            return constant(UNKNOWN)
        self._variables[expr] = self.builder.choice(as_leaves(tables.columns[table.column]))
        return self._variables[expr]


def _number_pairs(a: Array, b: Array) -> Array:
    first, second = (np.unique(each, return_inverse=True)[1] for each in (a, b))
    return np.asarray(first * len(b) + second)
