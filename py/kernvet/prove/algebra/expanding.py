"""A second normal form, which takes maxima, logarithms and roots apart.

It is not the first, since it knows fewer equalities of other kinds: it looks at how a product is written.
"""

from functools import reduce

from kernvet.prove.algebra.field import ONE, ZERO, Residue
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rings import Element, Ring
from kernvet.prove.ir.expressions import REAL, Expr, Node, flatten
from kernvet.prove.ir.graph import ExprGraph
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

_MOST_LEAVES_SHIFTED = 64
_DEEPEST_PRODUCT = 16


class Expanding(NormalForm[Element]):
    def __init__(self, ring: Ring[Element], graph: ExprGraph, deadline: Deadline, simpler: NormalForm[Residue]) -> None:
        super().__init__(ring, graph, deadline, simpler.keeps_roundings, simpler)
        self._rules |= {Op.LOG: Expanding._of_product, Op.SQRT: Expanding._of_product, Node.TO_REAL: Expanding._to_real}

    def _of_product(self, expr: Expr, a: Element) -> Element:
        """log(x y) is log x + log y, and sqrt(x y) is sqrt x sqrt y, where y is positive."""
        ring, is_log = self._ring, expr.op is Op.LOG
        rest, factors = self._positive_factors(expr.args[0])
        if not factors or not self._is_whole(expr):
            return ring.function(expr.op, a)
        total = ring.function(expr.op, self._form(rest)) if rest else ring.lift(ZERO if is_log else ONE)
        for factor, divides in factors:
            combine = (ring.add, ring.subtract) if is_log else (ring.multiply, ring.divide)
            total = combine[divides](total, ring.function(expr.op, self._form(factor)))
        return total

    def _positive_factors(self, product: Expr) -> tuple[Expr | None, list[tuple[Expr, bool]]]:
        """What is left, and the factors that are plainly positive, each with whether it divides."""
        ranges = self._graph.ranges
        factors: list[tuple[Expr, bool]] = []
        for _ in range(_DEEPEST_PRODUCT):
            if product.op not in (Op.MUL, Op.DIV):
                break
            rest, factor = product.args
            if product.op is Op.MUL and not ranges.of(factor).positive:
                rest, factor = factor, rest
            if not ranges.of(factor).positive:
                return product, factors
            product, pending = rest, [(factor, product.op is Op.DIV)]
            for part, divides in pending:
                if part.op in (Op.MUL, Op.DIV) and len(pending) < _DEEPEST_PRODUCT and ranges.of(part.args[0]).positive:
                    pending += [(part.args[0], divides), (part.args[1], divides != (part.op is Op.DIV))]
                elif not part.equals(1):
                    factors.append((part, divides))
        return None if product.equals(1) else product, factors

    def _extreme(self, expr: Expr, *operands: Element) -> Element:
        """A shift that all the operands have is taken out, and so is a positive factor of one that meets zero."""
        ring = self._ring
        if expr.width != REAL or not self._is_whole(expr):
            return super()._extreme(expr, *operands)
        others = [arg for arg in expr.args if not arg.equals(0)]
        if len(others) == 1:
            rest, factors = self._positive_factors(others[0])
            a = self._form(rest) if rest else self._one
            result = self._largest([a, ring.negate(a) if expr.op is Op.ABS else ring.lift(ZERO)], expr.op is Op.MIN)
            for factor, divides in factors:
                result = (ring.divide if divides else ring.multiply)(result, self._form(factor))
            return result
        leaves = flatten(expr, Op(expr.op), _MOST_LEAVES_SHIFTED)
        if not leaves:
            return super()._extreme(expr, *operands)
        return self._largest(list(map(self._form, leaves)), expr.op is Op.MIN)

    def _largest(self, forms: list[Element], smallest: bool) -> Element:
        ring, field = self._ring, self._field
        if smallest:
            return ring.negate(self._largest(list(map(ring.negate, forms)), False))
        distinct = {ring.collapse(form)[0]: form for form in forms}
        if len(distinct) == 2:
            # The sign of a difference does not matter where it is zero.
            first, second = distinct.values()
            excess = field.signed(ring.collapse(ring.subtract(first, second)))
            larger, other = (first, second) if excess > 0 else (second, first)
            is_larger = ring.lift(field.atom("positive", abs(excess)))
            return ring.add(other, ring.multiply(is_larger, ring.subtract(larger, other)))
        total: Residue = reduce(field.add, map(ring.collapse, distinct.values()))
        centre = field.multiply(total, field.invert(field.number(len(distinct))))
        spread = frozenset((value - centre[0]) % field.prime for value in distinct)
        return ring.lift(field.add(centre, field.atom("spread", spread)) if len(distinct) > 1 else centre)

    def _to_real(self, expr: Expr, word: Element) -> Element:
        """A function of one small integer is the sum of its values, each times an indicator."""
        table = self._graph.tables.of(expr.args[0])
        if table is None or table.variable is None:
            return self._atom(expr, word)
        column, (signed, kept) = self._graph.tables.columns[table.column], expr.data
        numbers = (column.view(f"i{column.itemsize}") if signed else column).tolist()
        if kept and max(map(abs, numbers)) > 1 << kept:
            return self._atom(expr, word)
        return self._splitter.whole(self._splitter.numbers(table.variable, numbers))
