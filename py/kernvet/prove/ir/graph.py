"""Makes interned expressions. This layer knows constants, truth values and selects."""

from typing import Any

from kernvet.prove.analysis.ranges import Ranges
from kernvet.prove.analysis.tables import Tables
from kernvet.prove.ir.expressions import (
    ALGEBRAIC,
    COMMUTATIVE,
    EXPANDS,
    FREE,
    JUMPS,
    NO_PLACE,
    QUANTIZES,
    REAL,
    ROUNDS,
    TRUTH,
    Expr,
    Node,
)
from kernvet.values.ops import Op

_TRAITS: dict[int, int] = {
    Node.ROUND: ROUNDS,
    Node.QUANTIZE: QUANTIZES | JUMPS,
    Op.EXP: ALGEBRAIC,
    **dict.fromkeys((Op.LOG, Op.SQRT), ALGEBRAIC | EXPANDS),
    **dict.fromkeys((Op.MIN, Op.MAX, Op.ABS, Node.TO_REAL), EXPANDS),
    **dict.fromkeys((Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND_EVEN, Op.ROUND_AWAY, Op.ATAN2), JUMPS),
}


class ExprGraph:
    def __init__(self) -> None:
        self._interned: dict[tuple[int, int, tuple[Expr, ...], Any], Expr] = {}
        # Given to each new expression.
        self.place = NO_PLACE
        self.ranges = Ranges()
        self.tables = Tables()
        # Whether a test that `assume` settles becomes a constant.
        self.uses_tables = True
        self.false, self.true = self.word(0, TRUTH), self.word(1, TRUTH)
        self.zero, self.one = self.real(0.0), self.real(1.0)

    def make(self, op: int, width: int, args: tuple[Expr, ...], data: Any = None, traits: int = 0) -> Expr:
        """The expression as given, with no rewriting but that of a test with only one outcome."""
        if op in COMMUTATIVE and args[0].serial > args[1].serial:
            args = args[1], args[0]
        key = op, width, args, data
        expr = self._interned.get(key)
        if expr is None:
            traits |= JUMPS if width else _TRAITS.get(op, 0)
            for arg in args:
                traits |= arg.traits
            traits &= ~FREE if op is Node.FIELD else -1
            expr = self._interned[key] = Expr(op, width, args, data, traits, self.place, len(self._interned))
        if width == TRUTH and args and not expr.traits & FREE and self.uses_tables:
            table = self.tables.of(expr)
            if table and (holds := self.tables.uniform[table.column]) is not None:
                return self.truth(bool(holds))
        return expr

    def remake(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        """The same operation, on operands that are equal to its own."""
        if args == expr.args:
            return expr
        self.place = expr.place
        return self.make(expr.op, expr.width, args, expr.data, expr.traits)

    def real(self, number: float) -> Expr:
        return self.make(Node.CONSTANT, REAL, (), number + 0.0)

    def word(self, number: int, width: int) -> Expr:
        return self.make(Node.CONSTANT, width, (), number % (1 << width))

    def truth(self, holds: bool) -> Expr:
        return self.true if holds else self.false

    def negation(self, a: Expr) -> Expr:
        if a.is_constant:
            return self.truth(not a.data)
        return a.args[0] if a.op is Op.NOT else self.make(Op.NOT, TRUTH, (a,))

    def both(self, a: Expr, b: Expr) -> Expr:
        return self._connect(Op.AND, a, b, self.false)

    def either(self, a: Expr, b: Expr) -> Expr:
        return self._connect(Op.OR, a, b, self.true)

    def differ(self, a: Expr, b: Expr) -> Expr:
        """Exclusive or."""
        return self.false if a is b else self.select(a, self.negation(b), b)

    def select(self, condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
        if condition.op is Op.NOT:
            condition, if_true, if_false = condition.args[0], if_false, if_true
        if condition.is_constant:
            return if_true if condition.data else if_false
        if if_true.op is Node.SELECT and if_true.args[0] is condition:
            if_true = if_true.args[1]
        if if_false.op is Node.SELECT and if_false.args[0] is condition:
            if_false = if_false.args[2]
        if if_true is if_false:
            return if_true
        if if_true.width == TRUTH and (simpler := self._select_truth(condition, if_true, if_false)):
            return simpler
        if condition.op in (Op.LT, Op.LE) and {if_true, if_false} == set(condition.args):
            op = Op.MIN if if_true is condition.args[0] else Op.MAX
            return self.make(op, if_true.width, condition.args, condition.data)
        return self.make(Node.SELECT, if_true.width, (condition, if_true, if_false))

    def _select_truth(self, condition: Expr, if_true: Expr, if_false: Expr) -> Expr | None:
        if if_true is self.true:
            return self.either(condition, if_false)
        if if_true is self.false:
            return self.both(self.negation(condition), if_false)
        if if_false is self.true:
            return self.either(self.negation(condition), if_true)
        return self.both(condition, if_true) if if_false is self.false else None

    def _connect(self, op: Op, a: Expr, b: Expr, absorbing: Expr) -> Expr:
        for first, second in ((a, b), (b, a)):
            if first.is_constant:
                return first if first is absorbing else second
            if first is second or (first.op is op and second in first.args):
                return first
            if first.op is Op.NOT and first.args[0] is second:
                return absorbing
        return self.make(op, TRUTH, (a, b))
