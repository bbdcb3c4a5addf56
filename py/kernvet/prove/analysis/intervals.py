"""Intervals that hold a word, read as signed."""

import math
import operator
from typing import TypeAlias

from kernvet.prove.analysis.bit_provenance import BitProvenance
from kernvet.prove.analysis.ranges import Ranges
from kernvet.prove.analysis.tables import Tables
from kernvet.prove.ir.expressions import REAL, TRUTH, Expr, Node, fold, signed_value
from kernvet.values.ops import Op

Interval: TypeAlias = tuple[int, int]
ARITHMETIC = {Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul}
_FOLLOWED = frozenset({*ARITHMETIC, Op.MIN, Op.MAX, Op.REM, Node.SELECT, Node.SIGN_EXTEND})


def _operands(word: Expr) -> list[Expr]:
    return [arg for arg in word.args if arg.width not in (REAL, TRUTH)] if word.op in _FOLLOWED else []


def _whole(width: int) -> Interval:
    return -(1 << width - 1), (1 << width - 1) - 1


class Intervals:
    def __init__(self, ranges: Ranges, provenance: BitProvenance, tables: Tables) -> None:
        self._tables = tables
        self._ranges = ranges
        self._provenance = provenance
        self._memo: dict[Expr, Interval] = {}
        # By the name of an input, what `assume` says of each of its cells.
        self.assumed: dict[str, Interval] = {}
        self.nonzero: set[str] = set()

    def is_assumed_nonzero(self, word: Expr) -> bool:
        return word.op is Node.INPUT and word.data[0] in self.nonzero

    def of(self, word: Expr) -> Interval:
        return self._memo.get(word) or fold(word, self._memo, _operands, self._compute)

    def read_as(self, word: Expr, signed: bool) -> Interval:
        low, high = self.of(word)
        return (low, high) if signed or low >= 0 else (0, (1 << word.width) - 1)

    def never_wraps(self, word: Expr) -> bool:
        return word.op in ARITHMETIC and self.of(word) != _whole(word.width)

    def _compute(self, word: Expr) -> Interval:
        whole, found = _whole(word.width), self._bounds(word, [self._memo[arg] for arg in _operands(word)])
        return found if found and whole[0] <= found[0] and found[1] <= whole[1] else whole

    def _bounds(self, word: Expr, intervals: list[Interval]) -> Interval | None:
        if word.is_constant:
            return (number := signed_value(word.data, word.width)), number
        if word.op is Node.INPUT and (table := self._tables.of(word)):
            values = self._tables.columns[table.column].view(f"i{word.width // 8}")
            return int(values.min()), int(values.max())
        if word.op is Node.INPUT and word.data[0] in self.assumed:
            return self.assumed[word.data[0]]
        if word.op in ARITHMETIC:
            corners = [ARITHMETIC[Op(word.op)](a, b) for a in intervals[0] for b in intervals[1]]
            return min(corners), max(corners)
        lows, highs = [low for low, _ in intervals], [high for _, high in intervals]
        if word.op in (Node.SELECT, Node.SIGN_EXTEND):
            return min(lows), max(highs)
        if word.op in (Op.MIN, Op.MAX) and (word.data or min(lows) >= 0):
            return (min(lows), min(highs)) if word.op is Op.MIN else (max(lows), max(highs))
        if word.op is Op.REM and lows[1] > 0:
            return 1 - highs[1] if word.data and lows[0] < 0 else 0, highs[1] - 1
        if word.op is Node.TO_WORD and word.data:
            (least, most), (low, high, _) = _whole(word.width), self._ranges.of(word.args[0])
            return math.trunc(min(max(low, least), most)), math.trunc(max(min(high, most), least))
        if origins := self._provenance.known(word):
            bits = len(origins)
            while bits and origins[bits - 1] == origins[-1]:
                bits -= 1
            return 0 if origins[-1] == 0 else -(1 << bits), (1 << bits) - 1
        return None
