"""Splits a proof where the code that runs depends on the values of free integers, as Triton's does."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kernvet.frontends.program import Program
from kernvet.frontends.scalar_classes import DIVISOR, Classes, ScalarClass, class_of, classes_of
from kernvet.prove.analysis.feasibility import Feasibility
from kernvet.prove.counterexample.refuting import Runs
from kernvet.prove.smt.solver import Assignment
from kernvet.prove.symbolic import narrowed
from kernvet.spec.assume import Assumption, assumptions
from kernvet.spec.case import Scalar
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.ops import Op
from kernvet.values.terms import Terms

METHOD = "one proof for each build that Triton makes for the values of {}"
_MOST_COMBINATIONS = 256


@dataclass(frozen=True)
class Specialization:
    """Values of the scalars for which both sides have one build each. `classes` are those of one such value."""

    ours: Program
    theirs: Program | None
    classes: Classes = field(default_factory=dict)
    facts: Sequence[Assumption] = ()


@dataclass(frozen=True)
class WithinClasses:
    """Real runs in which a scalar that a counterexample leaves open still picks the build that is being proved."""

    runs: Runs
    classes: Classes

    @property
    def failed(self) -> bool:
        return self.runs.failed

    def replay(self, assignment: Assignment) -> bool:
        examples = {(name, 0): each.example for name, each in self.classes.items()}
        return self.runs.replay({**examples, **assignment})

    def search(self) -> bool:
        return self.runs.search()

    def confirm_lost_rounding(self, why: str) -> bool:
        return self.runs.confirm_lost_rounding(why)


def _scalars(ours: Program, theirs: Program | None) -> list[Scalar]:
    names = ours.specialized_scalars() | (theirs.specialized_scalars() if theirs else frozenset())
    return [each for each in ours.case.scalars if each.name in names and each.value is None and each.dtype.kind in "iu"]


def _facts(program: Program, texts: Sequence[str]) -> list[Assumption]:
    return assumptions(replace(program.kernel, assume=tuple(texts)), program.case) if texts else []


def _divisibility(classes: Classes) -> str:
    tests = (f"{name} & {DIVISOR - 1} {'==' if each.is_multiple else '!='} 0" for name, each in classes.items())
    return " and ".join(tests)


def _range(name: str, each: ScalarClass) -> list[str]:
    return [each.range_text(name), *([] if each.low == each.high else [f"{name} != 1"])]


def at_inputs(ours: Program, theirs: Program | None, inputs: Mapping[str, Array]) -> Specialization:
    classes = {each.name: class_of(int(inputs[each.name]), each.dtype) for each in _scalars(ours, theirs)}
    return Specialization(ours.specialized(classes), theirs and theirs.specialized(classes), classes)


def specializations(
    ours: Program, theirs: Program | None, assumed: Sequence[Assumption], fixed: Mapping[str, Array], deadline: Deadline
) -> list[Specialization]:
    """Between them they cover every value that `assume` allows."""
    scalars = _scalars(ours, theirs)
    held = {each.name: class_of(int(fixed[each.name]), each.dtype) for each in scalars if each.name in fixed}
    choices = {
        scalar.name: [
            each for each in classes_of(scalar.dtype) if _may_occur(ours, scalar.name, each, assumed, deadline)
        ]
        for scalar in scalars
        if scalar.name not in fixed
    }
    if (count := math.prod(map(len, choices.values()))) > _MOST_COMBINATIONS or not count:
        message = f"Triton compiles for {count:,} combinations of the values of {', '.join(choices)}"
        raise Undecided(message, ours.kernel.name, "Fix some of them, or bound them with `assume`.")
    groups: dict[object, list[Specialization]] = {}
    for chosen in itertools.product(*choices.values()):
        deadline.check("compiling for each class of the free integers")
        classes = dict(zip(choices, chosen, strict=True))
        sides = ours.specialized(held | classes), theirs and theirs.specialized(held | classes)
        key = (*sides, *((each.low, each.high) for each in chosen))
        groups.setdefault(key, []).append(Specialization(*sides, classes))
    return [_joined(ours, members) for members in groups.values()]


def _joined(program: Program, members: Sequence[Specialization]) -> Specialization:
    """They differ only in which scalars are multiples of 16."""
    first = members[0]
    texts = [text for name, each in first.classes.items() for text in _range(name, each)]
    if len(members) < 2 ** sum(each.low != each.high for each in first.classes.values()):
        texts.append(" or ".join(f"({_divisibility(member.classes)})" for member in members))
    return replace(first, facts=_facts(program, texts))


def _may_occur(
    program: Program, name: str, each: ScalarClass, assumed: Sequence[Assumption], deadline: Deadline
) -> bool:
    own = [fact for fact in assumed if fact.names == (name,)]
    if all(fact.holds({name: np.array(each.example, each.dtype)}) for fact in own):
        return True
    if each.low == each.high:
        return False
    facts = [*own, *_facts(program, [*_range(name, each), _divisibility({name: each})])]
    terms = Terms()
    value = terms.input(name, (), each.dtype)
    # Facts come into a query with the inputs that it mentions.
    either = [terms.apply(op, value, np.array(each.example + DIVISOR, each.dtype)) for op in (Op.EQ, Op.NE)]
    rules_out = Feasibility(terms, narrowed(program.case, {name: each}), facts, {}, deadline).rules_out
    return not rules_out(np.array([terms.cells(condition) for condition in either]), 0).all()
