"""Floats read as words and words read as floats, with the usual tricks on sign bits recognised."""

import math
from collections.abc import Mapping
from functools import cache

import ml_dtypes
import numpy as np

from kernvet.prove.analysis.ranges import KEEPS_SIGN
from kernvet.prove.ir.expressions import CONTINUOUS, PARTIAL, REAL, Expr, Node, flatten, fold, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify import bit_roundings
from kernvet.prove.simplify.conversions import Conversions
from kernvet.prove.simplify.floats import Floats, Leaf, Special, Split
from kernvet.prove.simplify.reals import Reals
from kernvet.prove.simplify.words import Words, arms
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F32, DType
from kernvet.values.ops import Op, Rounding
from kernvet.values.terms import TF32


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
    def __init__(
        self,
        graph: ExprGraph,
        reals: Reals,
        words: Words,
        floats: Floats,
        conversions: Conversions,
        input_types: Mapping[Expr, DType],
    ) -> None:
        self._reals = reals
        self._input_types = input_types
        self._conversions = conversions
        self._graph = graph
        self._words = words
        self._floats = floats
        self._memo: dict[tuple[Expr, DType], Split] = {}
        self._magnitudes: dict[tuple[Expr, DType], bool] = {}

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

    def sorted_by(self, key: Split) -> Expr | None:
        """The finite float of which a word is the key in IEEE 754's total order: `bits < 0 ? bits ^ MAX : bits`."""
        if not isinstance(key, Expr) or key.op is not Node.SELECT:
            return None
        test, flipped, bits = key.args
        is_negative = test.op is Op.LT and test.data and test.args[0] is bits and test.args[1].equals(0)
        is_negative = is_negative or (bits.op is Node.BITS_OF and test is self._reals.sign_bit(bits.args[0]))
        if not is_negative or _masked(flipped, Op.XOR, (1 << bits.width - 1) - 1) is not bits:
            return None
        source = next((leaf for leaf in walk([bits], arms) if leaf.op is Node.BITS_OF), None)
        value = source and self.from_bits(bits, source.data)
        return value if isinstance(value, Expr) and not value.traits & PARTIAL else None

    def simpler_test(self, test: Expr) -> Expr:
        """A test of a float's bits for its sign, or for infinities and NaN, as a test of the float."""
        if not test.traits & CONTINUOUS:
            return test
        if (signed := self._signed_by(test)) is not None:
            return signed
        if not (found := bit_roundings.outcome_if_finite(test, self._words.provenance)):
            return test
        return self._graph.select(self._reals.apply(Op.IS_FINITE, found[0]), self._graph.truth(found[1]), test)

    def _signed_by(self, test: Expr) -> Expr | None:
        """`bits < 0`, or a comparison of the sign bit alone with zero."""
        word, zero = sorted(test.args, key=lambda arg: arg.is_constant) if test.op in (Op.LT, Op.EQ) else (test, test)
        if not zero.equals(0) or (test.op is Op.LT and not (test.data and test.args[0] is word)):
            return None
        origins = self._words.provenance.of(word)
        tested, *others = set(origins[-1:] if test.op is Op.LT else origins) - {0} or {0}
        if others or isinstance(tested, int) or tested[0].op is not Node.BITS_OF or tested[1] != tested[0].width - 1:
            return None
        is_negative = self._reals.sign_bit(tested[0].args[0])
        return is_negative if test.op is Op.LT else self._graph.negation(is_negative)

    def _is_size(self, bits: Expr, dtype: DType) -> bool:
        """Whether they are those of a function of an absolute value that keeps its sign bit clear."""
        value = bits.args[0] if bits.op is Node.BITS_OF and bits.data == dtype else bits
        return value.width == REAL and (value.args[0] if value.op in KEEPS_SIGN else value).op is Op.ABS

    def _upper_bits(self, word: Expr, dtype: DType) -> bit_roundings.UpperBits | None:
        """Those of a float that was computed, with some of its mantissa."""
        upper = bit_roundings.upper_bits(word, self._words.provenance) if dtype in (F32, BF16) else None
        return upper if upper and upper.source.traits & CONTINUOUS and upper.dropped < float_format(F32)[1] else None

    def _rounded(self, upper: bit_roundings.UpperBits) -> Split | None:
        if (found := bit_roundings.rounding_of(upper, self._words.provenance)) is None:
            return None
        (value,), way = found[0].args, found[1]
        narrow = float_format(F32)[0], float_format(F32)[1] - upper.dropped
        if float_format(self._input_types.get(value, F32))[1] <= narrow[1]:
            return value
        return self._reals.round(value, *narrow, 0 if way is Rounding.NEAREST_EVEN or narrow == TF32 else way)

    def _plan(self, word: Expr, dtype: DType) -> tuple[tuple[Op, ...], list[tuple[Expr, DType]]]:
        """Float operations to apply in turn, and the words to read as floats first."""
        sign = 1 << (word.width - 1)
        if word.op is Node.SELECT:
            return (), [(arm, dtype) for arm in arms(word)]
        if (upper := self._upper_bits(word, dtype)) and upper.source.op is Node.SELECT:
            kept = self._graph.word(-1 << upper.dropped, upper.source.width)
            masked = (self._words.apply(Op.AND, False, arm, kept) for arm in arms(upper.source))
            return (), [(self._graph.select(upper.source.args[0], *masked), F32)]
        if dtype == F32 and word.op is Node.JOIN and word.args[0].equals(0):
            return (), [(word.args[1], BF16)]
        if word.op is Op.MAX and self._are_magnitudes(word, dtype):
            return (Op.MAX,), [(arg, dtype) for arg in word.args]
        if dtypes.name_of(dtype).endswith("fnuz"):  # their sign bit alone is a NaN
            return (), []
        tricks = (Op.XOR, sign, (Op.NEG,)), (Op.AND, sign - 1, (Op.ABS,)), (Op.OR, sign, (Op.ABS, Op.NEG))
        for op, mask, steps in tricks:
            if inner := _masked(word, op, mask):
                return steps, [(inner, dtype)]
        if word.op is Op.OR:
            for first, second in (word.args, word.args[::-1]):
                size = first if first.is_constant and first.data < sign else _masked(first, Op.AND, sign - 1)
                size = first if self._is_size(first, dtype) else size
                if size and second.op is Node.SELECT and any(arm.equals(0) for arm in arms(second)):
                    joined = (self._words.apply(Op.OR, False, first, arm) for arm in arms(second))
                    return (), [(self._graph.select(second.args[0], *joined), dtype)]
                if size and (signed := _masked(second, Op.AND, sign)):
                    return (Op.COPYSIGN,), [(size, dtype), (signed, dtype)]
        return (), []

    def _are_magnitudes(self, maximum: Expr, dtype: DType) -> bool:
        """Floats with no sign are ordered as their bits are, which is how an atomic takes their maximum."""

        def compute(word: Expr) -> bool:
            if word.op is Op.MAX:
                return all(self._magnitudes[arg, dtype] for arg in word.args)
            if word.is_constant:
                return word.data < 1 << word.width - 1 and math.isfinite(float_value(word.data, dtype))
            if word.op is not Node.BITS_OF or word.data != dtype or word.traits & PARTIAL:
                return False
            return all(
                part.op is Op.ABS or (part.is_constant and part.data > 0) for part in flatten(word.args[0], Op.MAX)
            )

        def needs(key: tuple[Expr, DType]) -> list[tuple[Expr, DType]]:
            return [(arg, dtype) for arg in key[0].args if key[0].op is Op.MAX]

        return fold((maximum, dtype), self._magnitudes, needs, lambda key: compute(key[0]))

    def _with_fixed_exponent(self, word: Expr, dtype: DType) -> Split | None:
        """Integers are made floats by setting an exponent over them, as in `0x6400 | nibble`."""
        graph, (exponent_bits, mantissa_bits) = self._graph, float_format(dtype)
        origins = self._words.provenance.known(word)
        if not origins or dtype.itemsize == 1 or not all(isinstance(origin, int) for origin in origins[mantissa_bits:]):
            return None
        free = [bit for bit, origin in enumerate(origins) if not isinstance(origin, int)]
        fixed = sum(1 << bit for bit, origin in enumerate(origins) if origin == 1)
        if not free or fixed >> mantissa_bits & (1 << exponent_bits) - 1 == (1 << exponent_bits) - 1:
            return None
        base = float_value(fixed, dtype)
        step = float_value(fixed | 1 << free[0], dtype) - base
        field = self._words.apply(Op.AND, False, word, graph.word(sum(1 << bit for bit in free), word.width))
        whole = self._words.apply(Op.SHIFT_RIGHT, False, field, graph.word(free[0], word.width))
        number = self._conversions.to_real(whole, False, mantissa_bits + 1)
        return self._floats.apply(Op.FMA, number, graph.real(step), graph.real(base))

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
        if (upper := self._upper_bits(word, dtype)) and (rounded := self._rounded(upper)):
            return rounded
        return self._with_fixed_exponent(word, dtype) or self._graph.make(Node.FROM_BITS, REAL, (word,), dtype, PARTIAL)

    def may_not_be_finite(self, word: Expr, dtype: DType) -> Expr:
        if dtypes.name_of(dtype).endswith("fnuz"):
            return self._words.apply(Op.EQ, False, word, self._graph.word(1 << (word.width - 1), word.width))
        exponent_bits, mantissa_bits = float_format(dtype)
        mask = self._graph.word(((1 << exponent_bits) - 1) << mantissa_bits, word.width)
        return self._words.apply(Op.EQ, False, self._words.apply(Op.AND, False, word, mask), mask)
