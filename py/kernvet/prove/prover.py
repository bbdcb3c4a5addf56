"""Decides one pair of expressions: by normal forms, cheapest first, and then by z3."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from kernvet.prove.algebra.comparing import RATIONAL, Algebra, Constants
from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.analysis.definedness import Definedness
from kernvet.prove.analysis.facts import Facts
from kernvet.prove.analysis.roundings import Formats, Roundings, too_coarse
from kernvet.prove.diagrams import ranking, steering
from kernvet.prove.diagrams.ranking import Decided, Pick, Ranking
from kernvet.prove.diagrams.steering import Steering
from kernvet.prove.ir.expressions import (
    FREE,
    JUMPS,
    PARTIAL,
    QUANTIZES,
    REAL,
    ROUNDS,
    TRUTH,
    Expr,
    Node,
    arguments,
    flatten,
    fold,
    walk,
)
from kernvet.prove.ir.printing import format_name
from kernvet.prove.ir.reading import Reader
from kernvet.prove.ir.substitution import Substitution
from kernvet.prove.simplify.floats import Special, Split
from kernvet.prove.smt.cases import Cases
from kernvet.prove.smt.solver import Assignment, Solver
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import TESTS, Op

IDENTICAL = "identical expressions"
BY_CASES = "one case for each way in which small integers steer a cell"
SOLVER = "z3"
WHERE_DEFINED = "inputs on which the reference divides by zero, or takes a root or logarithm out of range, are left out"
ANY_TIE_ORDER = "where the reference leaves the order of equal values open, the kernel may have any"

_RESIDUAL_LOST = "The residual of that rounding is used, and comes out as 0 on one side."
_MOST_BRANCHES_TRIED = 6
_NODES_WORTH_A_SEARCH = 500


class Refuter(Protocol):
    """Real runs. Each returns whether the case has now failed."""

    @property
    def failed(self) -> bool: ...

    def replay(self, assignment: Assignment) -> bool: ...

    def search(self) -> bool: ...

    def confirm_lost_rounding(self, why: str) -> bool: ...


def _quantizations(side: Expr) -> set[tuple[int, int, int]]:
    parts = walk([side], lambda expr: expr.args if expr.traits & QUANTIZES else ())
    return {expr.data for expr in parts if expr.op is Node.QUANTIZE}


def _guards(roots: Sequence[Expr]) -> list[Expr]:
    parts = walk(roots, lambda expr: expr.args if expr.traits & JUMPS and expr.traits & PARTIAL else ())
    return [expr for expr in parts if expr.op in (Op.IS_NAN, Op.IS_FINITE)]


class Prover:
    """Each `why_` method returns None for a proof, and otherwise what stopped it."""

    def __init__(self, reader: Reader, facts: Facts, refuter: Refuter, seed: int, deadline: Deadline) -> None:
        self.methods: dict[str, None] = {}
        self.solver = Solver(reader, facts, deadline)
        self._assumptions: dict[str, None] = {}
        self._reader = reader
        self._graph = reader.graph
        self._refuter = refuter
        self.algebra = Algebra(reader, self.methods, seed, deadline)
        self._form = self.algebra.form
        self._definedness: dict[NormalForm[Any], Definedness] = {}
        self._roundings = Roundings(self._form(), self._form(keeps_roundings=True))
        self._for_diagrams = deadline.allot(budget.DIAGRAMS)
        self._steering = Steering(reader, self._for_diagrams)
        self._cases = Cases(reader, self._steering)
        self._rankings: dict[frozenset[Expr], Ranking] = {}
        self._substitution = Substitution(reader)

    @property
    def assumptions(self) -> list[str]:
        return list(dict.fromkeys([*self.algebra.assumptions, *self._assumptions]))

    def expect(self, pairs: Sequence[tuple[Split, Split]]) -> None:
        for pair in pairs:
            for side, value in zip(self.algebra.sides, pair, strict=True):
                side.extend(leaf for _, leaf in self._reader.floats.cases(value) if isinstance(leaf, Expr))

    def why_unequal(self, ours: Split, theirs: Split, mantissa_bits: int = 0) -> str | None:
        """`mantissa_bits` are those of the coarsest type declared, to which the kernel may round."""
        floats = self._reader.floats
        ours = self._without_guards(ours, theirs)
        if isinstance(theirs, Expr) and not isinstance(ours, Expr):
            ours, theirs = self._with_same_picks(ours, theirs) or (ours, theirs)
        widths = [leaf.width for value in (ours, theirs) for _, leaf in floats.cases(value) if isinstance(leaf, Expr)]
        zero = self._graph.word(0, widths[0]) if widths and widths[0] != REAL else self._graph.zero
        pair = floats.finite(ours, zero), floats.finite(theirs, zero)
        # Repeated maxima mask with infinities, which the steps below would leave to z3.
        if tuple in map(type, (ours, theirs)) and (ranked := self._ranked(ours, theirs, pair)):
            return ranked.reason or self._why_too_coarse(*pair, mantissa_bits)
        for side, value in (("kernel", ours), ("reference", theirs)):
            for special in (Special.UNDEFINED, Special.TIED):
                if reason := self.why_possible(floats.when(value, special)):
                    return f"the {side}'s value may be {special.value}: {reason}"
        for special in (Special.NAN, Special.ABOVE, Special.BELOW):
            conditions = floats.when(ours, special), floats.when(theirs, special)
            if conditions[0] is not conditions[1] and (reason := self._why_unequal(*conditions)):
                return f"one side alone may be {special.value}: {reason}"
        return self._why_unequal(*pair) or self._why_too_coarse(*pair, mantissa_bits)

    def _ranked(self, ours: Split, theirs: Split, pair: tuple[Expr, Expr]) -> Decided | None:
        """None unless both sides pick among the same values, and their orders settle the cell."""
        graph, floats = self._graph, self._reader.floats
        mine, values = (ranking.ranked_values(floats.parts(side)) for side in (ours, theirs))
        if not (mine and values) or any(self._roundings.of(side).has_residual for side in pair):
            return None
        if (row := self._shared_row(mine, values)) is None:
            return None
        tied = floats.when(theirs, Special.TIED)
        differs = graph.either(self._differ(*pair), floats.when(theirs, Special.UNDEFINED))
        for special in Special:
            differs = graph.either(differs, graph.differ(floats.when(ours, special), floats.when(theirs, special)))
        is_wrong = graph.select(tied, floats.when(ours, Special.UNDEFINED), differs)
        found = row.decide(Pick(is_wrong, tied, *map(floats.unless_special, (ours, theirs), pair)))
        if found is None:
            return Decided("a counterexample was found") if self._refuter.failed else None
        self.methods[ranking.METHOD] = None
        if tied is not graph.false:
            self._assumptions[ANY_TIE_ORDER] = None
        return found

    def _shared_row(self, mine: list[Expr], values: list[Expr]) -> Ranking | None:
        """If each of the kernel's values equals one of the reference's, and is defined where that is."""
        matches = self.algebra.partners(mine, values)
        if matches is None or any(self._why_undefined(*match) for match in matches):
            return None
        if (key := frozenset(values)) not in self._rankings:
            self._rankings[key] = Ranking(values, self._graph, self._refuter.replay, self._for_diagrams)
        row = self._rankings[key]
        row.positions.update({match.ours: row.positions[match.theirs] for match in matches if match.ours not in key})
        return row

    def _with_same_picks(self, ours: Split, theirs: Expr) -> tuple[Split, Expr] | None:
        """For arithmetic on the best values of a row, as where a router makes its weights add up to 1."""
        floats, picks = self._reader.floats, ranking.picks_under(theirs)
        # The stand-ins would hide roundings.
        rounds = any(part.traits & ROUNDS for part in (*floats.parts(ours), theirs))
        if rounds or not (values := ranking.ranked_values(picks)):
            return None
        row = self._shared_row(ranking.values_under(floats.parts(ours)), values)
        if row is None or not (stand_ins := row.stand_ins(picks, [*floats.parts(ours), *picks])):
            return None
        self.methods[ranking.METHOD] = None
        memo = dict(stand_ins)
        theirs = fold(
            theirs, memo, arguments, lambda expr: self._graph.remake(expr, tuple(map(memo.__getitem__, expr.args)))
        )
        return floats.rebuilt(ours, lambda part: self._substitution.of(part, stand_ins)), theirs

    def _without_guards(self, ours: Split, theirs: Split) -> Split:
        """The kernel's tests for NaN, settled where they catch only inputs on which the reference is undefined too."""
        graph, floats = self._graph, self._reader.floats
        if not isinstance(theirs, Expr) or not theirs.traits & PARTIAL or _guards([theirs]):
            return ours
        defined, settled = self._defined(self._form()), {}
        for guard in _guards(floats.parts(ours)):
            if defined.plainly_implies(defined.failure(guard), defined.failure(theirs)):
                settled[guard] = graph.truth(guard.op is Op.IS_FINITE)
        if not settled:
            return ours
        self._assumptions[WHERE_DEFINED] = None
        return floats.rebuilt(ours, lambda part: self._substitution.of(part, settled))

    def why_possible(self, condition: Expr) -> str | None:
        if condition is self._graph.false:
            return None
        if self._is_never_steered_to(condition):
            return None
        if self._refuter.failed:
            return "a counterexample was found"
        try:
            form = self._form(keeps_roundings=self._roundings.of(condition).has_residual)
            if form.equal(condition, self._graph.false) and not condition.traits & PARTIAL:
                self.methods[RATIONAL] = None
                return None
            if any(self._never_differ(part, form) for part in flatten(condition, Op.AND)):
                self.methods[RATIONAL] = None
                return None
            # A comparison with a NaN follows no rule of the reals.
            condition = self._graph.either(condition, self._defined(form).failure(condition))
            return self._solve(condition, (), form)
        except TooLarge:
            return "the expressions are of too high a degree"

    def _is_never_steered_to(self, condition: Expr) -> bool:
        """Whether small integers alone rule it out. If they bring it about, that is run for real."""
        if not self._steering.inputs_of(condition) or (diagram := self._steering.attempt(condition)) is None:
            return False
        if diagram.is_always(0):
            self.methods[steering.METHOD] = None
        elif 1 in diagram.leaves:
            self._refuter.replay(self._steering.example(diagram.way_to(1)))
        return diagram.is_always(0)

    def _differ(self, ours: Expr, theirs: Expr) -> Expr:
        graph = self._graph
        return (
            graph.differ(ours, theirs)
            if ours.width == TRUTH
            else graph.negation(graph.make(Op.EQ, TRUTH, (ours, theirs)))
        )

    def _never_differ(self, condition: Expr, form: NormalForm[Any]) -> bool:
        """Whether it is `a != b` for two ways to compute one word, as when every lane of a warp stores their sum."""
        if condition.op is not Op.NOT or condition.args[0].op is not Op.EQ or condition.args[0].args[0].width == REAL:
            return False
        pair, defined = condition.args[0].args, self._defined(form)
        first, second = map(defined.failure, pair)
        return form.equal(*pair) and defined.plainly_implies(first, second) and defined.plainly_implies(second, first)

    def _why_unequal(self, ours: Expr, theirs: Expr) -> str | None:
        if ours is theirs:
            self.methods[IDENTICAL] = None
            return None
        try:
            keeps_roundings = self._keeps_roundings(ours, theirs)
            if found := self.algebra.match(ours, theirs, keeps_roundings):
                return self._why_undefined(*found)
            if not (ours.traits | theirs.traits) & FREE and self._is_never_steered_to(self._differ(ours, theirs)):
                return None
            splits = () if keeps_roundings else self._cases.splits(self.algebra.rules.rewrite(ours, theirs))
            if any(not self._refuter.failed and self._equal_in_each_case(split) for split in splits):
                return None
            if self._refuter.failed:
                return "a counterexample was found"
            if ours.width != TRUTH and (ranked := self._ranked(ours, theirs, (ours, theirs))):
                return ranked.reason
            if keeps_roundings and self._form().equal(ours, theirs):
                if self._roundings.of(theirs).has_residual:
                    self._refuter.confirm_lost_rounding(_RESIDUAL_LOST)
                return "the sides differ in a rounding whose residual is used"
            if lone := _quantizations(ours) ^ _quantizations(theirs):
                reason = f"one side alone rounds to {format_name(*min(lone))}"
                self._refuter.search()
                self._refuter.confirm_lost_rounding(f"{reason.capitalize()}.")
                return reason
            return self._why_unsolved(ours, theirs, self._form(keeps_roundings=keeps_roundings))
        except TooLarge:
            return "the expressions are of too high a degree"

    def _keeps_roundings(self, ours: Expr, theirs: Expr) -> bool:
        """In a kernel a rounded term may cancel against its twin by chance, as in causal attention's first row."""
        roundings = self._roundings
        is_shown = roundings.of(ours).exposes_residual or (theirs.is_constant and roundings.is_all_residual(ours))
        return is_shown or roundings.of(theirs).has_residual

    def _equal_in_each_case(self, split: Iterable[tuple[list[Expr], Assignment]]) -> bool:
        """The first case in which they may differ is run for real."""
        is_split = False
        for (first, second), example in split:
            found = self.algebra.match(first, second)
            if not found or self._why_undefined(*found):
                if example:
                    self._refuter.replay(example)
                return False
            is_split = True
        if is_split:
            self.methods[BY_CASES] = None
        return is_split

    def _why_unsolved(self, ours: Expr, theirs: Expr, form: NormalForm[Any]) -> str | None:
        # Smooth expressions that differ do so nearly everywhere, if only at some scale, and large ones keep z3 long.
        is_large = next(itertools.islice(walk([ours, theirs]), _NODES_WORTH_A_SEARCH, None), None)
        if (is_large or not (ours.traits | theirs.traits) & JUMPS) and self._refuter.search():
            return "a counterexample was found"
        pair = self.algebra.with_constants(Constants.FOLDED_IN_KERNEL, ours, theirs)
        if reason := self._solve(self._differ(*pair), pair, form, apart=True):
            self._try_branches(pair, form)
            return f"the normal forms differ, and {reason}"
        if pair != (ours, theirs):
            self.algebra.rely_on(Constants.FOLDED_IN_KERNEL)
        return self._why_undefined(*pair, form)

    def _try_branches(self, pair: tuple[Expr, ...], form: NormalForm[Any]) -> None:
        """Drives each test that one side alone makes both ways, which z3 can do where the whole is beyond it."""
        ours, theirs = ({form.key(expr): expr for expr in walk([side]) if expr.op in TESTS} for side in pair)
        lone = [test for key, test in (ours | theirs).items() if key not in ours or key not in theirs]
        for test in sorted(lone, key=lambda test: test.op is not Op.EQ)[:_MOST_BRANCHES_TRIED]:
            boundary = [self._graph.make(Op.EQ, TRUTH, test.args)] if test.op in (Op.LT, Op.LE) else []
            for condition in (test, self._graph.negation(test), *boundary):
                if self._refuter.failed:
                    return
                self.solver.why_possible(condition, (), form, self._refuter.replay)

    def _why_undefined(self, ours: Expr, theirs: Expr, form: NormalForm[Any]) -> str | None:
        graph = self._graph
        if not (ours.traits | theirs.traits) & PARTIAL:
            return None
        defined = self._defined(form)
        defined.learn_from(theirs)
        failures = defined.failure(ours), defined.failure(theirs)
        if failures[1] is not graph.false:
            self._assumptions[WHERE_DEFINED] = None
        if defined.plainly_implies(*failures):
            return None
        only_ours = graph.both(failures[0], graph.negation(failures[1]))
        if reason := self._solve(only_ours, failures, self._form(keeps_roundings=form.keeps_roundings)):
            return f"the kernel alone may divide by zero, or take a root or logarithm out of range: {reason}"
        return None

    def _why_too_coarse(self, ours: Expr, theirs: Expr, mantissa_bits: int) -> str | None:
        used, required = self._roundings.of(ours).formats, self._roundings.of(theirs).formats
        if coarse := too_coarse(self._roundings.of(ours).beyond_factors, required, mantissa_bits):
            return f"the kernel rounds to {format_name(*coarse)}, which is coarser than the reference's types"
        if ours is not theirs:
            self.allow_roundings(used, required)
        return None

    def allow_roundings(self, used: Formats, required: Formats) -> None:
        for each in sorted(used | required):
            side = "both sides'" if each in used & required else "the kernel's" if each in used else "the reference's"
            self._assumptions[f"{side} roundings to {format_name(*each)} are read as exact"] = None

    def _solve(self, condition: Expr, sides: Sequence[Expr], form: NormalForm[Any], apart: bool = False) -> str | None:
        reason = self.solver.why_possible(condition, sides, form, self._refuter.replay, apart)
        if reason is None:
            self.methods.update({SOLVER: None, RATIONAL: None})  # which merged the query's equal subterms
        return reason

    def _defined(self, form: NormalForm[Any]) -> Definedness:
        if form not in self._definedness:
            self._definedness[form] = Definedness(self._reader, form)
        return self._definedness[form]
