"""True identities that are tried only when the sides differ, since applied to one side alone they could part them."""

from kernvet.prove.algebra.field import Residue
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.analysis.magnitudes import Magnitudes
from kernvet.prove.ir.expressions import PARTIAL, REAL, TRUTH, Expr, Node, arguments, fold
from kernvet.prove.ir.reading import Reader
from kernvet.values.ops import Op

_WORD = 32


class Identities:
    def __init__(self, reader: Reader, form: NormalForm[Residue]) -> None:
        self._reader = reader
        self._graph = reader.graph
        self._reals = reader.reals
        self._form = form
        self._magnitudes = Magnitudes(reader.graph.ranges)
        self._studied: dict[Expr, None] = {}
        self._never_negative: set[int] = set()
        self._memo: dict[Expr, Expr] = {}

    def rewrite(self, *sides: Expr) -> tuple[Expr, ...]:
        for side in sides:
            fold(side, self._studied, arguments, self._study)
        return tuple(fold(side, self._memo, arguments, self._compute) for side in sides)

    def _study(self, expr: Expr) -> None:
        if expr.op in (Op.ADD, Op.MUL, Op.DIV) and not expr.traits & PARTIAL and self._is_never_negative(expr):
            self._never_negative.add(self._form.key(expr))

    def _is_never_negative(self, expr: Expr) -> bool:
        return expr.width == REAL and self._graph.ranges.of(expr).low >= 0

    def _unclamped(self, op: int, a: Expr, b: Expr) -> Expr | None:
        """The operand that never reaches the other, a constant."""
        value, limit = (b, a) if a.is_constant else (a, b)
        bound = self._magnitudes.bound(value) if limit.is_constant else None
        return value if bound and bound <= (limit.data if op is Op.MIN else -limit.data) else None

    def _compute(self, expr: Expr) -> Expr:
        self._graph.place = expr.place
        args = tuple(self._memo[arg] for arg in expr.args)
        return (self._of_real if expr.width == REAL else self._of_word)(expr, args) or self._graph.remake(expr, args)

    def _of_real(self, expr: Expr, args: tuple[Expr, ...]) -> Expr | None:
        zero, reals = self._graph.zero, self._reals
        if expr.op is Op.MAX and zero in args:
            # A variance from raw moments is clamped, though it equals a sum of squares.
            other = args[args[0] is zero]
            if not other.traits & PARTIAL and self._form.key(other) in self._never_negative:
                return other
            if other.op is Op.TRUNC:
                return reals.apply(Op.MAX, zero, reals.apply(Op.FLOOR, other.args[0]))
        if expr.op in (Op.MIN, Op.MAX):
            return self._unclamped(expr.op, *args)
        if expr.op is Op.SQRT and args[0].op is Op.MUL and all(map(self._is_never_negative, args[0].args)):
            return reals.multiply(*map(reals.sqrt, args[0].args))
        return reals.apply(Op.FLOOR, args[0]) if expr.op is Op.TRUNC and self._is_never_negative(args[0]) else None

    def _of_word(self, expr: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if expr.op in (Op.MIN, Op.MAX) and expr.width != TRUTH:
            expr = self._reader.words.apply(Op(expr.op), expr.data, *map(self._with_zero_point_inside, args))
            args = expr.args
        if expr.op is Node.TO_WORD and self._is_never_negative(args[0]):
            args = (self._reals.apply(Op.FLOOR, args[0]),)
        return self._graph.remake(expr, args)

    def _with_zero_point_inside(self, word: Expr) -> Expr:
        """`int(x) + zero_point` as one conversion, into which a clamp can move."""
        is_exact_sum = word.op is Op.ADD and word.width == _WORD and self._reader.words.intervals.never_wraps(word)
        if not is_exact_sum or not any(arg.op is Node.TO_WORD and arg.data for arg in word.args):
            return word
        total = self._reals.add(*(self._reader.conversions.to_real(arg, True, _WORD) for arg in word.args))
        return self._graph.make(Node.TO_WORD, _WORD, (total,), True)
