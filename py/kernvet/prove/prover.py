"""Decides one pair of expressions: by normal forms, cheapest first, and then by z3."""

import itertools
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from kernvet.prove import networks
from kernvet.prove.cases import Cases
from kernvet.prove.constants import Matching, Nearness
from kernvet.prove.definedness import Definedness
from kernvet.prove.expanding import Expanding
from kernvet.prove.exponentials import Exponentials
from kernvet.prove.expressions import (
    ALGEBRAIC,
    EXPANDS,
    JUMPS,
    PARTIAL,
    QUANTIZES,
    REAL,
    TRUTH,
    Expr,
    Node,
    flatten,
    walk,
)
from kernvet.prove.facts import Facts
from kernvet.prove.field import Field, TooLarge
from kernvet.prove.floats import Special, Split
from kernvet.prove.identities import Identities
from kernvet.prove.masks import Masks
from kernvet.prove.normal_form import NormalForm
from kernvet.prove.printing import format_name
from kernvet.prove.reading import Reader
from kernvet.prove.rescaling import Rescaling
from kernvet.prove.rings import Rationals, Ring
from kernvet.prove.roundings import Formats, Roundings, too_coarse
from kernvet.prove.solver import Assignment, Solver
from kernvet.spec.settings import Deadline
from kernvet.values.ops import TESTS, Op

IDENTICAL = "identical expressions"
RATIONAL = "rational normal form at a random point modulo a 256-bit prime (error below 2^-60)"
EXPONENTIAL = "exponential normal form, with coefficients modulo a random 256-bit prime (error below 2^-60)"
BY_CASES = "one case for each way in which small integers steer a cell"
SOLVER = "z3"
WHERE_DEFINED = "inputs on which the reference divides by zero, or takes a root or logarithm out of range, are left out"

_RESIDUAL_LOST = "The residual of that rounding is used, and comes out as 0 on one side."
_MOST_BRANCHES_TRIED = 6


class Refuter(Protocol):
    """Real runs. Each returns whether the case has now failed."""

    @property
    def failed(self) -> bool: ...

    def replay(self, assignment: Assignment) -> bool: ...

    def search(self) -> bool: ...

    def confirm_lost_rounding(self, why: str) -> bool: ...


class _Constants(Enum):
    EXACT = auto()
    FOLDED_IN_KERNEL = auto()
    FOLDED_IN_REFERENCE = auto()
    COMPUTED = auto()


class _Rewrites(Enum):
    NONE = auto()
    IDENTITIES = auto()
    MASKS_TOO = auto()


class _Method(NamedTuple):
    rewrites: _Rewrites
    expanding: bool
    exponential: bool
    constants: _Constants


def _quantizations(side: Expr) -> set[tuple[int, int, int]]:
    parts = walk([side], lambda expr: expr.args if expr.traits & QUANTIZES else ())
    return {expr.data for expr in parts if expr.op is Node.QUANTIZE}


