"""Reads rounded constants as what they stand for: 1/n, log2(e), or a product of the other side's constants."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kernvet.prove.analysis.ranges import Range
from kernvet.prove.ir.expressions import CONTINUOUS, JUMPS, REAL, Expr, Node, arguments, fold, walk
from kernvet.prove.ir.graph import ExprGraph
from kernvet.prove.ir.printing import number_text
from kernvet.prove.ir.reading import Reader
from kernvet.prove.simplify.reals import WHOLE
from kernvet.values.ops import Op

_SCALING = (Op.MUL, Op.DIV)
_SHIFTING = (Op.ADD, Op.SUB)
_MOST_PARTNERS = 16
_MOST_DERIVED = 64
_SINGLE_PRECISION = 23


class _Reading(NamedTuple):
    """`op` on `parts`, or with no parts the expression `leaf`."""

    value: float
    text: str
    op: Op | None = None
    parts: tuple["_Reading", ...] = ()
    leaf: Expr | None = None


def _combine(op: Op, a: _Reading, b: _Reading) -> _Reading:
    value, sign = {
        Op.MUL: (a.value * b.value, "*"),
        Op.DIV: (a.value / b.value, "/"),
        Op.ADD: (a.value + b.value, "+"),
        Op.SUB: (a.value - b.value, "-"),
    }[op]
    left, right = (f"({part.text})" if part.parts else part.text for part in (a, b))
    return _Reading(value, f"{left} {sign} {right}", op, (a, b))


def _roots(reader: Reader) -> list[_Reading]:
    graph = reader.graph
    pi = graph.make(Op.ACOS, REAL, (graph.real(-1.0),))
    graph.ranges.declare(pi, Range(3.0, 4.0))
    of_pi = _Reading(math.sqrt(math.pi), "sqrt(pi)", leaf=reader.reals.sqrt(pi))
    of_two = _Reading(math.sqrt(2), "sqrt(2)", leaf=reader.reals.sqrt(graph.real(2.0)))
    one = _Reading(1.0, "1", leaf=graph.one)
    return [of_two, *(_combine(op, top, of_pi) for op in (Op.DIV, Op.MUL) for top in (one, of_two))]


def _simple_fraction(number: float, precision: int, tolerance: float) -> Fraction | None:
    """So simple that it would seldom lie this close by chance."""
    reciprocal = Fraction(1, round(1 / number)) if 2.0 ** (3 - precision) < number < 1 else None
    if reciprocal and abs(reciprocal - Fraction(number)) <= tolerance:
        return reciprocal
    budget = 2 ** max(4, min(precision, 32) - 8)
    fraction = Fraction(number).limit_denominator(max(1, int(min(budget, math.sqrt(budget / number)))))
    is_simple = 0 < fraction.numerator * fraction.denominator <= budget
    return fraction if is_simple and abs(fraction - Fraction(number)) <= tolerance else None


def _constants(roots: Sequence[Expr]) -> dict[float, bool]:
    """The sizes of the constants in arithmetic, and whether each ever multiplies or divides."""
    found: dict[float, bool] = {}
    for expr in walk(roots):
        for arg in expr.args:
            is_moderate = arg.op is Node.CONSTANT and arg.width == REAL and 1e-150 < abs(arg.data) < 1e150
            if is_moderate and expr.op in _SCALING + _SHIFTING:
                found[abs(arg.data)] = found.get(abs(arg.data), False) or expr.op in _SCALING
    return found


def _inexact_arguments(expr: Expr) -> tuple[Expr, ...]:
    """Integers land right on a step, so beneath one a constant's last bit counts: `(int)(i * (1.f / 41))`."""
    is_step = expr.width != REAL or expr.op in WHOLE
    return () if is_step and not expr.traits & CONTINUOUS else expr.args


