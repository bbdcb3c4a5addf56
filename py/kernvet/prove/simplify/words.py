"""Operations on machine words. Packing and unpacking cancel, so that floats moved as bits are seen again."""

from collections.abc import Callable

import numpy as np

from kernvet.prove.analysis.bit_provenance import BitProvenance, Origins
from kernvet.prove.analysis.intervals import Intervals
from kernvet.prove.ir.expressions import COMMUTATIVE, CONTINUOUS, FREE, PARTIAL, TRUTH, Expr, Node, fold, signed_value
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.simplify import division
from kernvet.prove.simplify.reals import Reals
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Op

_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
_SIGNLESS = _BITWISE | {Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.NOT, Op.EQ, Op.SHIFT_LEFT, Op.POPCOUNT, Op.LEADING_ZEROS}
_BYTE = 8
_BYTES = np.arange(1 << _BYTE, dtype=np.uint64)
_ALIASES = {Op.MIN_NUM: Op.MIN, Op.MAX_NUM: Op.MAX}


def arms(expr: Expr) -> tuple[Expr, ...]:
    return expr.args[1:] if expr.op is Node.SELECT else ()


class Words:
    def __init__(self, graph: ExprGraph, reals: Reals) -> None:
        self._reals = reals
        self._graph = graph
        self.provenance = BitProvenance()
        self.intervals = Intervals(graph.ranges, self.provenance, graph.tables)
        self._pushed: dict[object, dict[Expr, Expr]] = {}

    def apply(self, op: Op, signed: bool, *args: Expr) -> Expr:
        graph, width = self._graph, args[0].width
        if op is Op.ADD and width != TRUTH and Node.CONSTANT not in (args[0].op, args[1].op):
            return self._sum(*args)
        op = _ALIASES.get(op, op)
        if width == TRUTH:
            return self._logic(op, *args)
        if op is Op.FMA:
            return self.apply(Op.ADD, signed, self.apply(Op.MUL, signed, *args[:2]), args[2])
        if op is Op.NE:
            return graph.negation(self.apply(Op.EQ, signed, *args))
        if op is Op.LE:
            return graph.negation(self.apply(Op.LT, signed, args[1], args[0]))
        if op in (Op.IS_NAN, Op.IS_FINITE):
            return graph.truth(op is Op.IS_FINITE)
        if width in (8, 16, 32, 64) and all(arg.is_constant for arg in args):
            return self._evaluate(op, signed, args)
        if len(args) == 2 and (simpler := self._simplify(op, signed, *args)):
            return simpler
        if op in TESTS and any(arg.is_constant for arg in args):
            args = tuple(map(self.by_byte, args))
        result = graph.make(op, TRUTH if op in TESTS else width, args, None if op in _SIGNLESS else signed)
        return result if op in TESTS else self._by_provenance(result)

    def without_bypass(self, select: Expr) -> Expr:
        """Compilers divide in 32 bits where both operands fit, which differs only for a divisor of zero."""
        if not division.is_bypass(select, self.provenance):
            return select
        divisor = select.args[2].args[1]
        return self._graph.select(self.apply(Op.EQ, False, divisor, self._graph.word(0, 64)), select, select.args[2])

    def join(self, low: Expr, high: Expr) -> Expr:
        if low.is_constant and high.is_constant:
            return self._graph.word(low.data | high.data << low.width, 2 * low.width)
        if low.op is Node.LOW_HALF and high.op is Node.HIGH_HALF and low.args == high.args:
            return low.args[0]
        return self._by_provenance(self._graph.make(Node.JOIN, 2 * low.width, (low, high)))

    def half(self, whole: Expr, high: bool) -> Expr:
        def take(word: Expr) -> Expr:
            width = word.width // 2
            if word.is_constant:
                return self._graph.word(word.data >> width * high, width)
            if word.op is Node.JOIN or (word.op is Node.SIGN_EXTEND and not high):
                return word.args[high]
            return self._by_provenance(self._graph.make(Node.HIGH_HALF if high else Node.LOW_HALF, width, (word,)))

        return self._through_selects(whole, ("half", high), take)

    def resize(self, word: Expr, signed: bool, width: int) -> Expr:
        graph = self._graph
        if word.width == width:
            return word
        if width == TRUTH:
            return self.apply(Op.NE, signed, word, graph.word(0, word.width))
        if word.width == TRUTH:
            return graph.select(word, graph.word(1, width), graph.word(0, width))
        while word.width > width:
            word = self.half(word, high=False)
        while word.width < width:
            word = self._through_selects(word, ("widen", signed), lambda part: self._widen(part, signed))
        return word

    def by_byte(self, word: Expr) -> Expr:
        """A few bits of a wide integer, as a function of one byte of it, so that tests of them have tables."""
        origins = (
            self.provenance.known(word)
            if word.traits & (FREE | CONTINUOUS | PARTIAL) == FREE and word.width >= _BYTE
            else None
        )
        moves = [(*origin, bit) for bit, origin in enumerate(origins or ()) if not isinstance(origin, int)]
        if not moves or len({source for source, _, _ in moves}) > 1 or not (source := moves[0][0]).traits & FREE:
            return word
        lowest, highest = min(bit for _, bit, _ in moves), max(bit for _, bit, _ in moves)
        start = lowest - lowest % _BYTE if lowest // _BYTE == highest // _BYTE else min(lowest, source.width - _BYTE)
        if highest >= start + _BYTE or source.width <= _BYTE:
            return word
        field = self._graph.make(Node.FIELD, word.width, (word,))
        if not self._graph.tables.knows(field):
            fixed = sum(1 << bit for bit, origin in enumerate(origins or ()) if origin == 1)
            values = np.sum([(_BYTES >> old - start & 1) << new for _, old, new in moves], axis=0) + np.uint64(fixed)
            self._graph.tables.declare(field, values, self._graph.make(Node.FIELD, _BYTE, (), (source, start)))
        return field

    def _widen(self, word: Expr, signed: bool) -> Expr:
        if not signed or (word.op is Node.JOIN and word.args[1].equals(0)):
            return self.join(word, self._graph.word(0, word.width))
        if word.is_constant:
            return self._graph.word(signed_value(word.data, word.width), 2 * word.width)
        return self._by_provenance(self._graph.make(Node.SIGN_EXTEND, 2 * word.width, (word,)))

    def _by_provenance(self, word: Expr) -> Expr:
        origins = self.provenance.trace(word)
        return word if origins is None else self._made_of(origins, word) or word

    def _made_of(self, origins: Origins, word: Expr | None = None) -> Expr | None:
        """Whole words, and what joins or extends them, are preferred to whichever expression came first."""
        graph, width, lowest = self._graph, len(origins), origins[0]
        if all(isinstance(origin, int) for origin in origins):
            return graph.word(sum(1 << bit for bit, origin in enumerate(origins) if origin), width)
        if not isinstance(lowest, int) and lowest[0].width == width and self.provenance.of(lowest[0]) == origins:
            return lowest[0]
        half = width // 2
        if not self.provenance.knows(origins) and half >= _BYTE and (low := self._made_of(origins[:half])):
            if high := self._made_of(origins[half:]):
                word = graph.make(Node.JOIN, width, (low, high))
            elif origins[half:] == origins[half - 1 : half] * half:
                word = graph.make(Node.SIGN_EXTEND, width, (low,))
        return self.provenance.first_with(origins, word)

    def _through_selects(self, root: Expr, purpose: object, change: Callable[[Expr], Expr]) -> Expr:
        memo = self._pushed.setdefault(purpose, {})

        def compute(expr: Expr) -> Expr:
            if expr.op is Node.SELECT:
                return self._graph.select(expr.args[0], memo[expr.args[1]], memo[expr.args[2]])
            return change(expr)

        return fold(root, memo, arms, compute)

    def _logic(self, op: Op, a: Expr, b: Expr | None = None) -> Expr:
        graph = self._graph
        if b is None:
            return graph.negation(a) if op is Op.NOT else a
        if op in (Op.AND, Op.MIN, Op.MUL):
            return graph.both(a, b)
        if op in (Op.OR, Op.MAX, Op.ADD):
            return graph.either(a, b)
        if op is Op.LT:
            return graph.both(graph.negation(a), b)
        if op is Op.LE:
            return graph.either(graph.negation(a), b)
        return {Op.XOR: graph.differ(a, b), Op.NE: graph.differ(a, b), Op.EQ: graph.negation(graph.differ(a, b))}[op]

    def _ordered(self, op: Op, signed: bool, a: Expr, b: Expr) -> Expr | None:
        """With a constant, which comes last unless it is compared."""
        graph, (left, right) = self._graph, (self.intervals.read_as(each, signed) for each in (a, b))
        if not (a.traits | b.traits) & PARTIAL:
            if op is Op.LT and (left[1] < right[0] or right[1] <= left[0]):
                return graph.truth(left[1] < right[0])
            if op is not Op.LT and (left[1] <= right[0] or right[1] <= left[0]):
                return a if (left[1] <= right[0]) == (op is Op.MIN) else b
        if op is not Op.LT and a.op is Node.TO_WORD and a.data and signed and abs(right[0]) < 1 << 53:
            return graph.make(a.op, a.width, (self._reals.apply(op, a.args[0], graph.real(float(right[0]))),), True)
        return None

    def _quotient(self, op: Op, a: Expr, constant: int) -> Expr | None:
        if (found := division.unsigned_quotient(op, a, constant, self.intervals)) is None:
            return None
        dividend = self.half(found[0], False) if op is Op.SHIFT_RIGHT and a.op is Op.MUL else found[0]
        quotient = self._graph.make(
            Op.DIV, dividend.width, (dividend, self._graph.word(found[1], dividend.width)), False
        )
        return self.resize(quotient, False, a.width)

    def _sum(self, a: Expr, b: Expr) -> Expr:
        for floor, sign in ((a, b), (b, a)) if Op.SHIFT_RIGHT in (a.op, b.op) else ():
            if found := division.signed_quotient(floor, sign, self.provenance):
                return self._graph.make(Op.DIV, a.width, (found[0], self._graph.word(found[1], a.width)), True)
        return self._by_provenance(self._graph.make(Op.ADD, a.width, (a, b)))

    def _by_power_of_two(self, op: Op, a: Expr, power: int) -> Expr:
        """A signed quotient or remainder, as compilers write it."""

        def shifted(op: Op, signed: bool, word: Expr, amount: int) -> Expr:
            return self.apply(op, signed, word, self._graph.word(amount, a.width))

        bias = shifted(Op.SHIFT_RIGHT, False, shifted(Op.SHIFT_RIGHT, True, a, a.width - 1), a.width - power)
        quotient = shifted(Op.SHIFT_RIGHT, True, self.apply(Op.ADD, True, a, bias), power)
        return quotient if op is Op.DIV else self.apply(Op.SUB, True, a, shifted(Op.SHIFT_LEFT, True, quotient, power))

    def _swapped(self, a: Expr, difference: Expr) -> Expr | None:
        """`a ^ (a ^ b)`, perhaps under a select, as sorting networks swap."""
        if difference.op is Op.XOR and a in difference.args:
            return difference.args[difference.args[0] is a]
        if difference.op is not Node.SELECT or not any(arm.equals(0) for arm in arms(difference)):
            return None
        if_true, if_false = (a if arm.equals(0) else self._swapped(a, arm) for arm in arms(difference))
        return if_true and if_false and self._graph.select(difference.args[0], if_true, if_false)

    def _evaluate(self, op: Op, signed: bool, args: tuple[Expr, ...]) -> Expr:
        size = args[0].width // 8
        arrays = [np.array(arg.data, f"u{size}").view(f"{'i' if signed else 'u'}{size}") for arg in args]
        return self._graph.word(int(EXACT.apply(op, *arrays)), TRUTH if op in TESTS else args[0].width)

    def _simplify(self, op: Op, signed: bool, a: Expr, b: Expr) -> Expr | None:
        graph, width = self._graph, a.width
        if a is b and op in (Op.EQ, Op.LT):
            return graph.truth(op is Op.EQ)
        if a.is_constant and op in COMMUTATIVE:
            a, b = b, a
        if op is Op.EQ and b.equals(0) and self.intervals.is_assumed_nonzero(a):
            return graph.false
        if op is Op.SUB and (quotient := division.quotient_under(a, b)):
            return graph.make(Op.REM, width, quotient.args, quotient.data)
        if (
            op in (Op.LT, Op.MIN, Op.MAX)
            and (a.is_constant or b.is_constant)
            and (found := self._ordered(op, signed, a, b))
        ):
            return found
        if (
            not signed
            and b.is_constant
            and op in (Op.SHIFT_RIGHT, Op.MUL_HIGH)
            and (found := self._quotient(op, a, b.data))
        ):
            return found
        if op in _BITWISE and a.op is Node.JOIN and (b.op is Node.JOIN or b.is_constant):
            return self.join(*(self.apply(op, False, a.args[high], self.half(b, high)) for high in (False, True)))
        if not b.is_constant:
            return self._swapped(a, b) or self._swapped(b, a) if op is Op.XOR else None
        if a.op is Node.SELECT and a.args[1].is_constant and a.args[2].is_constant:
            return graph.select(a.args[0], *(self.apply(op, signed, arm, b) for arm in a.args[1:]))
        if op in (Op.DIV, Op.REM) and signed and b.data.bit_count() == 1 and 1 < b.data < 1 << width - 1:
            return self._by_power_of_two(op, a, b.data.bit_length() - 1)
        ones = (1 << width) - 1
        if b.data == 0 and op in (Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
            return a
        if (op, b.data) in ((Op.AND, ones), (Op.MUL, 1)):
            return a
        if (op, b.data) in ((Op.AND, 0), (Op.MUL, 0), (Op.OR, ones)):
            return b
        if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and b.data == width // 2 and a.op is Node.JOIN:
            if op is Op.SHIFT_LEFT:
                return self.join(graph.word(0, width // 2), a.args[0])
            return self._widen(a.args[1], signed)
        return None