class Prover:
    """Each `why_` method returns None for a proof, and otherwise what stopped it."""

    def __init__(self, reader: Reader, facts: Facts, refuter: Refuter, seed: int, deadline: Deadline) -> None:
        self.methods: dict[str, None] = {}
        self.solver = Solver(reader, facts, deadline)
        self._assumptions: dict[str, None] = {}
        self._reader = reader
        self._graph = reader.graph
        self._refuter = refuter
        self._deadline = deadline
        self._field = Field(seed)
        self._forms: dict[tuple[bool, bool, bool], NormalForm[Any]] = {}
        self._networks: dict[tuple[int, bool | None], networks.Networks] = {}
        self._definedness: dict[NormalForm[Any], Definedness] = {}
        self._roundings = Roundings(self._form(), self._form(keeps_roundings=True))
        self.sides: tuple[list[Expr], list[Expr]] = [], []
        self._matchings: dict[_Constants, Matching | Nearness] = {}
        self._matchings_used: dict[Matching | Nearness | Masks, None] = {}
        self._identities = Identities(reader, self._form())
        self._masks = Masks(reader)
        self._cases = Cases(reader)
        self._last_method: _Method | None = None

    @property
    def assumptions(self) -> list[str]:
        matched = (text for matching in self._matchings_used for text in matching.assumptions)
        return list(dict.fromkeys([*matched, *self._assumptions]))

    def expect(self, pairs: Sequence[tuple[Split, Split]]) -> None:
        """All the pairs to come, whose constants are matched together."""
        for pair in pairs:
            for side, value in zip(self.sides, pair, strict=True):
                side.extend(leaf for _, leaf in self._reader.floats.cases(value) if isinstance(leaf, Expr))

    def why_unequal(self, ours: Split, theirs: Split, mantissa_bits: int = 0) -> str | None:
        """`mantissa_bits` are those of the coarsest type declared, to which the kernel may round."""
        floats = self._reader.floats
        for side, value in (("kernel", ours), ("reference", theirs)):
            if reason := self.why_possible(floats.when(value, Special.UNDEFINED)):
                return f"the {side}'s value may be undefined: {reason}"
        for special in (Special.NAN, Special.ABOVE, Special.BELOW):
            conditions = floats.when(ours, special), floats.when(theirs, special)
            if conditions[0] is not conditions[1] and (reason := self._why_unequal(*conditions)):
                return f"one side alone may be {special.value}: {reason}"
        widths = [leaf.width for value in (ours, theirs) for _, leaf in floats.cases(value) if isinstance(leaf, Expr)]
        zero = self._graph.word(0, widths[0]) if widths and widths[0] != REAL else self._graph.zero
        pair = floats.finite(ours, zero), floats.finite(theirs, zero)
        return self._why_unequal(*pair) or self._why_too_coarse(*pair, mantissa_bits)

    def why_possible(self, condition: Expr) -> str | None:
        if condition is self._graph.false:
            return None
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
            keeps_roundings = self._roundings.of(ours).has_residual or self._roundings.of(theirs).has_residual
            if found := self._same_forms(ours, theirs, keeps_roundings):
                return self._why_undefined(*found)
            if not keeps_roundings and self._equal_in_each_case(ours, theirs):
                return None
            if self._refuter.failed:
                return "a counterexample was found"
            if keeps_roundings and self._form().equal(ours, theirs):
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

    def _same_forms(self, ours: Expr, theirs: Expr, keeps_roundings: bool) -> tuple[Expr, Expr, NormalForm[Any]] | None:
        """The sides as they were rewritten, and the form in which they agree."""
        for method in self._methods(ours.traits | theirs.traits):
            if keeps_roundings and method.rewrites is not _Rewrites.NONE:
                continue
            form = self._form(method.exponential, keeps_roundings, method.expanding)
            first, second = self._rewritten(method, ours, theirs)
            if self._same_form(form, first, second):
                self._last_method = method
                self.methods[EXPONENTIAL if method.exponential else RATIONAL] = None
                self._rely_on(method.constants)
                if method.rewrites is _Rewrites.MASKS_TOO:
                    self._matchings_used[self._masks] = None
                return first, second, form
        return (ours, theirs, self._form()) if not keeps_roundings and self._same_network(ours, theirs) else None

    def _equal_in_each_case(self, ours: Expr, theirs: Expr) -> bool:
        """The first case in which they may differ is run for real."""
        is_split = False
        for (first, second), example in self._cases.split(self._identities.rewrite(ours, theirs)):
            found = self._same_forms(first, second, keeps_roundings=False)
            if not found or self._why_undefined(*found):
                if example:
                    self._refuter.replay(example)
                return False
            is_split = True
        if is_split:
            self.methods[BY_CASES] = None
        return is_split

    def _methods(self, traits: int) -> Iterator[_Method]:
        if self._last_method:
            yield self._last_method
        kinds = [kind for kind in _Constants if kind is not _Constants.COMPUTED or self._reader.computed]
        choices = [(False, True) if traits & trait else (False,) for trait in (EXPANDS, ALGEBRAIC)]
        for method in itertools.starmap(_Method, itertools.product(_Rewrites, *choices, kinds)):
            if method != self._last_method:
                yield method

    def _same_network(self, ours: Expr, theirs: Expr) -> bool:
        if not {ours.op, theirs.op} <= {Op.MIN, Op.MAX}:
            return False
        kind = ours.width, ours.data
        if kind not in self._networks:
            self._networks[kind] = networks.Networks(self._form().key, ours.data)
        try:
            if same := self._networks[kind].equal(ours, theirs):
                self.methods.update({networks.METHOD: None, RATIONAL: None})
        except TooLarge:
            return False
        return same

    @staticmethod
    def _same_form(form: NormalForm[Any], ours: Expr, theirs: Expr) -> bool:
        try:
            return form.equal(ours, theirs)
        except TooLarge:
            return False

    def _why_unsolved(self, ours: Expr, theirs: Expr, form: NormalForm[Any]) -> str | None:
        graph = self._graph
        # Smooth expressions that differ do so nearly everywhere, if only at some scale.
        if not (ours.traits | theirs.traits) & JUMPS and self._refuter.search():
            return "a counterexample was found"
        pair = self._matched(_Constants.FOLDED_IN_KERNEL, ours, theirs)
        differ = graph.differ(*pair) if ours.width == TRUTH else graph.negation(graph.make(Op.EQ, TRUTH, pair))
        if reason := self._solve(differ, pair, form, apart=True):
            self._try_branches(pair, form)
            return f"the normal forms differ, and {reason}"
        if pair != (ours, theirs):
            self._rely_on(_Constants.FOLDED_IN_KERNEL)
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

    def _rewritten(self, method: _Method, ours: Expr, theirs: Expr) -> tuple[Expr, ...]:
        pair = self._masks.rewrite(ours, theirs) if method.rewrites is _Rewrites.MASKS_TOO else (ours, theirs)
        pair = self._matched(method.constants, *pair)
        return pair if method.rewrites is _Rewrites.NONE else self._identities.rewrite(*pair)

    def _matched(self, kind: _Constants, ours: Expr, theirs: Expr) -> tuple[Expr, Expr]:
        if kind is _Constants.EXACT:
            return ours, theirs
        if kind is _Constants.COMPUTED:
            self._matchings.setdefault(kind, Nearness(self._graph, self._reader.computed))
        elif kind not in self._matchings:
            plain, folded = self.sides[::-1] if kind is _Constants.FOLDED_IN_KERNEL else self.sides
            self._matchings[kind] = Matching(self._reader, plain, folded)
        first, second = self._matchings[kind].rewrite(ours, theirs)
        return first, second

    def _rely_on(self, kind: _Constants) -> None:
        if kind is not _Constants.EXACT:
            self._matchings_used[self._matchings[kind]] = None

    def _form(
        self, exponential: bool = False, keeps_roundings: bool = False, expanding: bool = False
    ) -> NormalForm[Any]:
        key = exponential, keeps_roundings, expanding
        if key not in self._forms:
            ring: Ring[Any] = Exponentials(self._field) if exponential else Rationals(self._field)
            if expanding:
                self._forms[key] = Expanding(ring, self._graph, self._deadline, self._form(False, keeps_roundings))
            elif isinstance(ring, Exponentials):
                self._forms[key] = Rescaling(ring, self._reader, self._deadline, self._form(False, keeps_roundings))
            else:
                self._forms[key] = NormalForm(ring, self._graph, self._deadline, keeps_roundings)
        return self._forms[key]

    def _defined(self, form: NormalForm[Any]) -> Definedness:
        if form not in self._definedness:
            self._definedness[form] = Definedness(self._reader, form)
        return self._definedness[form]
