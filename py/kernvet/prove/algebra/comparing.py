"""Tries each normal form on a pair of expressions, under each reading of their constants, cheapest first."""

import contextlib
import itertools
import operator
from collections.abc import Iterator
from enum import Enum, auto
from functools import reduce
from typing import Any, NamedTuple

from kernvet.prove.algebra import networks
from kernvet.prove.algebra.constants import Matching, Nearness
from kernvet.prove.algebra.expanding import Expanding
from kernvet.prove.algebra.exponentials import Exponentials
from kernvet.prove.algebra.field import Field, TooLarge
from kernvet.prove.algebra.masks import Masks
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rescaling import Rescaling
from kernvet.prove.algebra.rings import Rationals, Ring
from kernvet.prove.algebra.rules import Rewriter
from kernvet.prove.ir.expressions import ALGEBRAIC, EXPANDS, Expr
from kernvet.prove.ir.reading import Reader
from kernvet.support.deadlines import Deadline
from kernvet.values.ops import Op

RATIONAL = "rational normal form at a random point modulo a 256-bit prime (error below 2^-60)"
EXPONENTIAL = "exponential normal form, with coefficients modulo a random 256-bit prime (error below 2^-60)"


class Constants(Enum):
    EXACT = auto()
    FOLDED_IN_KERNEL = auto()
    FOLDED_IN_REFERENCE = auto()
    COMPUTED = auto()


class _Rewrites(Enum):
    NONE = auto()
    RULES = auto()
    MASKS_TOO = auto()


class _Method(NamedTuple):
    rewrites: _Rewrites
    expanding: bool
    exponential: bool
    constants: Constants


class Match(NamedTuple):
    """The sides as they were rewritten, and a form in which they are equal wherever both are defined."""

    ours: Expr
    theirs: Expr
    form: NormalForm[Any]


class Algebra:
    """`sides` must hold all the pairs to come, since their constants are matched together."""

    def __init__(self, reader: Reader, methods: dict[str, None], seed: int, deadline: Deadline) -> None:
        self.sides: tuple[list[Expr], list[Expr]] = [], []
        self._methods_used = methods
        self._reader = reader
        self._deadline = deadline
        self._field = Field(seed)
        self._forms: dict[tuple[bool, bool, bool], NormalForm[Any]] = {}
        self._networks: dict[tuple[int, bool | None], networks.Networks] = {}
        self._matchings: dict[Constants, Matching | Nearness] = {}
        self._relied_on: dict[Matching | Nearness | Masks, None] = {}
        self._masks = Masks(reader)
        self._last_method: _Method | None = None
        self.rules = Rewriter(reader, self.form())

    @property
    def assumptions(self) -> list[str]:
        return [text for reading in self._relied_on for text in reading.assumptions]

    def match(self, ours: Expr, theirs: Expr, keeps_roundings: bool = False) -> Match | None:
        for method in self._methods(ours.traits | theirs.traits):
            if keeps_roundings and method.rewrites is not _Rewrites.NONE:
                continue
            form = self.form(method.exponential, keeps_roundings, method.expanding)
            found = Match(*self._rewritten(method, ours, theirs), form)
            if _holds(found):
                self._last_method = method
                self._methods_used[EXPONENTIAL if method.exponential else RATIONAL] = None
                self.rely_on(method.constants)
                if method.rewrites is _Rewrites.MASKS_TOO:
                    self._relied_on[self._masks] = None
                return found
        return Match(ours, theirs, self.form()) if not keeps_roundings and self._same_network(ours, theirs) else None

    def partners(self, ours: list[Expr], theirs: list[Expr]) -> list[Match] | None:
        """For each of ours, one of theirs that is equal. They must all be found by one method."""
        if set(ours) <= set(theirs):
            return [Match(each, each, self.form()) for each in ours]
        for method in self._methods(reduce(operator.or_, (each.traits for each in (*ours, *theirs)))):
            if method.rewrites is not _Rewrites.NONE or method.constants is Constants.COMPUTED:
                continue
            form = self.form(method.exponential, expanding=method.expanding)
            with contextlib.suppress(TooLarge):
                mine, others = (
                    [form.key(self._rewritten(method, each, each)[0]) for each in side] for side in (ours, theirs)
                )
                if set(mine) <= set(others):
                    self._methods_used[EXPONENTIAL if method.exponential else RATIONAL] = None
                    self.rely_on(method.constants)
                    return [Match(each, theirs[others.index(key)], form) for each, key in zip(ours, mine, strict=True)]
        return None

    def with_constants(self, kind: Constants, ours: Expr, theirs: Expr) -> tuple[Expr, Expr]:
        if kind is Constants.EXACT:
            return ours, theirs
        if kind is Constants.COMPUTED:
            self._matchings.setdefault(kind, Nearness(self._reader.graph, self._reader.computed))
        elif kind not in self._matchings:
            plain, folded = self.sides[::-1] if kind is Constants.FOLDED_IN_KERNEL else self.sides
            self._matchings[kind] = Matching(self._reader, plain, folded)
        first, second = self._matchings[kind].rewrite(ours, theirs)
        return first, second

    def rely_on(self, kind: Constants) -> None:
        if kind is not Constants.EXACT:
            self._relied_on[self._matchings[kind]] = None

    def form(
        self, exponential: bool = False, keeps_roundings: bool = False, expanding: bool = False
    ) -> NormalForm[Any]:
        key, graph = (exponential, keeps_roundings, expanding), self._reader.graph
        if key not in self._forms:
            ring: Ring[Any] = Exponentials(self._field) if exponential else Rationals(self._field)
            if expanding:
                self._forms[key] = Expanding(ring, graph, self._deadline, self.form(False, keeps_roundings))
            elif isinstance(ring, Exponentials):
                self._forms[key] = Rescaling(ring, self._reader, self._deadline, self.form(False, keeps_roundings))
            else:
                self._forms[key] = NormalForm(ring, graph, self._deadline, keeps_roundings)
        return self._forms[key]

    def _methods(self, traits: int) -> Iterator[_Method]:
        if self._last_method:
            yield self._last_method
        kinds = [kind for kind in Constants if kind is not Constants.COMPUTED or self._reader.computed]
        choices = [(False, True) if traits & trait else (False,) for trait in (EXPANDS, ALGEBRAIC)]
        for method in itertools.starmap(_Method, itertools.product(_Rewrites, *choices, kinds)):
            if method != self._last_method:
                yield method

    def _rewritten(self, method: _Method, ours: Expr, theirs: Expr) -> tuple[Expr, Expr]:
        if method.rewrites is _Rewrites.MASKS_TOO:
            ours, theirs = self._masks.rewrite(ours, theirs)
        ours, theirs = self.with_constants(method.constants, ours, theirs)
        if method.rewrites is not _Rewrites.NONE:
            ours, theirs = self.rules.rewrite(ours, theirs)
        return ours, theirs

    def _same_network(self, ours: Expr, theirs: Expr) -> bool:
        if not {ours.op, theirs.op} <= {Op.MIN, Op.MAX}:
            return False
        kind = ours.width, ours.data
        if kind not in self._networks:
            self._networks[kind] = networks.Networks(self.form().key, ours.data)
        try:
            if same := self._networks[kind].equal(ours, theirs):
                self._methods_used.update({networks.METHOD: None, RATIONAL: None})
        except TooLarge:
            return False
        return same


def _holds(match: Match) -> bool:
    try:
        return match.form.equal(match.ours, match.theirs)
    except TooLarge:
        return False
