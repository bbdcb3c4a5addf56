"""While a kernel is being executed, tells when a loop that ends on data cannot go round again."""

from collections.abc import Mapping, Sequence

import numpy as np

from kernvet.prove.algebra.field import Field, TooLarge
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rings import Rationals
from kernvet.prove.analysis.facts import Facts
from kernvet.prove.ir.expressions import PARTIAL, ROUNDS, Expr
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt.solver import Solver
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Case
from kernvet.spec.dtypes import PRED, Array
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.terms import Terms

_ROUNDS_BETWEEN_QUERIES = 4


class Feasibility:
    """Tables settle most counts at once. z3 is asked only every few rounds, since one too many does no harm."""

    def __init__(
        self, terms: Terms, case: Case, assumed: Sequence[Assumption], fixed: Mapping[str, Array], deadline: Deadline
    ) -> None:
        self._terms = terms
        deadline = deadline.allot(budget.BOUNDING_LOOPS)
        self._reader = Reader(terms.nodes, terms.input_names, deadline)
        self._solver = Solver(self._reader, Facts(self._reader, case, assumed, fixed), deadline)
        self._form = NormalForm(Rationals(Field(0)), self._reader.graph, deadline)

    def __call__(self, conditions: Array, depth: int) -> Array:
        """Which of these nodes are false for every input. `depth` counts the branches on data that are open."""
        reader, false = self._reader, self._reader.graph.false
        reader.nodes = self._terms.nodes
        try:
            read = [reader.read(node, PRED) for node in conditions.tolist()]
            if depth % _ROUNDS_BETWEEN_QUERIES == 0 and all(each is false or self._is_refuted(each) for each in read):
                return np.ones(len(read), PRED)
        except (Undecided, Unsupported, TooLarge):
            return np.zeros(len(conditions), PRED)
        return np.array([each is false for each in read])

    def _is_refuted(self, condition: object) -> bool:
        if not isinstance(condition, Expr) or condition.traits & (PARTIAL | ROUNDS):
            return False
        return self._solver.why_possible(condition, (), self._form, lambda model: True) is None
