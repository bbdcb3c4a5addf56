"""Operations on finite reals, rewritten into a small core. No rewrite drops an operand that may not be finite."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from kernvet.prove.analysis.ranges import KEEPS_SIGN
from kernvet.prove.ir.expressions import PARTIAL, REAL, TRUTH, Expr, Node
from kernvet.prove.ir.graph import ExprGraph
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op

_LARGEST_POWER = 64
_BITS_OF_BF16 = 7
_ARITHMETIC: dict[Op, Callable[[Fraction, Fraction], Fraction]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
}
WHOLE = frozenset({Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND_EVEN, Op.ROUND_AWAY})
_SOMETIMES_UNDEFINED = frozenset({Op.ASIN, Op.ACOS, Op.ACOSH, Op.ATANH})


def _unclamped(a: Expr) -> tuple[Expr, float, float]:
    """The `x`, `low` and `high` of min(max(x, low), high), with `low <= high`."""
    inner, ends = a, []
    for op, unbounded in ((Op.MIN, math.inf), (Op.MAX, -math.inf)):
        bound = next((arg for arg in inner.args if arg.is_constant), None) if inner.op is op else None
        ends.append(bound.data if bound else unbounded)
        inner = inner.args[inner.args[0] is bound] if bound else inner
    return (inner, ends[1], ends[0]) if ends[1] <= ends[0] else (a, -math.inf, math.inf)


class Reals:
    def __init__(self, graph: ExprGraph) -> None:
        self._graph = graph
        self.fewest_bits_read_as_exact = _BITS_OF_BF16
        self.one, self.two = graph.one, graph.real(2.0)
        self.ln2 = self.log(self.two)

    def apply(self, op: Op, *args: Expr) -> Expr:
        if definition := _DEFINITIONS.get(op):
            return definition(self, *args)
        if op is Op.ERF and args[0].op is Op.ABS:  # as in the normal distribution's function
            signed = self.apply(op, *args[0].args)
            return self._graph.select(self.less(args[0].args[0], self._graph.zero), self.negate(signed), signed)
        if op in WHOLE:
            inner, low, high = _unclamped(args[0])
            if inner.op in WHOLE and inner is args[0]:
                return inner
            if inner is not args[0] and all(math.isinf(end) or end.is_integer() for end in (low, high)):
                return self._clamped(self.apply(op, inner), low, high)
        if all(arg.is_constant and (op in WHOLE or arg.data == 0) for arg in args):
            result = float(EXACT.apply(op, *(np.array(arg.data) for arg in args)))
            if result.is_integer():  # and so exact, as cos(0) is
                return self._graph.real(result)
        return self._graph.make(op, REAL, args, None, PARTIAL if op in _SOMETIMES_UNDEFINED else 0)

    def add(self, a: Expr, b: Expr) -> Expr:
        zero = self._graph.zero
        return b if a is zero else a if b is zero else self._arithmetic(Op.ADD, a, b)

    def subtract(self, a: Expr, b: Expr) -> Expr:
        if a is b and not a.traits & PARTIAL:
            return self._graph.zero
        return a if b is self._graph.zero else self._arithmetic(Op.SUB, a, b)

    def multiply(self, a: Expr, b: Expr) -> Expr:
        zero, one = self._graph.zero, self._graph.one
        if (a is zero or b is zero) and not (a.traits | b.traits) & PARTIAL:
            return zero
        return b if a is one else a if b is one else self._arithmetic(Op.MUL, a, b)

    def multiply_add(self, a: Expr, b: Expr, c: Expr) -> Expr:
        return self.add(self.multiply(a, b), c)

    def divide(self, a: Expr, b: Expr) -> Expr:
        if not self._graph.ranges.of(b).avoids_zero:
            return self._graph.make(Op.DIV, REAL, (a, b), None, PARTIAL)
        if b is self._graph.one or (a is self._graph.zero and not b.traits & PARTIAL):
            return a
        return self._arithmetic(Op.DIV, a, b)

    def negate(self, a: Expr) -> Expr:
        if a.is_constant:
            return self._graph.real(-a.data)
        return a.args[0] if a.op is Op.NEG else self._graph.make(Op.NEG, REAL, (a,))

    def absolute(self, a: Expr) -> Expr:
        if a.is_constant:
            return self._graph.real(abs(a.data))
        return a if self._graph.ranges.of(a).low >= 0 else self._graph.make(Op.ABS, REAL, (a,))

    def sqrt(self, a: Expr) -> Expr:
        return self._graph.make(Op.SQRT, REAL, (a,), None, 0 if self._graph.ranges.of(a).low >= 0 else PARTIAL)

    def exp(self, a: Expr) -> Expr:
        return self._graph.one if a is self._graph.zero else self._graph.make(Op.EXP, REAL, (a,))

    def log(self, a: Expr) -> Expr:
        if a is self._graph.one:
            return self._graph.zero
        return self._graph.make(Op.LOG, REAL, (a,), None, 0 if self._graph.ranges.of(a).positive else PARTIAL)

    def round(self, a: Expr, exponent_bits: int, mantissa_bits: int, direction: int = 0) -> Expr:
        if a is self._graph.zero or a is self._graph.one:
            return a
        if a.op in (Node.ROUND, Node.QUANTIZE) and a.data[0] <= exponent_bits and a.data[1] <= mantissa_bits:
            return a
        if direction or mantissa_bits < self.fewest_bits_read_as_exact:
            return self._graph.make(Node.QUANTIZE, REAL, (a,), (exponent_bits, mantissa_bits, direction))
        return self._graph.make(Node.ROUND, REAL, (a,), (exponent_bits, mantissa_bits))

    def sign_bit(self, a: Expr) -> Expr:
        return self._graph.make(Node.SIGN_BIT, TRUTH, (a,))

    def equal(self, a: Expr, b: Expr) -> Expr:
        if a is b:
            return self._graph.negation(self._is_nan(a))
        if self._always_less(a, b) or self._always_less(b, a):
            return self._graph.false
        for old, new in ((a, b), (b, a)):
            if new.op is Op.MAX and old in new.args and not new.traits & PARTIAL:
                return self._graph.negation(self.less(old, new))
        return self._graph.make(Op.EQ, TRUTH, (a, b))

    def less(self, a: Expr, b: Expr) -> Expr:
        if a is b or self._always_at_most(b, a):
            return self._graph.false
        if self._always_less(a, b):
            return self._graph.true
        if b.op is Op.MAX and a in b.args:  # as in the gradient of relu
            b = b.args[1] if a is b.args[0] else b.args[0]
        return self._graph.make(Op.LT, TRUTH, (a, b))

    def at_most(self, a: Expr, b: Expr) -> Expr:
        if (a.traits | b.traits) & PARTIAL:
            return self._graph.make(Op.LE, TRUTH, (a, b))
        return self._graph.negation(self.less(b, a))

    def _arithmetic(self, op: Op, a: Expr, b: Expr) -> Expr:
        if a.op is Node.CONSTANT and b.op is Node.CONSTANT:
            exact = _ARITHMETIC[op](Fraction(a.data), Fraction(b.data))
            if abs(exact) < 1e300 and float(exact) == exact:
                return self._graph.real(float(exact))
        return self._graph.make(op, REAL, (a, b))

    @staticmethod
    def _worth_ordering(a: Expr, b: Expr) -> bool:
        return (a.is_constant or b.is_constant) and not (a.traits | b.traits) & PARTIAL

    def _always_at_most(self, a: Expr, b: Expr) -> bool:
        return self._worth_ordering(a, b) and self._graph.ranges.of(a).high <= self._graph.ranges.of(b).low

    def _always_less(self, a: Expr, b: Expr) -> bool:
        if not self._worth_ordering(a, b):
            return False
        left, right = self._graph.ranges.of(a), self._graph.ranges.of(b)
        return left.high < right.low or (left.high == right.low == 0 and (left.nonzero or right.nonzero))

    def _extreme(self, op: Op, a: Expr, b: Expr) -> Expr:
        if a.op is Op.NEG and b.op is Op.NEG:  # as in -sort(-x)
            return self.negate(self._extreme(Op.MIN if op is Op.MAX else Op.MAX, a.args[0], b.args[0]))
        for smaller, larger in ((a, b), (b, a)):
            if smaller is larger or self._always_at_most(smaller, larger):
                return larger if op is Op.MAX else smaller
        for value, bound in ((a, b), (b, a)):
            inner, low, high = _unclamped(value)
            if bound.is_constant and inner is not value and low <= bound.data <= high:
                return self._clamped(inner, *((bound.data, high) if op is Op.MAX else (low, bound.data)))
        return self._graph.make(op, REAL, (a, b))

    def _clamped(self, a: Expr, low: float, high: float) -> Expr:
        """The lower bound is always applied first."""
        for op, end in ((Op.MAX, low), (Op.MIN, high)):
            a = a if math.isinf(end) else self._graph.make(op, REAL, (a, self._graph.real(end)))
        return a

    def _is_nan(self, a: Expr) -> Expr:
        return self._graph.make(Op.IS_NAN, TRUTH, (a,)) if a.traits & PARTIAL else self._graph.false

    def _is_finite(self, a: Expr) -> Expr:
        return self._graph.make(Op.IS_FINITE, TRUTH, (a,)) if a.traits & PARTIAL else self._graph.true

    def _unequal(self, a: Expr, b: Expr) -> Expr:
        return self._graph.negation(self.equal(a, b))

    def _sign(self, a: Expr) -> Expr:
        graph = self._graph
        # The innermost `a` is zero, or else the NaN that must not be lost.
        rest = graph.select(self.less(a, graph.zero), graph.real(-1.0), a if a.traits & PARTIAL else graph.zero)
        return graph.select(self.less(graph.zero, a), graph.one, rest)

    def _copysign(self, a: Expr, b: Expr) -> Expr:
        if a.op in KEEPS_SIGN and a.args[0] is self.absolute(b):
            return self.apply(Op(a.op), b)
        size = self.absolute(a)
        return self._graph.select(self.sign_bit(b), self.negate(size), size)

    def _angle(self, y: Expr, x: Expr) -> Expr:
        if self._graph.ranges.of(x).positive and not x.traits & PARTIAL:
            return self.apply(Op.ATAN, self.divide(y, x))
        return self._graph.make(Op.ATAN2, REAL, (y, x))

    def _logistic(self, a: Expr) -> Expr:
        return self.divide(self._graph.one, self.add(self._graph.one, self.exp(self.negate(a))))

    def _tanh(self, a: Expr) -> Expr:
        return self.subtract(self.multiply(self.two, self._logistic(self.multiply(self.two, a))), self.one)

    def _hyperbolic(self, op: Op, a: Expr) -> Expr:
        return self.divide(self.apply(op, self.exp(a), self.exp(self.negate(a))), self.two)

    def _power(self, base: Expr, exponent: Expr) -> Expr:
        graph = self._graph
        if exponent.is_constant and abs(exponent.data) <= _LARGEST_POWER and (2 * exponent.data).is_integer():
            whole, half = divmod(int(2 * abs(exponent.data)), 2)
            result, square = self.sqrt(base) if half else graph.one, base
            while whole:
                result = self.multiply(result, square) if whole % 2 else result
                square, whole = self.multiply(square, square), whole // 2
            return self.divide(graph.one, result) if exponent.data < 0 else result
        if graph.ranges.of(base).positive:
            return self.exp(self.multiply(exponent, self.log(base)))
        return graph.make(Op.POW, REAL, (base, exponent), None, PARTIAL)


# Each operation in terms of the core.
_DEFINITIONS: dict[Op, Callable[..., Expr]] = {
    Op.ADD: Reals.add,
    Op.SUB: Reals.subtract,
    Op.MUL: Reals.multiply,
    Op.DIV: Reals.divide,
    Op.REM: lambda reals, a, b: reals.subtract(a, reals.multiply(b, reals.apply(Op.TRUNC, reals.divide(a, b)))),
    Op.FMA: Reals.multiply_add,
    Op.NEG: Reals.negate,
    Op.ABS: Reals.absolute,
    Op.SIGN: Reals._sign,
    Op.COPYSIGN: Reals._copysign,
    **dict.fromkeys((Op.MIN, Op.MIN_NUM), lambda reals, a, b: reals._extreme(Op.MIN, a, b)),
    **dict.fromkeys((Op.MAX, Op.MAX_NUM), lambda reals, a, b: reals._extreme(Op.MAX, a, b)),
    Op.ATAN2: Reals._angle,
    Op.EQ: Reals.equal,
    Op.NE: Reals._unequal,
    Op.LT: Reals.less,
    Op.LE: Reals.at_most,
    Op.IS_NAN: Reals._is_nan,
    Op.IS_FINITE: Reals._is_finite,
    Op.SQRT: Reals.sqrt,
    Op.RSQRT: lambda reals, a: reals.divide(reals.one, reals.sqrt(a)),
    Op.POW: Reals._power,
    Op.EXP: Reals.exp,
    Op.EXP2: lambda reals, a: reals.exp(reals.multiply(a, reals.ln2)),
    Op.EXPM1: lambda reals, a: reals.subtract(reals.exp(a), reals.one),
    Op.LOG: Reals.log,
    Op.LOG2: lambda reals, a: reals.divide(reals.log(a), reals.ln2),
    Op.LOG1P: lambda reals, a: reals.log(reals.add(reals.one, a)),
    Op.LOGISTIC: Reals._logistic,
    Op.TANH: Reals._tanh,
    Op.SINH: lambda reals, a: reals._hyperbolic(Op.SUB, a),
    Op.COSH: lambda reals, a: reals._hyperbolic(Op.ADD, a),
    Op.ERFC: lambda reals, a: reals.subtract(reals.one, reals.apply(Op.ERF, a)),
}