class Matching:
    """Reads the constants of `plain` on their own, and those of `folded` in terms of them as well.

    A constant that is compared with, selected or passed to a function is never touched. One that is added is touched
    only where there is no comparison at all, since it could be a threshold in disguise.
    """

    def __init__(self, reader: Reader, plain: Sequence[Expr], folded: Sequence[Expr]) -> None:
        self._reader = reader
        self._graph = reader.graph
        self._ln2 = _Reading(math.log(2), "ln(2)", leaf=reader.reals.ln2)
        self._roots = _roots(reader)
        self._readings: dict[float, _Reading] = {}
        self._memos: dict[bool, dict[Expr, Expr]] = {False: {}, True: {}}
        self._used: dict[float, None] = {}
        theirs, ours = _constants(plain), _constants(folded)
        for size, scales in theirs.items():
            if scales and (reading := self._as_known(size) or self._as_logarithm(size)):
                self._readings[size] = reading
        partners = [self._readings.get(size) or self._exactly(size) for size in list(theirs)[:_MOST_PARTNERS]]
        for count, size in enumerate(size for size in ours if size not in theirs):
            reading = self._as_single(size, theirs)
            if not reading and ours[size]:
                reading = self._as_known(size) or self._as_complement(size, ours, partners)
            if not reading and count < _MOST_DERIVED:
                reading = self._from_partners(size, partners, ours[size])
            if reading := reading or (self._as_logarithm(size) if ours[size] else None):
                self._readings[size] = reading

    @property
    def assumptions(self) -> list[str]:
        return [f"the constant {number_text(size)} stands for {self._readings[size].text}" for size in self._used]

    def rewrite(self, *sides: Expr) -> tuple[Expr, ...]:
        if not self._readings:
            return sides
        shifts = not any(side.traits & JUMPS for side in sides)
        memo = self._memos[shifts]

        def compute(expr: Expr) -> Expr:
            if not _inexact_arguments(expr):
                return expr
            reads = expr.op in _SCALING or (shifts and expr.op in _SHIFTING)
            args = tuple(self._read(arg) if reads and arg.op is Node.CONSTANT else memo[arg] for arg in expr.args)
            return self._graph.remake(expr, args)

        return tuple(fold(side, memo, _inexact_arguments, compute) for side in sides)

    def _read(self, constant: Expr) -> Expr:
        reading = self._readings.get(abs(constant.data)) if constant.width == REAL else None
        if reading is None:
            return constant
        self._used[abs(constant.data)] = None
        size = self._expression(reading)
        return size if constant.data > 0 else self._reader.reals.negate(size)

    def _expression(self, reading: _Reading) -> Expr:
        if reading.op is None:
            assert reading.leaf is not None
            return reading.leaf
        return self._reader.reals.apply(reading.op, *map(self._expression, reading.parts))

    def _exactly(self, number: float) -> _Reading:
        return _Reading(number, number_text(number), leaf=self._graph.real(float(number)))

    def _precision(self, size: float) -> int:
        known = self._reader.constant_precision
        return min(known.get(self._graph.real(number), 52) for number in (size, -size))

    def _half_unit(self, size: float) -> float:
        """The most that one rounding can have moved a number; 0 for one with too few bits to have been rounded."""
        precision = self._precision(size)
        numerator = size.as_integer_ratio()[0]
        odd_part = numerator // (numerator & -numerator)
        if odd_part.bit_length() <= min(precision, _SINGLE_PRECISION) // 2 or (
            size.is_integer() and size < 2**precision
        ):
            return 0.0
        return math.ldexp(1.0, math.frexp(size)[1] - precision - 2)

    def _slack(self, size: float) -> float:
        """For a constant that was computed from rounded ones, in a few steps."""
        return self._half_unit(size) * (4 if self._precision(size) >= _SINGLE_PRECISION else 1)

    def _ratio(self, fraction: Fraction) -> _Reading:
        top, bottom = self._exactly(fraction.numerator), self._exactly(fraction.denominator)
        return top if fraction.denominator == 1 else _combine(Op.DIV, top, bottom)

    def _as_single(self, size: float, theirs: Iterable[float]) -> _Reading | None:
        """A literal with no `f` is a double, of which the other side may have the nearest single."""
        single = float(np.float32(size)) if 1e-30 < size < 1e30 else 0.0
        if single not in theirs or not self._half_unit(single):
            return None
        return self._readings.get(single) or self._exactly(single)

    def _as_known(self, size: float) -> _Reading | None:
        return self._as_fraction(size) or self._as_root(size)

    def _as_root(self, size: float) -> _Reading | None:
        """The constants of the normal distribution: a power of two, times roots of 2 and of pi."""
        for root in self._roots if self._precision(size) >= _SINGLE_PRECISION else ():
            scale = 2.0 ** round(math.log2(size / root.value))
            if 1 / 8 <= scale <= 8 and abs(scale * root.value - size) <= 2 * self._half_unit(size):
                return root if scale == 1 else _combine(Op.MUL, self._exactly(scale), root)
        return None

    def _as_complement(self, size: float, own: Iterable[float], partners: list[_Reading]) -> _Reading | None:
        """`1 - 0.999f` is 0.001 only within the rounding of 0.999."""
        if size >= 0.5 or 1 - size not in own:
            return None
        return next((each for each in partners if abs(each.value - size) <= self._half_unit(1 - size)), None)

    def _as_fraction(self, size: float) -> _Reading | None:
        tolerance = self._half_unit(size)
        fraction = _simple_fraction(size, self._precision(size), tolerance) if tolerance else None
        return self._ratio(fraction) if fraction else None

    def _as_logarithm(self, size: float) -> _Reading | None:
        if slack := self._slack(size):
            for op, scale in ((Op.DIV, self._ln2.value), (Op.MUL, 1 / self._ln2.value)):
                if fraction := _simple_fraction(size * scale, self._precision(size) - 4, slack * scale):
                    return _combine(op, self._ratio(fraction), self._ln2)
        return None

    def _from_partners(self, size: float, partners: list[_Reading], scales: bool) -> _Reading | None:
        for partner in partners:  # the same number, written with more digits
            if abs(partner.value - size) <= self._half_unit(size):
                return partner
        slack = self._slack(size)
        derived = self._derived(partners, scales) if slack else ()
        return next((reading for reading in derived if abs(reading.value - size) <= slack), None)

    def _derived(self, partners: list[_Reading], scales: bool) -> Iterator[_Reading]:
        one = self._exactly(1)
        reciprocals = [_combine(Op.DIV, one, partner) for partner in partners]
        ops = _SCALING if scales else _SHIFTING + _SCALING
        others = [partner for partner in partners if partner.value != 1 or not scales]
        pairs = [_combine(op, a, b) for op in ops for a, b in itertools.product(others, repeat=2)]
        yield from reciprocals
        yield from pairs
        for reading in (one, *partners, *reciprocals, *pairs) if scales else ():
            yield _combine(Op.DIV, reading, self._ln2)
            yield _combine(Op.MUL, reading, self._ln2)
        for reading, op in itertools.product(pairs if scales else (), _SCALING):
            yield _combine(op, reading, self._exactly(2))


