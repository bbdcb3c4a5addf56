"""Finds where the kernel's expression for a cell parts from the reference's."""

from collections import Counter

from kernvet.prove.algebra.constants import Matching
from kernvet.prove.algebra.field import Field
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rings import Rationals
from kernvet.prove.ir.expressions import NO_PLACE, REAL, Expr, Node, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.ir.reading import Reader
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import TESTS, Op

_PRIME_SEED = 0


class _Counterparts:
    """The ratio of a function's values at two points does not see a constant factor."""

    def __init__(self, theirs: Expr, graph: ExprGraph, deadline: Deadline) -> None:
        fields = Field(_PRIME_SEED, 0), Field(_PRIME_SEED, 1)
        self._prime = fields[0].prime
        self._first, self._second = (NormalForm(Rationals(field), graph, deadline) for field in fields)
        self._exact = {self._first.key(expr) for expr in walk([theirs])}
        self._ratios = {self._ratio(expr) for expr in walk([theirs]) if expr.width == REAL}

    def exact(self, expr: Expr) -> bool:
        return not expr.args or self._first.key(expr) in self._exact

    def scaled(self, expr: Expr) -> bool:
        if expr.op in TESTS and (1 - self._first.key(expr)) % self._prime in self._exact:
            return True
        return self.exact(expr) or (expr.width == REAL and self._ratio(expr) in self._ratios)

    def _ratio(self, expr: Expr) -> int:
        return self._first.key(expr) * pow(self._second.key(expr) or 1, -1, self._prime) % self._prime


def parting_place(reader: Reader, ours: Expr, theirs: Expr, deadline: Deadline) -> int:
    """A position in `Terms.places`: that of most of the kernel's first steps that the reference has nothing like."""
    ours, theirs = Matching(reader, [theirs], [ours]).rewrite(ours, theirs)
    counterparts = _Counterparts(theirs, reader.graph, deadline)
    # If the whole is right but for a factor, then the factor is the fault.
    matches = counterparts.exact if counterparts.scaled(ours) else counterparts.scaled
    astray = [expr for expr in walk([ours], lambda expr: () if matches(expr) else expr.args) if not matches(expr)]
    frontier = [expr for expr in astray if all(map(matches, expr.args))]
    deep = set(astray) - set(frontier)
    constants = {expr for expr in walk([theirs]) if expr.is_constant}
    # Sums, maxima and scalings have no counterpart whenever they are merely reordered.
    for candidates in (
        [expr for expr in astray if expr.op in TESTS and deep.isdisjoint(expr.args)],
        [expr for expr in frontier if expr.op not in (Op.ADD, Op.MAX, Op.MIN, Op.MUL, Node.ROUND)],
        [expr for expr in astray if any(arg.is_constant and arg not in constants for arg in expr.args)],
        frontier if len(frontier) == 1 else [],
    ):
        if candidates:
            return Counter(expr.place for expr in candidates).most_common(1)[0][0]
    return NO_PLACE
