"""Networks of minima and maxima. By the 0-1 principle, two are equal if they agree on inputs of zeros and ones."""

from collections.abc import Callable

from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.ir.expressions import Expr, fold
from kernvet.values.ops import Op

METHOD = "the 0-1 principle, with binary decision diagrams"
_MOST_RESULTS = 1_000_000
_MOST_INPUTS = 256
_FALSE, _TRUE = 0, 1


class Networks:
    """A diagram is a position in a list of (input, diagram if it is 0, diagram if it is 1)."""

    def __init__(self, key: Callable[[Expr], int], signed: bool | None) -> None:
        self._key = key
        self._signed = signed
        self._nodes = [(_MOST_INPUTS, _FALSE, _FALSE), (_MOST_INPUTS, _TRUE, _TRUE)]
        self._positions: dict[tuple[int, int, int], int] = {}
        self._results: dict[tuple[int, int, int], int] = {}
        self._inputs: dict[int, int] = {}
        self._memo: dict[Expr, int] = {}

    def equal(self, a: Expr, b: Expr) -> bool:
        return fold(a, self._memo, self._operands, self._compute) == fold(b, self._memo, self._operands, self._compute)

    def _operands(self, expr: Expr) -> tuple[Expr, ...]:
        return expr.args if expr.op in (Op.MIN, Op.MAX) and expr.data == self._signed else ()

    def _compute(self, expr: Expr) -> int:
        if operands := self._operands(expr):
            return self._combine(_TRUE if expr.op is Op.MAX else _FALSE, *(self._memo[each] for each in operands))
        position = self._inputs.setdefault(self._key(expr), len(self._inputs))
        if position >= _MOST_INPUTS:
            raise TooLarge
        return self._node(position, _FALSE, _TRUE)

    def _node(self, position: int, if_zero: int, if_one: int) -> int:
        if if_zero == if_one:
            return if_zero
        node = self._positions.setdefault((position, if_zero, if_one), len(self._nodes))
        if node == len(self._nodes):
            self._nodes.append((position, if_zero, if_one))
        return node

    def _combine(self, absorbing: int, a: int, b: int) -> int:
        a, b = (a, b) if a < b else (b, a)
        if a <= _TRUE or a == b:
            return a if a == absorbing else b
        if (result := self._results.get((absorbing, a, b))) is None:
            if len(self._results) > _MOST_RESULTS:
                raise TooLarge
            (first, a0, a1), (second, b0, b1) = self._nodes[a], self._nodes[b]
            a0, a1 = (a0, a1) if first <= second else (a, a)
            b0, b1 = (b0, b1) if second <= first else (b, b)
            result = self._node(min(first, second), self._combine(absorbing, a0, b0), self._combine(absorbing, a1, b1))
            self._results[absorbing, a, b] = result
        return result
