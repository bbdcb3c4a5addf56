"""The exponential normal form, with the branches of an online softmax.

`x > m ? s * exp(m - x) + 1 : s + exp(x - m)` is one sum at two scales. Where the two outcomes of a test differ by a
factor e^d alone, the test moves into the exponent, and the sum stays one sum however many steps follow.
"""

from kernvet.prove.algebra.exponentials import Exponential, Exponentials
from kernvet.prove.algebra.field import ONE, Residue
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.pieces import Pieces
from kernvet.prove.ir.expressions import ALGEBRAIC, EXPANDS, FREE, JUMPS, PARTIAL, REAL, Expr, Node
from kernvet.prove.ir.reading import Reader
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

_DEEPEST = 7
_ARITHMETIC = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.EXP, Node.ROUND})


class Rescaling(NormalForm[Exponential]):
    def __init__(self, ring: Exponentials, reader: Reader, deadline: Deadline, simpler: NormalForm[Residue]) -> None:
        super().__init__(ring, reader.graph, deadline, simpler.keeps_roundings, simpler)
        self._exponentials = ring
        self._reals = reader.reals
        self._rescaled: set[Expr] = set()

    def _compute(self, expr: Expr) -> Exponential | Pieces[Exponential]:
        is_likely = expr.traits & (ALGEBRAIC | PARTIAL) == ALGEBRAIC and expr.traits & (JUMPS | EXPANDS)
        if is_likely and expr.width == REAL and expr.op in (Op.ADD, Node.SELECT):
            near = self._near(expr)
            test = next((part.args[0] for part in near if part.op is Node.SELECT), None)
            test = test or next((self._reals.less(*part.args) for part in near if part.op is Op.MIN), None)
            if test and test.traits & FREE and (form := self._rescale(expr, test, near)) is not None:
                self._rescaled.add(expr)
                return form
        return super()._compute(expr)

    def _near(self, root: Expr) -> dict[Expr, None]:
        """The arithmetic of this step, the nearest first."""
        found, layer = {}, [root]
        for _ in range(_DEEPEST):
            found.update(dict.fromkeys(layer))
            inner = (part.args[1:] if part.op is Node.SELECT else part.args for part in layer if _is_step(part))
            layer = [arg for args in inner for arg in args if arg not in found and arg not in self._rescaled]
            if not layer or len(found) > 8 * _DEEPEST:
                break
        return found

    def _given(
        self, expr: Expr, test: Expr, holds: bool, near: dict[Expr, None], memo: dict[Expr, Exponential]
    ) -> Exponential:
        """The form of an expression for one outcome of the test."""
        if expr not in memo:
            if expr.op is Node.SELECT and expr.args[0] is test and expr in near:
                memo[expr] = self._given(expr.args[2 - holds], test, holds, near, memo)
            elif expr.op in (Op.MIN, Op.MAX) and test.op is Op.LT and set(expr.args) == set(test.args):
                memo[expr] = self._form(test.args[holds == (expr.op is Op.MAX)])
            elif expr in near and expr.op in _ARITHMETIC:
                memo[expr] = self._rules[expr.op](
                    self, expr, *(self._given(arg, test, holds, near, memo) for arg in expr.args)
                )
            else:
                memo[expr] = self._form(expr)
        return memo[expr]

    def _rescale(self, expr: Expr, test: Expr, near: dict[Expr, None]) -> Exponential | None:
        ring, exponents = self._exponentials, [part.args[0] for part in near if part.op is Op.EXP]
        if not exponents:
            return None
        memos: list[dict[Expr, Exponential]] = [{}, {}]
        if_false, if_true = (self._given(expr, test, bool(holds), near, memo) for holds, memo in enumerate(memos))
        for exponent in exponents:
            for shift in (memo[exponent] for memo in memos if exponent in memo):
                for signed in (shift, ring.negate(shift)):
                    if ring.plainly_equal(if_true, ring.multiply(if_false, ring.function(Op.EXP, signed))):
                        scale = ring.function(Op.EXP, self._only_if(test, signed, exponent))
                        return ring.sealed(ring.multiply(if_false, scale))
        return None

    def _only_if(self, test: Expr, shift: Exponential, exponent: Expr) -> Exponential:
        """The shift where the test holds, and else zero. For k (a - b) and `a < b`, that is k (a - max(a, b))."""
        ring, factor = self._exponentials, self._exponentials.lift(ONE)
        if test.op is Op.LT and test.args[0].width == REAL:
            while exponent.op is Op.MUL and (scales := [arg for arg in exponent.args if not arg.traits & FREE]):
                factor = ring.multiply(factor, self._form(scales[0]))
                exponent = exponent.args[exponent.args[0] is scales[0]]
            low, high = map(self._form, test.args)
            if ring.plainly_equal(shift, ring.multiply(factor, ring.subtract(low, high))):
                return ring.multiply(factor, ring.subtract(low, self._form(self._reals.apply(Op.MAX, *test.args))))
        return ring.multiply(self._form(test), shift)


def _is_step(expr: Expr) -> bool:
    return expr.op in _ARITHMETIC or expr.op is Node.SELECT
