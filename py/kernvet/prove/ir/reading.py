"""Reads nodes of a tape as typed scalar expressions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import ml_dtypes
import numpy as np

from kernvet.prove.analysis.ranges import Range
from kernvet.prove.ir.expressions import CONTINUOUS, FREE, REAL, TRUTH, Expr, Node
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify.bitcasts import Bitcasts, float_format, float_value
from kernvet.prove.simplify.conversions import Conversions
from kernvet.prove.simplify.extrema import Extrema
from kernvet.prove.simplify.floats import Floats, Leaf, Special, Split
from kernvet.prove.simplify.reals import Reals
from kernvet.prove.simplify.words import Words
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, S32, U32, Array, DType
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Op
from kernvet.values.terms import DIRECTION_SHIFT, TYPES, Form

# A node, and the position in TYPES of the type that it is read as.
_Key: TypeAlias = tuple[int, int]
_Row: TypeAlias = tuple[int, int, int, int, int, int, int]

_OPS = {int(op): op for op in Op}
_IS_FLOAT = [dtypes.is_float(dtype) for dtype in TYPES]
_FIRST_FORM = int(min(Form))
_PRED = TYPES.index(PRED)
_NEVER_ROUND = TESTS | {Op.NEG, Op.ABS, Op.SIGN, Op.COPYSIGN, Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM, Op.REM}
_NEVER_ROUND |= {Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND_EVEN, Op.ROUND_AWAY}
_NODES_BETWEEN_DEADLINE_CHECKS = 4096


def _needs(row: _Row, node: int, wanted: int) -> Sequence[_Key]:
    op, made, reads, a, b, c, _ = row
    if op < _FIRST_FORM and made == wanted:
        return ((a, reads),) if b < 0 else ((b, reads), (a, reads)) if c < 0 else ((c, reads), (b, reads), (a, reads))
    if op == Form.SELECT:  # so that bits pass through it untouched, whatever its own type
        return (c, wanted), (b, wanted), (a, _PRED)
    if op in (Form.CONSTANT, Form.UNDEFINED, Form.TIED):
        return ()
    if op == Form.DOT:
        raise Undecided("a matrix product has not been written out")
    if made != wanted:
        return ((node, made),)
    if op == Form.INPUT:
        return ()
    return ((b, reads), (a, reads)) if op == Form.JOIN else ((a, reads),)


class Reader:
    """`facts` is told of each input when it is first read, before anything is concluded about it."""

    def __init__(self, nodes: Array, input_names: Sequence[str], deadline: Deadline) -> None:
        self.graph = ExprGraph()
        self.reals = Reals(self.graph)
        self.words = Words(self.graph, self.reals)
        self.conversions = Conversions(self.graph, self.reals, self.words)
        self.extrema = Extrema(self.graph, self.reals, self.words)
        self.floats = Floats(self.graph, self.reals, self.extrema)
        self.input_types: dict[Expr, DType] = {}
        self.bitcasts = Bitcasts(self.graph, self.reals, self.words, self.floats, self.conversions, self.input_types)
        self.facts: Callable[[Expr], None] = lambda variable: None
        # By name, the values of the integer inputs that have few.
        self.possible_values: dict[str, Array] = {}
        # Constants that came from elementary functions, by size, with how far off each may be.
        self.computed: Mapping[float, float] = {}
        # The fewest mantissa bits with which each real constant was written.
        self.constant_precision: dict[Expr, int] = {}
        # Whether a total order puts -0 before +0, and whether one has been read without that.
        self.orders_zeros, self.has_tied_zeros = True, False
        self.nodes = nodes
        self._input_names = input_names
        self._deadline = deadline
        self._memo: dict[_Key, Split] = {}
        # The commonest operations on finite operands, by op and type.
        self._plain: dict[tuple[int, int], Callable[..., Expr]] = {}
        for reads in map(TYPES.index, (F32, F64)):
            self._plain[Op.ADD, reads], self._plain[Op.SUB, reads] = self.reals.add, self.reals.subtract
            self._plain[Op.MUL, reads], self._plain[Op.FMA, reads] = self.reals.multiply, self.reals.multiply_add
        for dtype in (S32, U32):
            self._plain[Op.ADD, TYPES.index(dtype)] = partial(self.words.apply, Op.ADD, dtype == S32)

    def read(self, node: int, dtype: DType) -> Split:
        """As `fold` does, but looking at each node once, since this is most of the time of many proofs."""
        memo, nodes, root = self._memo, self.nodes, (node, TYPES.index(dtype))
        stack: list[tuple[_Key, _Row | None]] = [(root, None)]
        while stack:
            key, row = stack.pop()
            if row:
                memo[key] = self._compute(row, *key)
            elif key not in memo:
                stack.append((key, row := nodes.item(key[0])))
                stack += [(needed, None) for needed in _needs(row, *key) if needed not in memo]
        return memo[root]

    def input(self, name: str, index: int, dtype: DType) -> Expr:
        is_real = dtypes.is_float(dtype)
        values, width = self.possible_values.get(name), REAL if is_real else dtypes.width(dtype)
        traits = FREE | CONTINUOUS if is_real else FREE if values is None else 0
        variable = self.graph.make(Node.INPUT, width, (), (name, index), traits)
        if variable not in self.input_types:
            self.input_types[variable] = dtype
            if is_real:
                largest = float(ml_dtypes.finfo(dtype).max)
                self.graph.ranges.declare(variable, Range(-largest, largest))
            if values is not None:
                self.graph.tables.declare(variable, values)
            self.facts(variable)
        return variable

    def _compute(self, row: _Row, node: int, wanted: int) -> Split:
        op, made, reads, a, b, c, self.graph.place = row
        memo = self._memo
        if len(memo) % _NODES_BETWEEN_DEADLINE_CHECKS == 0:
            self._deadline.check("reading the kernel's expressions")
        if made == wanted and (plain := self._plain.get((op, reads))):
            operands = [memo[a, reads], memo[b, reads]] if c < 0 else [memo[a, reads], memo[b, reads], memo[c, reads]]
            if tuple not in map(type, operands):
                return plain(*operands)
        if op == Form.SELECT:
            chosen = self.floats.select(memo[a, _PRED], memo[b, wanted], memo[c, wanted])
            is_wide = isinstance(chosen, Expr) and chosen.width == 64 and chosen.op is Node.SELECT
            return self.words.without_bypass(chosen) if is_wide else chosen  # type: ignore[arg-type]
        if op == Form.CONSTANT:
            return self._constant(a & 0xFFFFFFFF | (b & 0xFFFFFFFF) << 32, TYPES[wanted])
        if op in (Form.UNDEFINED, Form.TIED):
            return self.floats.always(Special.UNDEFINED if op == Form.UNDEFINED else Special.TIED)
        if made != wanted:
            return self._lifted(lambda leaf: self._bitcast(leaf, TYPES[made], TYPES[wanted]), memo[node, made])
        if TYPES[made].kind == "c":
            raise Unsupported("complex numbers are not modelled in proofs")
        if op == Form.INPUT:
            return self.input(self._input_names[a], b, TYPES[made])
        if op == Form.NARROW:
            direction, mantissa_bits = divmod(c, 1 << DIRECTION_SHIFT)
            return self._round(memo[a, reads], b, mantissa_bits, direction)
        operands = [memo[operand, reads] for operand in (a, b, c) if operand >= 0]
        if op in _OPS:
            return self._operation(_OPS[op], reads, operands)
        if op == Form.CONVERT:
            return self._convert(operands[0], TYPES[reads], TYPES[made])
        if op == Form.JOIN:
            return self._lifted(self.words.join, *operands)
        return self._lifted(lambda word: self.words.half(word, op == Form.HIGH_HALF), *operands)

    def _lifted(self, compute: Callable[..., Split], *operands: Split) -> Split:
        if all(isinstance(operand, Expr) for operand in operands):
            return compute(*operands)
        return self.floats.each(compute, *operands)

    def _operation(self, op: Op, reads: int, operands: list[Split]) -> Split:
        dtype = TYPES[reads]
        if reads == _PRED and op in (Op.AND, Op.OR) and not all(isinstance(each, Expr) for each in operands):
            return self._short_circuit(op, operands)
        if op in (Op.LT, Op.LE, Op.EQ, Op.NE) and dtypes.is_signed(dtype):
            first, second = map(self.bitcasts.sorted_by, operands)
            if first and second:
                return self._in_total_order(op, first, second)
        if not _IS_FLOAT[reads]:
            return self._lifted(partial(self._on_words, op, dtypes.is_signed(dtype)), *operands)
        result = self.floats.apply(op, *operands)
        return self._round(result, *float_format(dtype)) if dtype.itemsize < 4 and op not in _NEVER_ROUND else result

    def _on_words(self, op: Op, signed: bool, *words: Expr) -> Expr:
        if op is Op.AND and words[0].width == TRUTH and not self.orders_zeros and self._are_zeros_in_order(*words):
            self.has_tied_zeros = True
            return self.graph.false
        result = self.words.apply(op, signed, *words)
        if op not in TESTS:
            return result
        if result.op is Op.NOT:
            return self.graph.negation(self.bitcasts.simpler_test(result.args[0]))
        return self.bitcasts.simpler_test(result)

    def _are_zeros_in_order(self, *tests: Expr) -> bool:
        """Whether they say that two floats are equal, and that the first has the lower sign."""
        for equal, less in (tests, tests[::-1]):
            signs = [sign.args[0] for sign in less.args if less.op is Op.LT and sign.op is Node.SELECT]
            if len(signs) == 2 and all(sign.op is Node.SIGN_BIT for sign in signs):
                a, b = (sign.args[0] for sign in signs)
                return equal is self.reals.equal(a, b) and less is self._has_lower_sign(a, b)
        return False

    def _has_lower_sign(self, a: Expr, b: Expr) -> Expr:
        return self.reals.less(*(self.reals.apply(Op.COPYSIGN, self.graph.one, side) for side in (a, b)))

    def _in_total_order(self, op: Op, a: Expr, b: Expr) -> Expr:
        graph, reals = self.graph, self.reals
        if not self.orders_zeros:
            self.has_tied_zeros = True
            return reals.apply(op, a, b)

        def precedes(low: Expr, high: Expr) -> Expr:
            return graph.either(
                reals.less(low, high), graph.both(reals.equal(low, high), self._has_lower_sign(low, high))
            )

        if op in (Op.LT, Op.LE):
            return precedes(a, b) if op is Op.LT else graph.negation(precedes(b, a))
        differ = graph.either(precedes(a, b), precedes(b, a))
        return differ if op is Op.NE else graph.negation(differ)

    def _short_circuit(self, op: Op, operands: list[Split]) -> Split:
        """The guard of a nested branch is false outside the outer one, where its own test is undefined."""
        neutral = self.graph.truth(op is Op.AND)
        known = self.words.apply(op, False, *(self.floats.finite(each, neutral) for each in operands))
        strict = self.floats.each(lambda *truths: neutral, *operands)
        return self.floats.select(known, *((strict, known) if op is Op.AND else (known, strict)))

    def _constant(self, bits: int, dtype: DType) -> Split:
        if dtype == PRED:
            return self.graph.truth(bits != 0)
        if not dtypes.is_float(dtype):
            return self.graph.word(bits, dtypes.width(dtype))
        value = self.floats.number(float_value(bits, dtype))
        if isinstance(value, Expr):
            precision = float_format(dtype)[1]
            self.constant_precision[value] = min(precision, self.constant_precision.get(value, precision))
        return value

    def _round(self, value: Split, exponent_bits: int, mantissa_bits: int, direction: int = 0) -> Split:
        def rounded(leaf: Leaf) -> Split:
            if isinstance(leaf, Special):
                return self.floats.always(leaf)
            return self.reals.round(leaf, exponent_bits, mantissa_bits, direction)

        return self._lifted(rounded, value)

    def _bitcast(self, leaf: Leaf, source: DType, target: DType) -> Split:
        word = self.bitcasts.bits_of(leaf, source) if dtypes.is_float(source) else leaf
        assert isinstance(word, Expr)
        word = self.words.resize(word, False, dtypes.width(target))
        return self.bitcasts.from_bits(word, target) if dtypes.is_float(target) else word

    def _convert(self, value: Split, source: DType, target: DType) -> Split:
        if not dtypes.is_float(source):
            signed = dtypes.is_signed(source)
            if dtypes.is_float(target):
                return self._lifted(
                    lambda word: self.conversions.to_real(word, signed, float_format(target)[1] + 1), value
                )
            return self._lifted(lambda word: self.words.resize(word, signed, dtypes.width(target)), value)
        if target == PRED:
            return self.floats.apply(Op.NE, value, self.graph.zero)
        return self._lifted(lambda leaf: self._convert_float(leaf, source, target), value)

    def _convert_float(self, leaf: Leaf, source: DType, target: DType) -> Split:
        if isinstance(leaf, Special) or (leaf.is_constant and not dtypes.is_float(target)):
            number = float(leaf.value) if isinstance(leaf, Special) else leaf.data
            result = EXACT.convert(np.array(number), target)
            if dtypes.is_float(target):
                return self.floats.number(float(result.astype(np.float64)))
            return self.graph.word(int(result), dtypes.width(target))
        if not dtypes.is_float(target):
            return self.conversions.to_word(leaf, dtypes.is_signed(target), dtypes.width(target))
        known = float_format(self.input_types.get(leaf, source))
        widens = all(new >= old for new, old in zip(float_format(target), known, strict=True))
        return leaf if widens else self.reals.round(leaf, *float_format(target))
