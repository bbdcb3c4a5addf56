"""An integer input with few possible values, such as a label or a byte, and what depends on it alone, as tables."""

from typing import NamedTuple

import numpy as np

from kernvet.prove.ir.expressions import FREE, TRUTH, Expr, Node, arguments, fold
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, Array
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op

MOST_VALUES = 4096
_LOGIC = {Op.AND: np.logical_and, Op.OR: np.logical_or, Op.NOT: np.logical_not}
_MOVES = (Node.CONSTANT, Node.SELECT, Node.JOIN, Node.LOW_HALF, Node.HIGH_HALF, Node.SIGN_EXTEND)
_WIDTHS = (TRUTH, 8, 16, 32, 64)


class Table(NamedTuple):
    """`column` is a position in `Tables.columns`, which has a value for each of the variable's. A constant has none."""

    variable: Expr | None
    column: int


def word_type(width: int, signed: bool = False) -> np.dtype:
    return PRED if width == TRUTH else dtypes.BY_NAME[f"{'s' if signed else 'u'}{width}"]


class Tables:
    """Columns are interned, so that a thousand labels which are treated alike cost one computation."""

    def __init__(self) -> None:
        self.columns: list[Array] = []
        # For each column, its one value if it has only one.
        self.uniform: list[int | None] = []
        self._positions: dict[tuple[str, bytes], int] = {}
        self._results: dict[tuple[object, ...], int] = {}
        self._memo: dict[Expr, Table | None] = {}

    def declare(self, word: Expr, values: Array, variable: Expr | None = None) -> None:
        """By default the word is its own variable."""
        self._memo[word] = Table(variable or word, self._intern(values.astype(word_type(word.width))))

    def knows(self, word: Expr) -> bool:
        return word in self._memo

    def of(self, expr: Expr) -> Table | None:
        if expr.traits & FREE:
            return None
        return self._memo[expr] if expr in self._memo else fold(expr, self._memo, arguments, self._compute)

    def _intern(self, column: Array) -> int:
        position = self._positions.setdefault((column.dtype.char, column.tobytes()), len(self.columns))
        if position == len(self.columns):
            self.columns.append(column)
            self.uniform.append(int(column[0]) if (column == column[0]).all() else None)
        return position

    def _compute(self, expr: Expr) -> Table | None:
        if not is_evaluated(expr):
            return None
        operands = [table for arg in expr.args if (table := self._memo[arg])]
        variables = {table.variable for table in operands} - {None}
        if len(operands) < len(expr.args) or len(variables) > 1:
            return None
        key = expr.op, expr.width, expr.data, *(table.column for table in operands)
        if key not in self._results:
            result = evaluate(expr, [self.columns[table.column] for table in operands])
            self._results[key] = self._intern(result.view(word_type(expr.width)))
        return Table(variables.pop() if variables else None, self._results[key])


def is_evaluated(expr: Expr) -> bool:
    if any(part.width not in _WIDTHS for part in (expr, *expr.args)):
        return False
    return (expr.args[0].width != TRUTH or expr.op in _LOGIC) if isinstance(expr.op, Op) else expr.op in _MOVES


def evaluate(expr: Expr, operands: list[Array]) -> Array:
    op = expr.op
    if op is Node.CONSTANT:
        return np.array([expr.data], word_type(expr.width))
    if op is Node.SELECT:
        return np.asarray(np.where(*operands))
    if op is Node.JOIN:
        return np.asarray(EXACT.join(*np.broadcast_arrays(*operands)))
    if op in (Node.LOW_HALF, Node.HIGH_HALF):
        return np.ascontiguousarray(EXACT.split(operands[0])[op is Node.HIGH_HALF])
    if op is Node.SIGN_EXTEND:
        return operands[0].view(word_type(expr.width // 2, True)).astype(word_type(expr.width, True))
    if expr.args[0].width == TRUTH:
        return np.asarray(_LOGIC[Op(op)](*operands))
    reads = word_type(expr.args[0].width, expr.data is True)
    return np.asarray(EXACT.apply(Op(op), *(operand.view(reads) for operand in operands)))
