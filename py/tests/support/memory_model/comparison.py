"""Puts one program to the plain model and to kernvet, and says whether their answers fit."""

from typing import NamedTuple

import numpy as np

import kernvet
from kernvet import ptx
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.choices import Choices
from kernvet.values.exact import Exact, OtherOrder
from kernvet.values.terms import Terms
from support.memory_model import axioms, rendering

_WORDS = {
    "timeout": "hangs",
    "barrier_divergence": "hangs",
    "nondeterminism": "varies",
    "wrong_value": "varies",
    "proved": "green",
    "passed": "green",
}
_NO_RACE = {"green", "safe", "varies", "unknown"}
# By the plain model's answer: what a proof may say, and what else a check of only some schedules may.
_ACCEPTED = {
    "races": ({"race"}, set()),
    "races on some schedules": ({"race"}, {"green", "varies"}),
    "races harmlessly": ({"race", *_NO_RACE}, set()),
    "hangs": ({"hangs", "varies", "unknown"}, {"green"}),
    "varies": ({"safe", "varies", "unknown"}, {"green"}),
    "varies unless reads acquire": (_NO_RACE, set()),
    "steady": ({"green", "safe"}, set()),
}


class Comparison(NamedTuple):
    model: str
    kernvet: str
    agrees: bool
    detail: str


def classify(judgement):
    if judgement.visible_race:
        return "races" if judgement.always_visible else "races on some schedules"
    if judgement.races:
        return "races harmlessly"
    if judgement.deadlocks:
        return "hangs"
    if len(judgement.outcomes_if_reads_acquire) > 1:
        return "varies"
    return "steady" if len(judgement.outcomes) == 1 else "varies unless reads acquire"


def word(report):
    """`green`, `race`, `hangs`, `varies`, or else the kind of finding or the verdict. `safe` compares no outputs."""
    kinds = [finding.kind for finding in report.findings] or [report.verdict]
    return "race" if "race" in kinds else _WORDS.get(kinds[0], kinds[0])


def prove(kernel, reference):
    report = kernvet.equiv(kernel, reference, seconds=60)
    return word(report), str(report)


def explore(kernel, reference):
    """The executor alone, which is ten times as quick: a real run for faults, and then each schedule of a proof."""

    def run(declared, domain):
        module = ptx.parse(declared.src.read_text(), declared.src.name)
        return lambda: ptx.launch(module, declared.entry, cases(declared)[0], {}, domain(), Deadline.after(10))

    try:
        faults = run(kernel, OtherOrder)().faults
    except Undecided as obstacle:
        return "unknown", str(obstacle)
    if faults:
        kinds = [fault.kind for fault in faults]
        return "race" if "race" in kinds else _WORDS.get(kinds[0], kinds[0]), faults[0].message
    choices, found = Choices(), set()

    def terms():
        domain = Terms()
        domain.choices = choices
        return domain

    in_next_order = run(kernel, terms)
    try:
        while not found or choices.advance():
            outcome = in_next_order()
            if outcome.faults or outcome.hazards or not isinstance(outcome.outputs["outcome"], np.ndarray):
                return "unknown", "a proof suspects a fault that no real run shows"
            found.add(tuple(outcome.outputs["outcome"].tolist()))
    except Undecided as obstacle:
        return "unknown", str(obstacle)
    if reference is None:
        return "safe", str(found)
    return "green" if found == {tuple(run(reference, Exact)().outputs["outcome"].tolist())} else "varies", str(found)


def fuzz(kernel, reference):
    report = kernvet.fuzz(kernel, reference, seconds=60)
    return word(report), str(report)


def declare(program, judgement, folder):
    """The kernel and, unless it races, a reference that stores one of the outcomes that the plain model allows."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.ptx").write_text(rendering.ptx(program))
    kernel = kernvet.ptx_kernel(src=folder / "program.ptx", **(launch := rendering.launch(program)))
    if judgement.races or judgement.deadlocks:
        return kernel, None
    # The largest is the likeliest in a run, since a stale read gets less. So a proof of one schedule alone shows up.
    (folder / "reference.ptx").write_text(rendering.constant_ptx(max(judgement.outcomes_if_reads_acquire)))
    return kernel, kernvet.ptx_kernel(src=folder / "reference.ptx", **launch | {"grid": [1], "block": [1]})


def compare(program, folder, ask=prove, every_schedule=True):
    judgement = axioms.judge(program)
    expected, (answer, text) = classify(judgement), ask(*declare(program, judgement, folder))
    always, if_sampled = _ACCEPTED[expected]
    agrees = answer in always or (answer in if_sampled and not every_schedule)
    # kernvet takes two unordered volatile accesses for a race.
    volatiles = sum(op.sem == "volatile" for ops in program.threads for op in ops)
    agrees |= answer == "race" and expected.startswith("varies") and volatiles > 1
    agrees |= answer == "hangs" and judgement.deadlocks
    detail = f"{describe(program)}\nraces: {sorted(judgement.races)}\noutcomes: {sorted(judgement.outcomes)}\n{text}"
    return Comparison(expected, answer, agrees, detail)


def describe(program):
    def text(op):
        order = [] if op.sem == "weak" else [op.sem] if op.sem == "volatile" else [op.sem, op.scope]
        fields = [field for field in ("value", "name", "until", "when", "plus") if getattr(op, field)]
        words = [".".join([op.kind, *order]), op.cell, *(f"{field}={getattr(op, field)}" for field in fields)]
        return " ".join(filter(None, words))

    return "\n".join(
        f"block {place.block} warp {place.warp} lane {place.lane}: {'; '.join(map(text, ops))}"
        for place, ops in zip(program.places, program.threads, strict=True)
    )