class Nearness:
    """Reads a factor that the kernel computed with elementary functions as the nearest in the reference's cell."""

    def __init__(self, graph: ExprGraph, errors: Mapping[float, float]) -> None:
        self._graph = graph
        self._errors = errors
        self._gaps: dict[float, float] = {}

    @property
    def assumptions(self) -> list[str]:
        text = "{} constants that the kernel computes from fixed values stand for the reference's, within {:.1e}"
        return [text.format(len(self._gaps), max(self._gaps.values()))] if self._gaps else []

    def rewrite(self, ours: Expr, theirs: Expr) -> tuple[Expr, ...]:
        mine, others = ([size for size, scales in _constants([side]).items() if scales] for side in (ours, theirs))
        changes: dict[float, float] = {}
        for sizes, partners in ((mine, [1.0, *others]), (others, [1.0])):
            for size in (size for size in sizes if size in self._errors and not (size in mine and size in others)):
                nearest = min(partners, key=lambda other: abs(other - size))  # noqa: B023
                if abs(nearest - size) <= self._errors[size] and size not in changes.values():
                    changes[size], self._gaps[size] = nearest, abs(nearest - size)
        memo: dict[Expr, Expr] = {}

        def operand(expr: Expr, arg: Expr) -> Expr:
            is_changed = expr.op in _SCALING and arg.is_constant and arg.width == REAL and abs(arg.data) in changes
            return self._graph.real(math.copysign(changes[abs(arg.data)], arg.data)) if is_changed else memo[arg]

        def compute(expr: Expr) -> Expr:
            return self._graph.remake(expr, tuple(operand(expr, arg) for arg in expr.args))

        return tuple(fold(side, memo, arguments, compute) if changes else side for side in (ours, theirs))
