"""Maps expressions into a ring. Whatever the ring cannot express is an atom, keyed by its operands' forms."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Generic

from kernvet.prove.algebra.field import ONE, ZERO, Field, Residue
from kernvet.prove.algebra.pieces import Pieces, Splitter
from kernvet.prove.algebra.rings import Element, Ring
from kernvet.prove.analysis.tables import Table
from kernvet.prove.ir.expressions import (
    ALGEBRAIC,
    COMMUTATIVE,
    EXPANDS,
    FREE,
    JUMPS,
    PARTIAL,
    REAL,
    TRUTH,
    Expr,
    Node,
    fold,
    signed_value,
)
from kernvet.prove.ir.graph import ExprGraph
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

_ODD = frozenset({Op.ERF, Op.ASIN, Op.ATAN, Op.ASINH, Op.ATANH, Op.CBRT, Op.TRUNC})
_LINEAR = frozenset({Op.ADD, Op.SUB, Op.NEG, Op.MUL, Node.SELECT, Node.ROUND})
_DEEPEST_UNDER_A_TEST = 3
_NOT_PLAIN = ALGEBRAIC | JUMPS | EXPANDS
_NODES_BETWEEN_DEADLINE_CHECKS = 512


class _Sets:
    """Trees of one associative and commutative operation, as sets of leaves: a bit mask and where it starts."""

    def __init__(self, field: Field, name: object, cancels: bool) -> None:
        self._field = field
        self._name = name
        self._cancels = cancels  # whether a repeated leaf cancels, as under xor, or is absorbed
        self._leaves: list[Residue] = []
        self._sets: dict[int, tuple[int, int]] = {}

    def combine(self, a: Residue, b: Residue) -> Residue:
        (start, mask), (later, other) = sorted((self._set(a), self._set(b)))
        mask = mask ^ other << later - start if self._cancels else mask | other << later - start
        if not mask:
            return ZERO
        empty = (mask & -mask).bit_length() - 1
        start, mask = start + empty, mask >> empty
        if mask == 1:
            return self._leaves[start]
        # As bytes, since the hashes of long runs of ones collide.
        atom = self._field.atom(self._name, start, mask.to_bytes(mask.bit_length() // 8 + 1, "little"))
        self._sets[atom[0]] = start, mask
        return atom

    def _set(self, residue: Residue) -> tuple[int, int]:
        if residue[0] not in self._sets:
            self._sets[residue[0]] = len(self._leaves), 1
            self._leaves.append(residue)
        return self._sets[residue[0]]


class NormalForm(Generic[Element]):
    """Truth values are 0 and 1. Words are integers, read modulo their width by every atom."""

    def __init__(
        self,
        ring: Ring[Element],
        graph: ExprGraph,
        deadline: Deadline,
        keeps_roundings: bool = False,
        simpler: "NormalForm[Residue] | None" = None,
    ) -> None:
        """`simpler` is a form over the same field, whose work on plain arithmetic is reused."""
        self._simpler = simpler
        self.keeps_roundings = keeps_roundings
        self._ring = ring
        self._field = ring.field
        self._deadline = deadline
        self._graph = graph
        self._splitter = Splitter(ring)
        self._memo: dict[Expr, Element | Pieces[Element]] = {}
        self._has_pieces = False
        # What depends on the cases of several variables.
        self._mixed: set[Expr] = set()
        self._sets: dict[object, _Sets] = {}
        self._one = ring.lift(ONE)
        # Unbound, since a form that held its own methods would be freed only by the collector.
        kind = type(self)
        self._rules: dict[int, Callable[..., Element]] = {
            Op.ADD: lambda form, expr, a, b: ring.add(a, b),
            Op.SUB: lambda form, expr, a, b: ring.subtract(a, b),
            Op.MUL: lambda form, expr, a, b: ring.multiply(a, b),
            Op.NEG: lambda form, expr, a: ring.negate(a),
            Op.DIV: lambda form, expr, a, b: ring.divide(a, b) if expr.width == REAL else form._atom(expr, a, b),
            **dict.fromkeys((Op.EXP, Op.LOG, Op.SQRT), lambda form, expr, a: ring.function(expr.op, a)),
            **dict.fromkeys((Op.MIN, Op.MAX, Op.ABS), kind._extreme),
            **dict.fromkeys((Op.AND, Op.OR, Op.XOR, Op.NOT), kind._logic),
            **dict.fromkeys((Op.LT, Op.LE, Op.EQ), kind._comparison),
            **dict.fromkeys(_ODD, kind._odd),
            **dict.fromkeys((Op.SIN, Op.COS, Op.TAN), kind._circular),
            Op.SHIFT_LEFT: kind._shift_left,
            Node.CONSTANT: kind._constant,
            Node.SELECT: kind._select,
            Node.WINNER: lambda form, expr, index, *members: form._contest(expr, *members),
            Node.FIELD: lambda form, expr, word: word,
            Node.CONTEST: kind._contest,
            Node.CANDIDATE: lambda form, expr, a: ring.lift(ring.field.atom(expr.op, expr.data, ring.collapse(a)[0])),
            **dict.fromkeys((Node.SIGN_EXTEND, Node.LOW_HALF), kind._resized),
            Op.REM: kind._remainder,
            Node.ROUND: kind._atom if keeps_roundings else lambda form, expr, a: a,
        }

    def equal(self, a: Expr, b: Expr) -> bool:
        """If so, they have the same value wherever both are defined. If not, nothing is known."""
        return self._ring.is_zero(self._ring.subtract(self._form(a), self._form(b)))

    def key(self, expr: Expr) -> int:
        """Expressions of one width that have the same key are `equal`."""
        return self._ring.collapse(self._form(expr))[0]

    def _form(self, expr: Expr) -> Element:
        return self._splitter.whole(self._memo.get(expr) or fold(expr, self._memo, self._needs, self._compute))

    def _is_whole(self, expr: Expr) -> bool:
        """Whether its rule is given the forms of its operands, and not one piece of them."""
        return not any(isinstance(self._memo.get(arg), Pieces) for arg in expr.args)

    def _test_table(self, expr: Expr) -> Table | None:
        table = self._graph.tables.of(expr) if expr.width == TRUTH else None
        return table if table and table.variable else None

    def _needs(self, expr: Expr) -> tuple[Expr, ...]:
        if self._simpler and not expr.traits & _NOT_PLAIN:
            return ()
        return expr.args if expr.traits & FREE or not self._test_table(expr) else ()

    def _compute(self, expr: Expr) -> Element | Pieces[Element]:
        memo = self._memo
        if len(memo) % _NODES_BETWEEN_DEADLINE_CHECKS == 0:
            self._deadline.check("computing normal forms")
        if self._simpler and not expr.traits & _NOT_PLAIN:
            return self._ring.lift(self._simpler._form(expr))
        if not expr.traits & FREE and (table := self._test_table(expr)) and table.variable:
            self._has_pieces = True
            return self._splitter.truth(table.variable, self._graph.tables.columns[table.column])
        rule, operands = self._rules.get(expr.op, NormalForm._atom), [memo[arg] for arg in expr.args]
        if not self._has_pieces:
            return rule(self, expr, *operands)
        variables = {operand.variable for operand in operands if isinstance(operand, Pieces)}
        if len(variables) > 1 or not self._mixed.isdisjoint(expr.args):
            self._mixed.add(expr)
            # The form must not depend on which variable happened to come last.
            if expr.op not in _LINEAR or (len(variables) > 1 and expr.op is not Node.SELECT):
                return rule(self, expr, *map(self._splitter.whole, operands))
            if expr.op is Node.SELECT:
                test = operands[0].variable if isinstance(operands[0], Pieces) else None
                operands = [self._by_cases(arg, test, _DEEPEST_UNDER_A_TEST) for arg in expr.args]
        return self._applied(expr, operands)

    def _applied(self, expr: Expr, operands: list[Element | Pieces[Element]]) -> Element | Pieces[Element]:
        rule = self._rules.get(expr.op, NormalForm._atom)
        if Pieces in map(type, operands):
            return self._splitter.apply(expr, operands, partial(rule, self))
        return rule(self, expr, *operands)

    def _by_cases(self, expr: Expr, variable: Expr | None, depth: int) -> Element | Pieces[Element]:
        """Split on this variable alone, as `total + x[label]` must be under a test of the label."""
        value = self._memo[expr]
        if isinstance(value, Pieces) and value.variable is variable:
            return value
        if variable and depth and expr in self._mixed and expr.op in _LINEAR and expr.op is not Node.SELECT:
            operands = [self._by_cases(arg, variable, depth - 1) for arg in expr.args]
            if Pieces in map(type, operands):
                return self._applied(expr, operands)
        return self._splitter.whole(value)

    def _atom(self, expr: Expr, *operands: Element) -> Element:
        keys = [self._ring.collapse(operand)[0] for operand in operands]
        if expr.op in COMMUTATIVE:
            keys.sort()
        reads = expr.args[0].width if expr.args else None
        return self._ring.lift(self._field.atom(expr.op, expr.width, reads, expr.data, *keys))

    def _constant(self, expr: Expr) -> Element:
        number = signed_value(expr.data, expr.width) if expr.width > TRUTH else expr.data
        return self._ring.lift(self._field.number(number))

    def _select(self, expr: Expr, condition: Element, if_true: Element, if_false: Element) -> Element:
        if condition in (ZERO, ONE):
            return if_true if condition == ONE else if_false
        if (expr.args[1].traits | expr.args[2].traits) & PARTIAL:
            # As a product, `c ? x / (c ? y : 0) : 0` would cancel to x / y.
            return self._atom(expr, condition, if_true, if_false)
        ring = self._ring
        return ring.add(ring.multiply(condition, if_true), ring.multiply(self._not(condition), if_false))

    def _not(self, truth: Element) -> Element:
        return self._ring.subtract(self._one, truth)

    def _logic(self, expr: Expr, *operands: Element) -> Element:
        ring = self._ring
        if expr.op is Op.NOT:
            return self._not(operands[0]) if expr.width == TRUTH else ring.negate(ring.add(self._one, operands[0]))
        if expr.width != TRUTH:
            return self._combine((expr.op, expr.width), *operands, cancels=expr.op is Op.XOR)
        if expr.op is Op.AND:
            return ring.multiply(*operands)
        return self._not(ring.multiply(*map(self._not, operands)))

    def _comparison(self, expr: Expr, a: Element, b: Element) -> Element:
        ring, field, width = self._ring, self._field, expr.args[0].width
        if width != REAL and expr.op is not Op.EQ:  # a difference of words may wrap
            return self._atom(expr, a, b)
        excess = field.signed(ring.collapse(ring.subtract(b, a)))
        if excess == 0:
            return ring.lift(ZERO if expr.op is Op.LT else ONE)
        if expr.op is Op.EQ:
            return ring.lift(field.atom("zero", width, abs(excess)))
        if expr.op is Op.LT:
            return ring.lift(field.atom("positive", excess))
        return self._not(ring.lift(field.atom("positive", -excess)))

    def _extreme(self, expr: Expr, *operands: Element) -> Element:
        ring = self._ring
        if expr.width != REAL:
            if expr.op is Op.ABS:
                return self._atom(expr, *operands)
            return self._combine((expr.op, expr.width, expr.data), *operands)
        if expr.op is Op.ABS:
            return self._combine(Op.MAX, operands[0], ring.negate(operands[0]))
        if expr.op is Op.MIN:
            return ring.negate(self._combine(Op.MAX, *map(ring.negate, operands)))
        return self._combine(Op.MAX, *operands)

    def _combine(self, name: object, *operands: Element, cancels: bool = False) -> Element:
        if name not in self._sets:
            self._sets[name] = _Sets(self._field, ("set", name), cancels)
        return self._ring.lift(self._sets[name].combine(*map(self._ring.collapse, operands)))

    def _contest(self, expr: Expr, *members: Element) -> Element:
        return reduce(partial(self._combine, (Node.CONTEST, expr.data)), members)

    def _resized(self, expr: Expr, a: Element) -> Element:
        """The form of a winner is its very index, and not just that modulo its width."""
        source = expr.args[0]
        while expr.op is Node.LOW_HALF and source.op is Node.LOW_HALF:
            source = source.args[0]
        while source.op is Node.SIGN_EXTEND:
            source = source.args[0]
        return a if source.op is Node.WINNER else self._atom(expr, a)

    def _remainder(self, expr: Expr, a: Element, b: Element) -> Element:
        quotient = self._atom(self._graph.make(Op.DIV, expr.width, expr.args, expr.data), a, b)
        return self._ring.subtract(a, self._ring.multiply(b, quotient))

    def _odd(self, expr: Expr, a: Element) -> Element:
        return self._ring.lift(self._odd_atom(expr.op, a))

    def _odd_atom(self, name: object, a: Element) -> Residue:
        value = self._field.signed(self._ring.collapse(a))
        atom = self._field.atom("odd", name, abs(value)) if value else ZERO
        return self._field.negate(atom) if value < 0 else atom

    def _circular(self, expr: Expr, a: Element) -> Element:
        """In terms of the tangent of half the angle, which covers all of the circle but one point."""
        field, half = self._field, self._odd_atom("half tangent", a)
        square = field.multiply(half, half)
        top = field.add(ONE, field.negate(square)) if expr.op is Op.COS else field.add(half, half)
        bottom = field.add(ONE, field.negate(square) if expr.op is Op.TAN else square)
        return self._ring.lift(field.multiply(top, field.invert(bottom)))

    def _shift_left(self, expr: Expr, a: Element, amount: Element) -> Element:
        if expr.args[1].is_constant and expr.args[1].data < expr.width:
            return self._ring.multiply(a, self._ring.lift(self._field.number(1 << expr.args[1].data)))
        return self._atom(expr, a, amount)
