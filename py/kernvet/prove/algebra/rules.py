"""The proof rules: an ordered table of true identities, each of which rewrites one expression.

They are tried only when the sides differ, since applied to one side alone they could part them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernvet.prove.algebra.field import Residue
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.analysis.magnitudes import Magnitudes
from kernvet.prove.ir.expressions import CONTINUOUS, PARTIAL, REAL, TRUTH, Expr, Node, arguments, fold
from kernvet.prove.ir.reading import Reader
from kernvet.values.ops import Op

_WORD = 32


class Context:
    """What a rule builds expressions with, and what it may ask about them."""

    def __init__(self, reader: Reader, form: NormalForm[Residue]) -> None:
        self.graph, self.reals = reader.graph, reader.reals
        self.words, self.conversions = reader.words, reader.conversions
        self.extrema = reader.extrema
        self.magnitudes = Magnitudes(reader.graph.ranges)
        self._form = form
        self._substituted: dict[tuple[Expr, Expr], dict[Expr, Expr]] = {}
        self._never_negative: set[int] = set()

    def study(self, expr: Expr) -> None:
        if expr.op in (Op.ADD, Op.MUL, Op.DIV) and not expr.traits & PARTIAL and self.is_never_negative(expr):
            self._never_negative.add(self._form.key(expr))

    def at(self, expr: Expr, variable: Expr, number: Expr) -> Expr:
        """Where a float input has this value."""
        memo = self._substituted.setdefault((variable, number), {variable: number})

        def compute(part: Expr) -> Expr:
            args = tuple(memo[arg] for arg in part.args)
            is_arithmetic = part.op in (Op.MUL, Op.ADD) and part.width == REAL and args != part.args
            return self.reals.apply(Op(part.op), *args) if is_arithmetic else self.graph.remake(part, args)

        return fold(expr, memo, arguments, compute)

    def are_equal(self, a: Expr, b: Expr) -> bool:
        """And defined alike."""
        return a is b or (not (a.traits | b.traits) & PARTIAL and self._form.equal(a, b))

    def is_never_negative(self, expr: Expr) -> bool:
        return expr.width == REAL and self.graph.ranges.of(expr).low >= 0

    def equals_one_never_negative(self, expr: Expr) -> bool:
        """Among the expressions studied, which are those of both sides."""
        return not expr.traits & PARTIAL and self._form.key(expr) in self._never_negative


class Rule(NamedTuple):
    """`apply` sees expressions with one of `ops` whose operands are rewritten. It gives an equal one, or None."""

    name: str
    ops: tuple[int, ...]
    apply: Callable[[Context, Expr], Expr | None]


def _clamped_at_zero(context: Context, expr: Expr) -> Expr | None:
    zero = context.graph.zero
    return expr.args[expr.args[0] is zero] if zero in expr.args else None


def _clamped_variance(context: Context, expr: Expr) -> Expr | None:
    """A variance from raw moments is clamped, though it equals a sum of squares."""
    value = _clamped_at_zero(context, expr)
    return value if value and context.equals_one_never_negative(value) else None


def _clamped_truncation(context: Context, expr: Expr) -> Expr | None:
    value, reals = _clamped_at_zero(context, expr), context.reals
    if value is None or value.op is not Op.TRUNC:
        return None
    return reals.apply(Op.MAX, context.graph.zero, reals.apply(Op.FLOOR, value.args[0]))


def _unreached_limit(context: Context, expr: Expr) -> Expr | None:
    value, limit = expr.args[::-1] if expr.args[0].is_constant else expr.args
    bound = context.magnitudes.bound(value) if expr.width == REAL and limit.is_constant else None
    return value if bound and bound <= (limit.data if expr.op is Op.MIN else -limit.data) else None


def _root_of_product(context: Context, expr: Expr) -> Expr | None:
    (product,) = expr.args
    if product.op is not Op.MUL or not all(map(context.is_never_negative, product.args)):
        return None
    return context.reals.multiply(*map(context.reals.sqrt, product.args))


def _truncation_as_floor(context: Context, expr: Expr) -> Expr | None:
    return context.reals.apply(Op.FLOOR, *expr.args) if context.is_never_negative(*expr.args) else None


def _zero_point_inside(context: Context, expr: Expr) -> Expr | None:
    """`int(x) + zero_point` becomes one conversion, into which the clamp can move."""

    def as_conversion(word: Expr) -> Expr:
        is_exact_sum = word.op is Op.ADD and word.width == _WORD and context.words.intervals.never_wraps(word)
        if not is_exact_sum or not any(arg.op is Node.TO_WORD and arg.data for arg in word.args):
            return word
        total = context.reals.add(*(context.conversions.to_real(arg, True, _WORD) for arg in word.args))
        return context.graph.make(Node.TO_WORD, _WORD, (total,), True)

    if expr.width in (REAL, TRUTH):
        return None
    return context.words.apply(Op(expr.op), expr.data, *map(as_conversion, expr.args))


def _conversion_as_floor(context: Context, expr: Expr) -> Expr | None:
    floor = _truncation_as_floor(context, expr)
    return floor and context.graph.remake(expr, (floor,))


def _first_of_the_best(context: Context, expr: Expr) -> Expr | None:
    is_index = expr.width != REAL and expr.traits & CONTINUOUS
    return context.extrema.first_of_the_best(expr) if is_index else None


def _shortcut(context: Context, expr: Expr) -> Expr | None:
    """`g == 1 ? x : g * x`, as where a backward pass saves itself a product."""
    test, special, general = expr.args
    variable, number = sorted(test.args, key=lambda arg: arg.is_constant) if test.op is Op.EQ else (test, test)
    if variable.op is not Node.INPUT or variable.width != REAL or not number.is_constant:
        return None
    return general if context.are_equal(*(context.at(arm, variable, number) for arm in (special, general))) else None


# Each rule sees what those above it have made. py/tests/prove/test_prove_rules.py has an example of each.
RULES = (
    Rule("clamped variance", (Op.MAX,), _clamped_variance),
    Rule("clamped truncation", (Op.MAX,), _clamped_truncation),
    Rule("unreached limit", (Op.MIN, Op.MAX), _unreached_limit),
    Rule("root of a product", (Op.SQRT,), _root_of_product),
    Rule("truncation as floor", (Op.TRUNC,), _truncation_as_floor),
    Rule("zero point inside a conversion", (Op.MIN, Op.MAX), _zero_point_inside),
    Rule("conversion as floor", (Node.TO_WORD,), _conversion_as_floor),
    Rule("first of the best", (Op.MIN, Op.MAX), _first_of_the_best),
    Rule("shortcut for one value", (Node.SELECT,), _shortcut),
)


class Rewriter:
    def __init__(self, reader: Reader, form: NormalForm[Residue], rules: Sequence[Rule] = RULES) -> None:
        self._context = Context(reader, form)
        self._rules = rules
        self._ops = {op for rule in rules for op in rule.ops}
        self._studied: dict[Expr, None] = {}
        self._memo: dict[Expr, Expr] = {}

    def rewrite(self, *sides: Expr) -> tuple[Expr, ...]:
        for side in sides:
            fold(side, self._studied, arguments, self._context.study)
        return tuple(fold(side, self._memo, arguments, self._compute) for side in sides)

    def _compute(self, expr: Expr) -> Expr:
        graph = self._context.graph
        graph.place = expr.place
        expr = graph.remake(expr, tuple(self._memo[arg] for arg in expr.args))
        for rule in self._rules if expr.op in self._ops else ():
            if expr.op in rule.ops:
                expr = rule.apply(self._context, expr) or expr
        return expr
