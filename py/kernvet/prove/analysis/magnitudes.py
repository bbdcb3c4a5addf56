"""Bounds on a value that is scaled by the largest of its kind, as `127 * x / max(abs(xs))` is in quantisation."""

from fractions import Fraction
from typing import NamedTuple

from kernvet.prove.analysis.ranges import Ranges
from kernvet.prove.ir.expressions import Expr, Node, flatten
from kernvet.prove.simplify.reals import WHOLE
from kernvet.values.ops import Op

_DEEPEST = 8


class _Product(NamedTuple):
    constant: Fraction
    above: tuple[Expr, ...] = ()
    below: tuple[Expr, ...] = ()


def _product(expr: Expr, depth: int = _DEEPEST) -> _Product:
    if expr.is_constant and expr.data:
        return _Product(Fraction(expr.data))
    if expr.op not in (Op.MUL, Op.DIV) or not depth:
        return _Product(Fraction(1), (expr,))
    left, right = (_product(arg, depth - 1) for arg in expr.args)
    if expr.op is Op.DIV:
        right = _Product(1 / right.constant, right.below, right.above)
    return _Product(left.constant * right.constant, left.above + right.above, left.below + right.below)


class Magnitudes:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._leaves: dict[Expr, tuple[set[Expr], list[Expr]]] = {}

    def bound(self, expr: Expr) -> Fraction | None:
        """On its size, wherever it is defined."""
        if expr.op in WHOLE:
            inner = self.bound(expr.args[0])
            return inner if inner and inner.denominator == 1 else None
        constant, above, below = _product(expr)
        ratio = self._ratio(above[0], below[0], _DEEPEST) if len(above) == len(below) == 1 else None
        return ratio and abs(constant) * ratio

    def _ratio(self, value: Expr, scale: Expr, depth: int) -> Fraction | None:
        """A number c with `abs(value) <= c * scale`."""
        if scale.op is Op.ABS and scale.args[0] is value:
            return Fraction(1)
        if not depth or scale.op is Node.INPUT:
            return None
        if scale.op is Op.MAX:
            sizes, others = self._split(scale)
            return Fraction(1) if value in sizes else self._first_ratio(value, others, depth)
        if scale.op is Op.ADD:
            padded = [a for a, b in (scale.args, scale.args[::-1]) if self._ranges.of(b).low >= 0]
            return self._first_ratio(value, padded, depth)
        constant, above, below = _product(scale)
        if constant <= 0 or below or len(above) != 1 or above[0] is scale:
            return None
        ratio = self._ratio(value, above[0], depth - 1)
        return ratio and ratio / constant

    def _first_ratio(self, value: Expr, scales: list[Expr], depth: int) -> Fraction | None:
        return next(filter(None, (self._ratio(value, scale, depth - 1) for scale in scales[:_DEEPEST])), None)

    def _split(self, maximum: Expr) -> tuple[set[Expr], list[Expr]]:
        """The values whose sizes it takes in, and its other operands."""
        if maximum not in self._leaves:
            leaves = flatten(maximum, Op.MAX)
            sizes = {leaf.args[0] for leaf in leaves if leaf.op is Op.ABS}
            self._leaves[maximum] = sizes, [leaf for leaf in leaves if leaf.op is not Op.ABS]
        return self._leaves[maximum]
