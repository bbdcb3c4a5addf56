"""Draws a subject's mutants, and sorts them by their ground truth, which is kept on disk."""

import hashlib
import itertools
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np

import kernvet
from kernvet.frontends.program import Composite, Program
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.files import write_atomically
from support.rewrites.mutant import Mutant
from support.rewrites.subjects import Subject
from support.rewrites.truth import RIGHT_UP_TO, WRONG_FROM, Error, GroundTruth

_TRIES_PER_WANTED = 4


class Truth(StrEnum):
    WRONG = "truly wrong"
    RIGHT = "right"
    BETWEEN = "in between"
    SAME = "same code"
    REFUSED = "not compiled or not run"


@dataclass(frozen=True)
class Specimen:
    """`folder` has the source, change.diff, truth.json and, for a wrong one, witness.npz."""

    subject: str
    family: str
    kernel: Kernel
    folder: Path
    truth: Truth
    evidence: str

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.folder.name}"


class Sampler:
    def __init__(self, subject: Subject, seed: int, out: Path) -> None:
        self._subject, self._seed, self._folder = subject, seed, out / subject.name

    def original(self) -> Specimen:
        return self._specimen(Mutant("original", self._subject.text))

    def mutants(self, wrong: int, right: int) -> Iterator[Specimen]:
        """Until there are so many of each truth. Asking for more extends the same sequence."""
        mutants = self._subject.mutants()
        for wanted, truth in ((wrong, Truth.WRONG), (right, Truth.RIGHT)):
            fitting = [each for each in mutants if each.is_meant_right == (truth == Truth.RIGHT)]
            for mutant in self._in_turn(fitting)[: wanted * _TRIES_PER_WANTED]:
                yield (specimen := self._specimen(mutant))
                wanted -= specimen.truth == truth
                if not wanted:
                    break

    def _in_turn(self, mutants: list[Mutant], depth: int = 0) -> list[Mutant]:
        """Family by family, and within each rule by rule, so that one with many sites crowds out none with few."""
        if len(mutants) < 2:
            return mutants
        groups = defaultdict(list)
        for mutant in mutants:
            groups[(mutant.family, mutant.rule, mutant.text)[depth]].append(mutant)
        keys = sorted(groups, key=lambda key: random.Random(f"{self._seed} {self._subject.name} {key}").random())
        queues = (self._in_turn(groups[key], depth + 1) for key in keys)
        return [each for turn in itertools.zip_longest(*queues) for each in turn if each]

    def _specimen(self, mutant: Mutant) -> Specimen:
        subject = self._subject
        about = repr((self._seed, subject.kernel.args, subject.sizes, subject.kernel.assume, mutant.text))
        folder = self._folder / f"{mutant.rule}-{hashlib.sha256(about.encode()).hexdigest()[:8]}"
        kernel, record = subject.with_text(mutant.text, folder), folder / "truth.json"
        if not record.exists():
            truth, error = self._classified(mutant, kernel)
            (folder / "change.diff").write_text(mutant.diff(subject.text))
            if truth == Truth.WRONG:
                # As bits where numpy lacks the type, which is how `corpus` takes them.
                arrays = {
                    name: a.view(f"u{a.itemsize}") if a.dtype.kind == "V" else a for name, a in error.inputs.items()
                }
                np.savez(folder / "witness.npz", **arrays)
            fields = {"truth": truth, "evidence": error.description, "error": f"{error.meaningful:.3g}"}
            write_atomically(record, json.dumps(fields))
        fields = json.loads(record.read_text())
        return Specimen(subject.name, mutant.family, kernel, folder, Truth(fields["truth"]), fields["evidence"])

    def _classified(self, mutant: Mutant, kernel: Kernel) -> tuple[Truth, Error]:
        ground = self._ground
        if mutant.text == self._subject.text:
            return Truth.WRONG if ground.original.meaningful >= WRONG_FROM else Truth.RIGHT, ground.original
        try:
            program = self._subject.loaded(kernel)
            if _code_of(program) == self._original_code:
                return Truth.SAME, Error()
            error = ground.error_of(program, mutant.only_rounds)
        except (kernvet.InputError, kernvet.Unsupported, kernvet.Undecided) as refusal:
            return Truth.REFUSED, Error(description=f"{type(refusal).__name__}: {refusal}")
        if error.meaningful >= WRONG_FROM:
            return Truth.WRONG, error
        return Truth.RIGHT if mutant.is_meant_right and error.anywhere <= RIGHT_UP_TO else Truth.BETWEEN, error

    @cached_property
    def _ground(self) -> GroundTruth:
        return GroundTruth(self._subject, self._seed, self._folder)

    @cached_property
    def _original_code(self) -> str:
        return _code_of(self._subject.loaded(self._subject.kernel))


def _code_of(program: Program) -> str:
    """The PTX that a GPU kernel reaches, without its line numbers. Other kernels are told apart by their source."""
    if program.kernel.language not in (Language.CUDA, Language.TRITON):
        return program.kernel.src.read_text()
    program = program.parts[0] if isinstance(program, Composite) else program
    steps = program.module.instructions(program.entry)
    return re.sub(r"\s+", " ", "".join(program.module.text[slice(*step.span)] for step in steps))
