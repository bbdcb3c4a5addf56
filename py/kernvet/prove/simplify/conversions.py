"""Between words and reals. Clamps move to the side of the reals, and so does arithmetic that cannot wrap."""

from kernvet.prove.analysis.bit_provenance import Origins
from kernvet.prove.ir.expressions import REAL, TRUTH, Expr, Node, fold, signed_value
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify.reals import Reals
from kernvet.prove.simplify.words import Words, arms
from kernvet.values.ops import Op

_USUAL_WIDTH = 32
_DOUBLE_BITS = 53


class Conversions:
    def __init__(self, graph: ExprGraph, reals: Reals, words: Words) -> None:
        self._graph = graph
        self._reals = reals
        self._words = words
        self._memos: dict[tuple[bool, int], dict[Expr, Expr]] = {}
        self._by_bits: dict[Origins, Expr] = {}

    def to_word(self, real: Expr, signed: bool, width: int) -> Expr:
        """Truncates and saturates. Whatever fits is converted to 32 signed bits first."""
        graph, reals = self._graph, self._reals
        least, most = (-(1 << width - 1), (1 << width - 1) - 1) if signed else (0, (1 << width) - 1)
        if width < _USUAL_WIDTH:
            real = reals.apply(Op.MIN, reals.apply(Op.MAX, real, graph.real(float(least))), graph.real(float(most)))
        real = real.args[0] if real.op is Op.TRUNC else real
        low, high, _ = graph.ranges.of(real)
        if max(least, -(1 << _USUAL_WIDTH - 1)) <= low and high <= min(most, (1 << _USUAL_WIDTH - 1) - 1):
            return self._words.resize(graph.make(Node.TO_WORD, _USUAL_WIDTH, (real,), True), True, width)
        return graph.make(Node.TO_WORD, width, (real,), signed)

    def to_real(self, whole: Expr, signed: bool, significant_bits: int) -> Expr:
        """Rounded to so many bits."""
        memo, intervals = self._memos.setdefault((signed, significant_bits), {}), self._words.intervals

        def is_exact(word: Expr) -> bool:
            low, high = intervals.read_as(word, signed)
            return max(-low, high) <= 1 << significant_bits

        def parts(word: Expr) -> tuple[Expr, ...]:
            if word.width != TRUTH and intervals.never_wraps(word) and all(map(is_exact, (word, *word.args))):
                return word.args if signed or min(intervals.of(each)[0] for each in (word, *word.args)) >= 0 else ()
            return arms(word)

        def convert(word: Expr) -> Expr:
            if word.op is Node.SELECT:
                return self._graph.select(word.args[0], memo[word.args[1]], memo[word.args[2]])
            if parts(word):
                return self._reals.apply(Op(word.op), *(memo[arg] for arg in word.args))
            if word.op is Node.TO_WORD and word.data and word.width == _USUAL_WIDTH and is_exact(word):
                low, high, _ = self._graph.ranges.of(word.args[0])
                if (signed or low >= 0) and max(-low, high) < 1 << _USUAL_WIDTH - 1:
                    return self._reals.apply(Op.TRUNC, word.args[0])
            return self._leaf(word, signed, significant_bits)

        return fold(whole, memo, parts, convert)

    def _leaf(self, word: Expr, signed: bool, significant_bits: int) -> Expr:
        graph = self._graph
        if word.width == TRUTH:
            return graph.select(word, graph.one, graph.zero)
        if word.is_constant:
            number = signed_value(word.data, word.width) if signed else word.data
            if abs(number) <= 1 << min(significant_bits, _DOUBLE_BITS):
                return graph.real(float(number))
        while (word.op is Node.SIGN_EXTEND and signed) or (word.op is Node.JOIN and word.args[1].equals(0)):
            word, signed = word.args[0], word.op is Node.SIGN_EXTEND
        # Words of any width that hold the same number are converted as one.
        bits = list(self._words.provenance.of(word))
        filler = bits[-1] if signed else 0
        while bits and bits[-1] == filler:
            bits.pop()
        kept = significant_bits if len(bits) > significant_bits else 0
        real = self._by_bits.setdefault((*bits, filler, kept), graph.make(Node.TO_REAL, REAL, (word,), (signed, kept)))
        # As for a count that is clamped before it divides. Rounding cannot take an integer past 1.
        if self._words.intervals.read_as(word, signed)[0] > 0:
            graph.ranges.declare(real, graph.ranges.of(real)._replace(low=1.0))
        return real
