"""A quick look at many small modules in one compilation. What looks wrong is then confirmed alone, in a real run.

Nearly all of XLA's time goes into machine code. So its passes are checked without any: the optimised modules are
interpreted.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from kernvet import hlo
from kernvet.compilers import xla_inputs
from kernvet.compilers.isolation.example import Example, Failure, named, portable
from kernvet.executors import targets, xla
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz.distributions import BY_LABEL
from kernvet.fuzz.expectation import expect
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.trial import Trial
from kernvet.hlo import building, editing, survey
from kernvet.spec.dtypes import Array
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.values.bounds import Bounds
from kernvet.values.bounds.accuracy import OF_XLA
from kernvet.values.bounds.records import OVERFLOW

# A loop that takes longer than this to interpret was made endless by a pass.
_SECONDS_FOR_A_MODULE = 10.0
_DEFINED = re.compile(r"%(m\d+v\d+)[.\d]* = ")
LARGE = 1 << 14
_ON_SMALL = (BY_LABEL["small integers"], xla_inputs.EDGES, xla_inputs.MIXED)
_ON_LARGE = (BY_LABEL["signs"],)
_WHEN_STRICT = (BY_LABEL["NaN"], BY_LABEL["infinite"])


@dataclass(eq=False)
class Subject:
    program: HloProgram
    # Each is a set of inputs, as XLA takes them.
    draws: Sequence[Sequence[Array]]
    # Whether a difference in NaNs and infinities counts.
    strict: bool = False
    # The draw, or for a failure to compile the first, that deserves a real run.
    draw_to_confirm: int | None = None
    is_refused: bool = False
    # For each instruction that a pass removed or replaced: the pass, and the instruction.
    rewrites: list[tuple[str, hlo.Instruction]] = field(default_factory=list)
    optimized: hlo.Computation | None = None

    @cached_property
    def _exact(self) -> list[list[Array]]:
        module = self.program.module
        return [Example(module, arrays).values([module.entry.root], Deadline()) for arrays in self.draws]

    def compare(self, draw: int, results: Sequence[Array]) -> None:
        pairs = zip(results, self._exact[draw], strict=True)
        if self.draw_to_confirm is None and any(got.tobytes() != exact.tobytes() for got, exact in pairs):
            self.draw_to_confirm = None if self._is_within_bounds(draw, results) else draw

    def _is_within_bounds(self, draw: int, results: Sequence[Array]) -> bool:
        domain = Bounds(OF_XLA[targets.current().device])
        try:
            expectation = expect(self.program, domain, named(self.program, self.draws[draw]), Deadline())
        except Undecided:
            return True
        for expected, result in zip(expectation.outputs.values(), results, strict=True):
            got = np.stack([result.real, result.imag], -1) if result.dtype.kind == "c" else result
            at_limits = (expected.enclosure.flags & OVERFLOW != 0) | ~np.isfinite(expected.enclosure.mid)
            if not np.all(expected.contains(got) | (at_limits & (not self.strict))):
                return False
        return True

    def confirmed(self, variant: str, deadline: Deadline) -> Failure | None:
        """What a real run of this module alone makes of the suspicion."""
        inputs = named(self.program, self.draws[self.draw_to_confirm or 0])
        judgement = Trial(self.program, None, deadline).check(inputs, variant)
        for findings, is_warning in ((judgement.findings, False), (judgement.warnings * self.strict, True)):
            if findings:
                return Failure(self.program, inputs, variant, findings[0], is_warning)
        return None


def subject_of(module: hlo.Module, seed: int, strict: bool = False) -> Subject:
    program = portable(module)
    plan = _ON_SMALL + _WHEN_STRICT * strict if survey.largest_array(module) < LARGE else _ON_LARGE
    source = InputSource(program, seed)
    with np.errstate(all="ignore"):
        drawn = [
            source.draw(each, number) or {} for number, each in enumerate(plan if program.input_names else plan[:1])
        ]
    return Subject(program, [program.arrays(inputs) for inputs in drawn], strict)


class _Batch:
    def __init__(self, subjects: Sequence[Subject]) -> None:
        self.subjects = subjects
        self.entries = [editing.renumbered(each.program.module.entry, f"m{n}") for n, each in enumerate(subjects)]
        self.program = portable(editing.side_by_side(self.entries))

    def arrays(self, draw: int) -> list[Array]:
        return [array for each in self.subjects for array in each.draws[draw % len(each.draws)]]

    def shares(self) -> Iterator[tuple[Subject, slice]]:
        start = 0
        for subject in self.subjects:
            stop = start + len(subject.program.output_names)
            yield subject, slice(start, stop)
            start = stop


def check_passes(subjects: Sequence[Subject], deadline: Deadline) -> None:
    """Also notes what was rewritten, and into what."""

    def attempt(batch: _Batch, deadline: Deadline) -> None:
        stages = xla.after_each_pass(batch.program, deadline)
        _note_rewrites(batch, stages)
        entry = stages[-1].program.module.entry
        results = list(building.arrays_of(entry.root))
        examples = [Example(stages[-1].program.module, batch.arrays(draw)) for draw in range(_draws(batch))]
        for subject, share in batch.shares():
            subject.optimized = building.computation("optimized", (), building.result("all", results[share]))
            for draw, example in enumerate(examples[: len(subject.draws)]):
                try:
                    subject.compare(draw, example.values(results[share], Deadline.after(_SECONDS_FOR_A_MODULE)))
                except (Undecided, Unsupported):
                    subject.draw_to_confirm = draw
                    break

    _halving(subjects, attempt, deadline)


def check_code(subjects: Sequence[Subject], variant: str, deadline: Deadline) -> None:
    def attempt(batch: _Batch, deadline: Deadline) -> None:
        for draw in range(_draws(batch)):
            outcome = xla.execute(batch.program, named(batch.program, batch.arrays(draw)), deadline, variant)
            if outcome.faults:
                raise Undecided(outcome.faults[0].message)
            results = batch.program.results(cast(Mapping[str, Array], outcome.outputs))
            for subject, share in batch.shares():
                if draw < len(subject.draws):
                    subject.compare(draw, results[share])

    _halving(subjects, attempt, deadline)


def _draws(batch: _Batch) -> int:
    return max(len(subject.draws) for subject in batch.subjects)


def _halving(subjects: Sequence[Subject], attempt: Callable[[_Batch, Deadline], None], deadline: Deadline) -> None:
    """A batch that XLA refuses, or fails on, is split until the module that it minds stands alone."""
    if not subjects:
        return
    try:
        attempt(_Batch(subjects), deadline.allot(budget.SCREENING_A_BATCH))
    except (Undecided, Unsupported, InputError) as error:
        deadline.check("checking a batch of modules")
        if len(subjects) > 1:
            _halving(subjects[: len(subjects) // 2], attempt, deadline)
            _halving(subjects[len(subjects) // 2 :], attempt, deadline)
        elif isinstance(error, Undecided):
            subjects[0].draw_to_confirm = 0
        else:
            subjects[0].is_refused = True


def _note_rewrites(batch: _Batch, stages: Sequence[xla.Stage]) -> None:
    """A name that is gone after a pass belonged to an instruction that the pass rewrote."""
    owners = {
        instruction.name: (subject, instruction)
        for subject, entry in zip(batch.subjects, batch.entries, strict=True)
        for instruction in entry.instructions
    }
    alive = set(_DEFINED.findall(stages[0].text))
    for stage in stages[1:]:
        left = set(_DEFINED.findall(stage.text))
        for name in sorted((alive - left) & owners.keys()):
            owners[name][0].rewrites.append((stage.name, owners[name][1]))
        alive &= left
