"""Floats read as words and words read as floats, with the usual tricks on sign bits recognised."""

from functools import cache

import ml_dtypes
import numpy as np

from kernvet.prove.expressions import PARTIAL, REAL, Expr, Node, fold
from kernvet.prove.floats import Floats, Leaf, Special, Split
from kernvet.prove.graph import Graph
from kernvet.prove.words import Words, arms
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F32, DType
from kernvet.values.ops import Op


def float_value(bits: int, dtype: DType) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.array(bits, dtypes.unsigned_of(dtype)).view(dtype).astype(np.float64))


@cache
def float_format(dtype: DType) -> tuple[int, int]:
    """Exponent bits and mantissa bits."""
    info = ml_dtypes.finfo(dtype)
    return int(info.nexp), int(info.nmant)


def _masked(word: Expr, op: Op, mask: int) -> Expr | None:
    """The `x` of `x op mask`."""
    if word.op is op:
        for value, constant in (word.args, word.args[::-1]):
            if constant.equals(mask):
                return value
    return None


class Bitcasts:
    def __init__(self, graph: Graph, words: Words, floats: Floats) -> None:
        self._graph = graph
        self._words = words
        self._floats = floats
        self._memo: dict[tuple[Expr, DType], Split] = {}

    def bits_of(self, value: Leaf, dtype: DType) -> Expr:
        width = dtypes.width(dtype)
        if isinstance(value, Special) or value.is_constant:
            number = float(value.value) if isinstance(value, Special) else value.data
            return self._graph.word(int(np.array(number).astype(dtype).view(dtypes.unsigned_of(dtype))), width)
        if value.op is Node.FROM_BITS and value.data == dtype:
            return value.args[0]
        return self._graph.make(Node.BITS_OF, width, (value,), dtype)

    def from_bits(self, word: Expr, dtype: DType) -> Split:
        return fold((word, dtype), self._memo, lambda key: self._plan(*key)[1], self._compute)

    def _plan(self, word: Expr, dtype: DType) -> tuple[tuple[Op, ...], list[tuple[Expr, DType]]]:
        """Float operations to apply in turn, and the words to read as floats first."""
        sign = 1 << (word.width - 1)
        if word.op is Node.SELECT:
            return (), [(arm, dtype) for arm in arms(word)]
        if dtype == F32 and word.op is Node.JOIN and word.args[0].equals(0):
            return (), [(word.args[1], BF16)]
        if dtypes.name_of(dtype).endswith("fnuz"):  # their sign bit alone is a NaN
            return (), []
        tricks = (Op.XOR, sign, (Op.NEG,)), (Op.AND, sign - 1, (Op.ABS,)), (Op.OR, sign, (Op.ABS, Op.NEG))
        for op, mask, steps in tricks:
            if inner := _masked(word, op, mask):
                return steps, [(inner, dtype)]
        if word.op is Op.OR:
            for first, second in (word.args, word.args[::-1]):
                size = first if first.is_constant and first.data < sign else _masked(first, Op.AND, sign - 1)
                if size and (signed := _masked(second, Op.AND, sign)):
                    return (Op.COPYSIGN,), [(size, dtype), (signed, dtype)]
        return (), []

    def _compute(self, key: tuple[Expr, DType]) -> Split:
        word, dtype = key
        steps, parts = self._plan(word, dtype)
        values = [self._memo[part] for part in parts]
        if word.op is Node.SELECT:
            return self._floats.select(word.args[0], *values)
        if values:
            for step in steps:
                values = [self._floats.apply(step, *values)]
            return values[0]
        if word.is_constant:
            return self._floats.number(float_value(word.data, dtype))
        if word.op is Node.BITS_OF and word.data == dtype:
            return word.args[0]
        return self._graph.make(Node.FROM_BITS, REAL, (word,), dtype, PARTIAL)

    def may_not_be_finite(self, word: Expr, dtype: DType) -> Expr:
        if dtypes.name_of(dtype).endswith("fnuz"):
            return self._words.apply(Op.EQ, False, word, self._graph.word(1 << (word.width - 1), word.width))
        exponent_bits, mantissa_bits = float_format(dtype)
        mask = self._graph.word(((1 << exponent_bits) - 1) << mantissa_bits, word.width)
        return self._words.apply(Op.EQ, False, self._words.apply(Op.AND, False, word, mask), mask)
