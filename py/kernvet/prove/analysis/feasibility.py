"""While a kernel is being executed, tells when a loop on data cannot go round again, and where an index can point."""

from collections.abc import Mapping, Sequence

import numpy as np

from kernvet.prove.algebra.field import Field, TooLarge
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rings import Rationals
from kernvet.prove.analysis.facts import Facts
from kernvet.prove.diagrams.steering import Steering
from kernvet.prove.ir.expressions import FREE, PARTIAL, ROUNDS, Expr
from kernvet.prove.ir.reading import Reader
from kernvet.prove.simplify.floats import Split
from kernvet.prove.smt.solver import Solver
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Case
from kernvet.spec.dtypes import PRED, Array
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.domain import Abstract
from kernvet.values.terms import Terms

_ROUNDS_BETWEEN_QUERIES = 4
# Each is read on its own, which a large gather cannot afford.
_MOST_INDICES_AT_ONCE = 1024
_MOST_INDICES = 50_000


class Feasibility:
    """Diagrams settle most counts at once. z3 is asked only every few rounds, since one too many does no harm."""

    def __init__(
        self, terms: Terms, case: Case, assumed: Sequence[Assumption], fixed: Mapping[str, Array], deadline: Deadline
    ) -> None:
        self._terms = terms
        deadline = deadline.allot(budget.BOUNDING_LOOPS)
        self._reader = Reader(terms.nodes, terms.input_names, deadline)
        facts = Facts(self._reader, case, assumed, fixed)
        self._solver, self._has_ties = Solver(self._reader, facts, deadline), not facts.are_intervals
        self._form = NormalForm(Rationals(Field(0)), self._reader.graph, deadline)
        self._steering = Steering(self._reader, deadline)
        self._indices_left = _MOST_INDICES

    def rules_out(self, conditions: Array, depth: int) -> Array:
        """Which of these nodes are false for every input. `depth` counts the branches on data that are open."""
        try:
            read = self._conditions(conditions)
            settled = [self._settled(each) for each in read]
            left = (each for each, is_false in zip(read, settled, strict=True) if not is_false)
            if depth % _ROUNDS_BETWEEN_QUERIES == 0 and all(map(self._is_refuted, left)):
                return np.ones(len(read), PRED)
        except (Undecided, Unsupported, TooLarge):
            return np.zeros(len(conditions), PRED)
        return np.array(settled)

    def values_of(self, words: Abstract, guards: Array) -> list[Array] | None:
        """For each word, all that it may be where its guard holds, if small integers decide that."""
        if words.size > min(self._indices_left, _MOST_INDICES_AT_ONCE):
            return None
        reader, found = self._reader, {}
        reader.nodes, pairs = self._terms.nodes, []
        try:
            for node, guard in zip(words.cells.tolist(), guards.tolist(), strict=True):
                word, self._indices_left = reader.read(node, words.dtype), self._indices_left - 1
                pairs.append(pair := (word, self._conditions(np.array([guard]))[0]))
                if pair not in found and (values := self._values(*pair)) is not None:
                    found[pair] = values.astype(words.dtype)
                if pair not in found:
                    return None
        except (Undecided, Unsupported):
            return None
        return [found[pair] for pair in pairs]

    def _values(self, word: Split, guard: Expr) -> Array | None:
        (is_defined, value), *rest = self._reader.floats.cases(word)
        if not isinstance(value, Expr):
            return None
        if rest and not self._settled(self._reader.graph.both(guard, self._reader.graph.negation(is_defined))):
            return None
        tables = self._reader.graph.tables
        if (field := self._reader.words.by_byte(value)) is not value and (table := tables.of(field)):
            return np.unique(tables.columns[table.column])
        return self._steering.values(value, guard)

    def _conditions(self, nodes: Array) -> list[Expr]:
        """One that is undefined may hold."""
        reader = self._reader
        reader.nodes = self._terms.nodes
        return [reader.floats.finite(reader.read(node, PRED), reader.graph.true) for node in nodes.tolist()]

    def _settled(self, condition: Expr) -> bool:
        """Whether small integers alone rule it out."""
        if condition.is_constant or not self._steering.inputs_of(condition):
            return condition is self._reader.graph.false
        diagram = self._steering.attempt(condition)
        return diagram is not None and diagram.is_always(0)

    def _is_refuted(self, condition: Expr) -> bool:
        if condition.traits & (PARTIAL | ROUNDS):
            return False
        # What a diagram finds possible is so, unless a fact says more than intervals do.
        diagram = None if self._has_ties or condition.traits & FREE else self._steering.attempt(condition)
        if diagram and 1 in diagram.leaves:
            return False
        return self._solver.why_possible(condition, (), self._form, lambda model: True) is None
