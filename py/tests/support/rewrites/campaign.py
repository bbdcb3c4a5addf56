"""Rewrites each subject, finds the ground truth, and scores kernvet against it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kernvet import Unsupported
from support.rewrites.judging import Judge, Judgement, Outcome
from support.rewrites.sample import Sampler, Specimen, Truth
from support.rewrites.subjects import Subject

_ROWS = (
    *(Truth.WRONG, Outcome.CAUGHT_BY_FUZZ, Outcome.CAUGHT_BY_EQUIV, Outcome.MISSED),
    *(Truth.RIGHT, Outcome.CLEAN, Outcome.WARNED, Outcome.UNDECIDED, Outcome.FALSE_ALARM),
    *(Truth.BETWEEN, Truth.SAME, Truth.REFUSED),
)


@dataclass
class Campaign:
    out: Path
    # None finds only the ground truth.
    judge: Judge | None
    # How many truly wrong mutants and right rewrites to look for in each kernel.
    wrong: int = 6
    right: int = 2
    # Chooses the mutants, and the ground truth's inputs.
    seed: int = 0
    # A regular expression for the folders of the specimens to count.
    only: str = ""
    log: Callable[[str], None] = print
    # By the rule's family, and by truth or outcome.
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    # A line for each miss and false alarm.
    mistakes: list[str] = field(default_factory=list)

    def add(self, subject: Subject) -> None:
        sampler = Sampler(subject, self.seed, self.out)
        try:
            original = sampler.original()
        except Unsupported as error:
            self.log(f"left out: {subject.name}, since {error.message}")
            return
        if original.truth == Truth.WRONG:
            self.log(f"wrong as written: {original.name} {original.evidence}")
        judgement = self._count(original)
        # Every mutant of a failing kernel would be caught, whatever was done to it.
        if judgement and judgement.failed:
            self.log(f"left out: {subject.name}, which fails as written")
            return
        for specimen in sampler.mutants(self.wrong, self.right):
            self._count(specimen)

    def _count(self, specimen: Specimen) -> Judgement | None:
        if not re.search(self.only, specimen.folder.name):
            return None
        self.tally[specimen.family, specimen.truth] += 1
        if self.judge is None or specimen.truth not in (Truth.WRONG, Truth.RIGHT):
            return None
        judgement = self.judge(specimen)
        outcome = judgement.outcome(specimen.truth)
        self.tally[specimen.family, outcome] += 1
        line = f"{outcome}: {specimen.name} ({judgement}) {specimen.evidence}"
        if outcome in (Outcome.MISSED, Outcome.FALSE_ALARM):
            self.mistakes.append(line)
        if outcome not in (Outcome.CAUGHT_BY_FUZZ, Outcome.CLEAN):
            self.log(line)
        return judgement

    def table(self) -> str:
        families = sorted({family for family, _ in self.tally} - {"original"})
        rows = [["", *families, "all rewrites", "originals"], ["---"] * (len(families) + 3)]
        for row in _ROWS:
            counts = [self.tally[family, row] for family in families]
            rows.append([row, *map(str, [*counts, sum(counts), self.tally["original", row]])])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
