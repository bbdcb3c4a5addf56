"""Puts a query to z3. It runs in a process of its own, since z3 can overrun its time limit many times."""

import math
import operator
import time
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import z3

from kernvet.prove.ir.expressions import REAL, TRUTH, Node
from kernvet.prove.smt.query import Answer, Query, QueryNode
from kernvet.prove.smt.z3_quotients import Quotients
from kernvet.spec import dtypes
from kernvet.values.ops import Op, Rounding
from kernvet.values.rounding import round_to

_ROUNDS_TOWARDS_FLOATS = 6
_ORDINARY_SIZE = 10_000
_MOST_PAIRS_ORDERED = 8
_INCREASING = (Op.EXP, Op.LOG, Op.ERF)


def _real(number: float | Fraction) -> Any:
    return z3.Q(*number.as_integer_ratio())


def _floor(a: Any) -> Any:
    return z3.ToReal(z3.ToInt(a))


def _odd(on_size: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda a: z3.If(a < 0, -on_size(-a), on_size(a))


def _round_even(a: Any) -> Any:
    up = z3.ToInt(a + _real(0.5))
    return z3.ToReal(z3.If(z3.And(z3.ToReal(up) == a + _real(0.5), up % 2 == 1), up - 1, up))


def _popcount(a: Any) -> Any:
    return sum(z3.LShR(a, bit) & 1 for bit in range(a.size()))


def _leading_zeros(a: Any) -> Any:
    count = z3.BitVecVal(a.size(), a.size())
    for bit in range(a.size()):
        count = z3.If(z3.Extract(bit, bit, a) == 1, z3.BitVecVal(a.size() - 1 - bit, a.size()), count)
    return count


def _multiply_high(extend: Callable[[int, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: z3.Extract(2 * a.size() - 1, a.size(), extend(a.size(), a) * extend(a.size(), b))


_Rules = dict[int, Callable[..., Any]]
_ANY: _Rules = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.NEG: operator.neg,
    Op.EQ: operator.eq,
    Node.SELECT: z3.If,
}
# z3 reads these operators as signed on words.
_ORDERED: _Rules = _ANY | {
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.MIN: lambda a, b: z3.If(a < b, a, b),
    Op.MAX: lambda a, b: z3.If(a < b, b, a),
    Op.ABS: lambda a: z3.If(a < 0, -a, a),
}
_ON_REALS: _Rules = _ORDERED | {
    Op.DIV: operator.truediv,
    Op.FLOOR: _floor,
    Op.CEIL: lambda a: -_floor(-a),
    Op.TRUNC: _odd(_floor),
    Op.ROUND_AWAY: _odd(lambda a: _floor(a + _real(0.5))),
    Op.ROUND_EVEN: _round_even,
}
_ON_TRUTHS: _Rules = {Op.AND: z3.And, Op.OR: z3.Or, Op.NOT: z3.Not, Op.EQ: operator.eq, Node.SELECT: z3.If}
_ON_BITS: _Rules = _ANY | {
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHIFT_LEFT: operator.lshift,
    Op.POPCOUNT: _popcount,
    Op.LEADING_ZEROS: _leading_zeros,
    Node.JOIN: lambda low, high: z3.Concat(high, low),
    Node.LOW_HALF: lambda a: z3.Extract(a.size() // 2 - 1, 0, a),
    Node.HIGH_HALF: lambda a: z3.Extract(a.size() - 1, a.size() // 2, a),
    Node.SIGN_EXTEND: lambda a: z3.SignExt(a.size(), a),
}
_ON_SIGNED: _Rules = _ORDERED | {
    Op.DIV: lambda a, b: z3.If(b == 0, z3.BitVecVal(-1, a.size()), a / b),
    Op.REM: z3.SRem,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.MUL_HIGH: _multiply_high(z3.SignExt),
    Op.SIGN: lambda a: z3.If(a > 0, z3.BitVecVal(1, a.size()), a >> a.size() - 1),
}
_ON_UNSIGNED: _Rules = _ON_BITS | {
    Op.LT: z3.ULT,
    Op.MIN: lambda a, b: z3.If(z3.ULT(a, b), a, b),
    Op.MAX: lambda a, b: z3.If(z3.ULT(a, b), b, a),
    Op.ABS: lambda a: a,
    Op.DIV: z3.UDiv,
    Op.REM: z3.URem,
    Op.SHIFT_RIGHT: z3.LShR,
    Op.MUL_HIGH: _multiply_high(z3.ZeroExt),
    Op.SIGN: lambda a: z3.If(a == 0, a, z3.BitVecVal(1, a.size())),
}


def _sort(width: int) -> Any:
    return z3.RealSort() if width == REAL else z3.BoolSort() if width == TRUTH else z3.BitVecSort(width)


def _divides_words(step: QueryNode) -> bool:
    return step.op in (Op.DIV, Op.REM) and step.width != REAL


class _Encoding:
    """What z3 has no theory of is an uninterpreted function, with a few true facts about it."""

    def __init__(self, steps: tuple[QueryNode, ...], hides_division: bool = False) -> None:
        self.terms: list[Any] = []
        self.truths: list[Any] = []
        self._quotients = Quotients(self.truths) if hides_division else None
        self._steps = steps
        self._applications: dict[int, list[tuple[Any, Any]]] = {}
        for step in steps:
            term = self._term(step, [self.terms[arg] for arg in step.args])
            self.terms.append(term)
            low, high, nonzero = step.range
            self.truths += [term >= _real(low)] if math.isfinite(low) else []
            self.truths += [term <= _real(high)] if math.isfinite(high) else []
            self.truths += [term != 0] if nonzero else []

    def _term(self, step: QueryNode, args: list[Any]) -> Any:
        if step.op == Node.INPUT:
            return z3.Const(f"v{len(self.terms)}", _sort(step.width))
        if step.op == Node.CONSTANT:
            if step.width == REAL:
                return _real(step.data)
            return z3.BoolVal(bool(step.data)) if step.width == TRUTH else z3.BitVecVal(step.data, step.width)
        if self._quotients and _divides_words(step):
            return self._quotients.divide(args[0], args[1], step.data is True)[step.op == Op.REM]
        if self._quotients and step.op == Op.MUL and step.width != REAL:
            return self._quotients.multiply(*args)
        reads = self._steps[step.args[-1]].width
        on_words = _ON_SIGNED if step.data is True else _ON_UNSIGNED
        if rule := (_ON_REALS if reads == REAL else _ON_TRUTHS if reads == TRUTH else on_words).get(step.op):
            return rule(*args)
        if step.op == Node.TO_WORD:
            low = -(1 << step.width - 1) if step.data else 0
            high, whole = low + (1 << step.width) - 1, z3.If(args[0] < 0, -z3.ToInt(-args[0]), z3.ToInt(args[0]))
            return z3.Int2BV(z3.If(whole < low, low, z3.If(whole > high, high, whole)), step.width)
        name = f"f{step.op} {step.data} {reads} {step.width}"
        result = z3.Function(name, *(arg.sort() for arg in args), _sort(step.width))(*args)
        return self._refine(step, args[0], result)

    def _refine(self, step: QueryNode, operand: Any, result: Any) -> Any:
        if step.op == Node.TO_REAL:
            signed, kept = step.data
            exact, limit = z3.ToReal(z3.BV2Int(operand, signed)), 1 << kept
            if not kept:
                return exact
            self.truths += [z3.Implies(exact > limit, result >= limit), z3.Implies(exact < -limit, result <= -limit)]
            return z3.If(z3.And(-limit <= exact, exact <= limit), exact, result)
        if step.op == Node.SIGN_BIT:
            return z3.If(operand == 0, result, operand < 0)
        if step.op == Op.SQRT:
            self.truths.append(z3.Implies(operand >= 0, z3.And(result >= 0, result * result == operand)))
        if step.op in _INCREASING:
            anchor = {Op.EXP: (0, 1), Op.LOG: (1, 0), Op.ERF: (0, 0)}[Op(step.op)]
            earlier = self._applications.setdefault(step.op, [(_real(anchor[0]), _real(anchor[1]))])
            for other, value in earlier[:_MOST_PAIRS_ORDERED]:
                ordered = z3.And((operand < other) == (result < value), (operand == other) == (result == value))
                self.truths.append(
                    z3.Implies(z3.And(operand > 0, other > 0), ordered) if step.op == Op.LOG else ordered
                )
            earlier.append((operand, result))
        return result


class _Search:
    def __init__(self, query: Query, seconds: float, hides_division: bool = False) -> None:
        self._end = time.monotonic() + seconds
        encoding = _Encoding(query.steps, hides_division)
        self._terms = encoding.terms
        self._truths = encoding.truths + [encoding.terms[truth] for truth in query.truths]
        self._apart = [encoding.terms[side] for side in query.apart]
        self._inputs = {at: step for at, step in enumerate(query.steps) if step.op == Node.INPUT and step.data}
        self._models: list[dict[int, int | float]] = []

    def is_impossible(self) -> bool:
        return bool(self._check([], 1.0)[0] == z3.unsat)

    def answer(self) -> Answer:
        status, model = self._check([], 1.0)
        if status != z3.sat:
            return Answer(impossible=status == z3.unsat)
        wishes = self._wishes()
        self._towards_floats(wishes, *self._check(wishes, 0.25))
        if self._towards_floats([], status, model) == z3.unsat:
            return Answer(impossible=True)
        return Answer(models=tuple(self._models))

    def _wishes(self) -> list[Any]:
        """Ordinary inputs, and a difference that rounding cannot hide."""
        reals = [self._terms[at] for at, step in self._inputs.items() if step.width == REAL]
        wishes = [z3.And(term >= -_ORDINARY_SIZE, term <= _ORDINARY_SIZE) for term in reals]
        if self._apart:
            size, (a, b) = _ORDERED[Op.ABS], self._apart
            wishes.append(8 * size(a - b) > size(a) + size(b) + _real(0.125))
        return wishes

    def _towards_floats(self, wishes: list[Any], status: Any, model: Any) -> Any:
        """An input is a float, so it never lies between two neighbouring ones: each model may teach that much."""
        found = []
        for _ in range(_ROUNDS_TOWARDS_FLOATS):
            if status != z3.sat:
                break
            known = len(self._truths)
            found.append({at: self._value(model, at, step) for at, step in self._inputs.items()})
            if len(self._truths) == known:
                break
            status, model = self._check(wishes, 0.2)
        self._models += [each for each in found[-1:] + found[:1] if each not in self._models]
        return status

    def _value(self, model: Any, at: int, step: QueryNode) -> int | float:
        term, dtype = self._terms[at], dtypes.BY_NAME[step.data]
        value = model.eval(term, model_completion=True)
        if step.width == TRUTH:
            return int(z3.is_true(value))
        if step.width != REAL:
            return int(value.as_signed_long() if dtypes.is_signed(dtype) else value.as_long())
        exact = (value.approx(40) if z3.is_algebraic_value(value) else value).as_fraction()
        wide, rest = np.array(float(exact)), np.array(float((exact > float(exact)) - (exact < float(exact))))
        below, above = (float(round_to(wide, dtype, way, rest)) for way in (Rounding.DOWN, Rounding.UP))
        if below != above and math.isfinite(below + above):
            self._truths.append(z3.Or(term <= _real(below), term >= _real(above)))
        return float(round_to(wide, dtype))

    def _check(self, wishes: list[Any], share: float) -> tuple[Any, Any]:
        solver = z3.Solver()
        solver.set(timeout=max(1, int(1000 * share * (self._end - time.monotonic()))))
        solver.add(*self._truths, *wishes)
        status = solver.check()
        return status, solver.model() if status == z3.sat else None


def solve(query: Query, seconds: float) -> Answer:
    try:
        divides = any(map(_divides_words, query.steps))
        if divides and _Search(query, seconds / 2, hides_division=True).is_impossible():
            return Answer(impossible=True)
        return _Search(query, seconds).answer()
    except z3.Z3Exception:  # such as running out of memory
        return Answer()
