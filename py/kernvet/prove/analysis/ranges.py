"""Intervals that hold a real expression wherever it is defined. They are rounded outward."""

import math
from collections.abc import Callable
from typing import NamedTuple

from kernvet.prove.ir.expressions import REAL, Expr, Node, fold
from kernvet.values.ops import Op

INF = math.inf
# Odd functions that are positive above zero.
KEEPS_SIGN = frozenset({Op.ASIN, Op.ATAN, Op.ASINH, Op.ATANH, Op.CBRT})


class Range(NamedTuple):
    low: float = -INF
    high: float = INF
    # An interval that ends at zero may still leave it out, as that of exp does.
    nonzero: bool = False

    @property
    def positive(self) -> bool:
        return self.low > 0 or (self.low == 0 and self.nonzero)

    @property
    def negative(self) -> bool:
        return self.high < 0 or (self.high == 0 and self.nonzero)

    @property
    def avoids_zero(self) -> bool:
        return self.nonzero or self.low > 0 or self.high < 0

    def intersect(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low), min(self.high, other.high), self.nonzero or other.nonzero)


ANYTHING = Range()


def _outward(low: float, high: float, never_negative: bool, never_positive: bool, nonzero: bool) -> Range:
    low, high = math.nextafter(low, -INF), math.nextafter(high, INF)
    return Range(max(low, 0.0) if never_negative else low, min(high, 0.0) if never_positive else high, nonzero)


def _negate(a: Range) -> Range:
    return Range(-a.high, -a.low, a.nonzero)


def _add(a: Range, b: Range) -> Range:
    # A float sum has the sign of the exact one.
    low, high = a.low + b.low, a.high + b.high
    nonzero = (low >= 0 and (a.positive or b.positive) and min(a.low, b.low) >= 0) or (
        high <= 0 and (a.negative or b.negative) and max(a.high, b.high) <= 0
    )
    return _outward(low, high, low >= 0, high <= 0, nonzero)


def _multiply(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    alike = (a.low >= 0 and b.low >= 0) or (a.high <= 0 and b.high <= 0)
    unlike = (a.low >= 0 and b.high <= 0) or (a.high <= 0 and b.low >= 0)
    return _outward(min(corners), max(corners), alike, unlike, a.avoids_zero and b.avoids_zero)


def _invert(a: Range) -> Range:
    if a.low >= 0 and a.high > 0:
        return _outward(1 / a.high, 1 / a.low if a.low else INF, True, False, True)
    if a.high <= 0 and a.low < 0:
        return _negate(_invert(_negate(a)))
    return Range(nonzero=True)


def _absolute(a: Range) -> Range:
    return Range(max(a.low, -a.high, 0.0), max(-a.low, a.high), a.avoids_zero)


def _maximum(a: Range, b: Range) -> Range:
    nonzero = a.positive or b.positive or (a.avoids_zero and b.avoids_zero)
    return Range(max(a.low, b.low), max(a.high, b.high), nonzero)


def _hull(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), max(a.high, b.high), a.avoids_zero and b.avoids_zero)


def _loosen(low: float, high: float) -> tuple[float, float]:
    """Covers the error of the C library."""
    return low - abs(low) * 1e-12, high + abs(high) * 1e-12


def _exp(a: Range) -> Range:
    low = math.exp(min(a.low, 700)) if a.low > -700 else 0.0
    low, high = _loosen(low, math.exp(max(a.high, -700)) if a.high < 700 else INF)
    return Range(max(low, 1.0) if a.low >= 0 else low, min(high, 1.0) if a.high <= 0 else high, True)


def _log(a: Range) -> Range:
    if a.high <= 0:
        return ANYTHING
    return Range(*_loosen(math.log(a.low) if a.low > 0 else -INF, math.log(a.high)))


def _sqrt(a: Range) -> Range:
    return _outward(math.sqrt(max(a.low, 0)), math.sqrt(max(a.high, 0)), True, False, a.avoids_zero)


def _same_sign(a: Range) -> Range:
    return Range(0.0 if a.low >= 0 else -INF, 0.0 if a.high <= 0 else INF, a.avoids_zero)


def _whole(a: Range) -> Range:
    low, high = (a.low if math.isinf(a.low) else math.floor(a.low)), a.high if math.isinf(a.high) else math.ceil(a.high)
    return Range(float(low), float(high))


_RULES: dict[int, Callable[..., Range]] = {
    Op.ADD: _add,
    Op.SUB: lambda a, b: _add(a, _negate(b)),
    Op.MUL: _multiply,
    Op.DIV: lambda a, b: _multiply(a, _invert(b)),
    Op.NEG: _negate,
    Op.ABS: _absolute,
    Op.MAX: _maximum,
    Op.MIN: lambda a, b: _negate(_maximum(_negate(a), _negate(b))),
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.SQRT: _sqrt,
    Node.SELECT: _hull,
    # What is exact in a narrow format may lie just outside a bound on the unrounded value.
    Node.ROUND: _same_sign,
    **dict.fromkeys(KEEPS_SIGN, _same_sign),
    Node.QUANTIZE: lambda a: Range(0.0 if a.low >= 0 else -INF, 0.0 if a.high <= 0 else INF),
    **dict.fromkeys((Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND_EVEN, Op.ROUND_AWAY), _whole),
    **dict.fromkeys((Op.SIN, Op.COS, Op.ERF), lambda a: Range(-1.0, 1.0)),
}


def _real_arguments(expr: Expr) -> tuple[Expr, ...]:
    if expr.op not in _RULES:
        return ()
    return expr.args[1:] if expr.op is Node.SELECT else expr.args


class Ranges:
    def __init__(self) -> None:
        self._memo: dict[Expr, Range] = {}

    def declare(self, variable: Expr, known: Range) -> None:
        self._memo[variable] = self._memo.get(variable, ANYTHING).intersect(known)

    def of(self, expr: Expr) -> Range:
        if expr.width != REAL:
            return ANYTHING
        return self._memo.get(expr) or fold(expr, self._memo, _real_arguments, self._compute)

    def _compute(self, expr: Expr) -> Range:
        if expr.op is Node.CONSTANT:
            return Range(expr.data, expr.data)
        if expr.op is Node.TO_REAL:
            span = 2.0 ** expr.args[0].width
            return Range(-span / 2, span / 2) if expr.data[0] else Range(0.0, span)
        if expr.op not in _RULES:
            return ANYTHING
        operands = [self._memo[arg] for arg in _real_arguments(expr)]
        if expr.op is Op.MUL and expr.args[0] is expr.args[1]:
            operands = [_absolute(operands[0])] * 2
        return _RULES[expr.op](*operands)
