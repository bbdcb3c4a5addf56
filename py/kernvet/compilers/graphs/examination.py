"""Runs one module on XLA as often as its size allows, and judges each run."""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from kernvet.compilers import xla_inputs
from kernvet.compilers.graphs import widening
from kernvet.compilers.isolation import Failure
from kernvet.executors import xla
from kernvet.executors.xla_variants import ADVISORY, REPEATED
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz import reproducer, shrink, wording
from kernvet.fuzz.distributions import Distribution
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.oracle import Difference
from kernvet.fuzz.tally import Tally
from kernvet.fuzz.trial import Judgement, Trial
from kernvet.hlo import survey
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

# Work is counted by `survey.cost`, so that a seed makes the same runs on any machine.
_WORK_FOR_A_MODULE = 60_000_000
_COST_OF_A_RUN = 400_000
_FEWEST_DRAWS = 3
# Above this, a result is first compared with the exact one, which is ten times cheaper to work out than bounds.
_COSTLY = 1_000_000
_MOST_TO_CAP = 12_000_000
# The bounds of a larger array, and the comparison with them, take more than 2 GB.
_LARGEST_TO_BOUND = 1 << 23
_DRAWS_REPEATED = 3
# How long the interpreter may spend in a module's loops, whose counts may depend on the inputs.
_PATIENCE_SECONDS = 8.0
_MOST_DRAWS_DROPPED = 2
# A module that has ended before is taken to hang only if it is given this long.
_SECONDS_FOR_A_HANG = 30.0


class _Draw(NamedTuple):
    label: str
    inputs: Mapping[str, Array]
    vouches: bool


class Examination:
    """`report` is given each new failure, and says whether to go on.

    Only a module that the user declared is expected to end on ordinary inputs, since others take no `assume`.
    """

    def __init__(
        self, program: HloProgram, settings: Settings, report: Callable[[Failure], bool], is_declared: bool = False
    ) -> None:
        self._is_declared = is_declared
        self._program, self._settings, self._report = program, settings, report
        self._trial = Trial(program, None, settings.deadline)
        self._source = InputSource(program, settings.seed)
        self._cost = survey.cost(program.module)
        self._has_loop = survey.has_loop(program.module)
        self._can_bound = survey.largest_array(program.module) <= _LARGEST_TO_BOUND
        self._dropped = self._work = 0
        self._seen: list[Finding] = []
        self._accepted: tuple[_Draw, Judgement] | None = None
        self.tally = Tally(self._trial)
        self.has_failed = False

    def as_a_module(self) -> None:
        """Every kind of input, then every compiler variant. Raises Undecided if time runs out."""
        count = max(_FEWEST_DRAWS, _WORK_FOR_A_MODULE // (self._cost + _COST_OF_A_RUN))
        plan = list(itertools.islice(itertools.cycle(xla_inputs.FOR_A_MODULE), count))
        for number, draw in enumerate(self._draws(plan)):
            thorough = number < 2 or (draw.vouches and number < 8 and not self.tally.is_enough)
            self._try(draw, ["", "", REPEATED] if number < _DRAWS_REPEATED else [""], thorough)
            # Loops and sorts cost more than their size shows.
            if self._work > _WORK_FOR_A_MODULE and number + 1 >= _FEWEST_DRAWS:
                count = number + 1
                break
        for draw in () if self.has_failed else self._from_wide_runs():
            self._try(draw, [""], thorough=True)
            if self.has_failed:
                return
        if self.has_failed:
            return
        variants = [name for name in xla.variants(self._program)[1:] if name != REPEATED]
        variants += [] if xla.runs_as_written(self._program) else [ADVISORY]
        # The variants share each draw, and so its bounds.
        for draw in self._draws(plan[: max(1, count // (2 * len(variants)))]):
            self._try(draw, variants, thorough=False)

    def as_a_fusion(self, variant: str) -> None:
        """Until nearly all of its cells are judged. A small one gets at least three kinds of input."""
        # Sums of ones are exact in any order, which is the only way to judge what is too large to bound.
        plan = xla_inputs.FOR_A_FUSION[0 if self._can_bound else 1 :]
        for number, draw in enumerate(self._draws(plan)):
            self._try(draw, ["", *([variant], [REPEATED], [])[min(number, 2)]], thorough=number < 2)
            if self.tally.is_enough and (number >= 2 or self._cost > _COSTLY):
                break

    def _draws(self, plan: Sequence[Distribution]) -> Iterator[_Draw]:
        corpus = (_Draw(label, inputs, True) for label, inputs in self._source.corpus())
        for draw in itertools.chain(corpus, self._generated(plan if self._program.case.inputs else plan[:1])):
            yield draw
            if self.has_failed or self._dropped > _MOST_DRAWS_DROPPED:
                return

    def _generated(self, plan: Sequence[Distribution]) -> Iterator[_Draw]:
        for number, distribution in enumerate(plan):
            drawn = self._source.draw(distribution if self._can_bound else xla_inputs.repeating(distribution), number)
            if drawn is not None:
                yield _Draw(distribution.label, drawn, distribution.vouches)

    def _from_wide_runs(self) -> Iterator[_Draw]:
        for inputs in () if self._source.fixed else widening.telling_inputs(self._program, self._settings):
            if len(inputs) == len(self._program.case.inputs) and self._source.allows(inputs):
                yield _Draw("chosen", inputs, vouches=False)

    def _try(self, draw: _Draw, variants: Sequence[str], thorough: bool) -> None:
        deadline = self._settings.deadline
        if self._has_loop and (self.tally.runs or not self._is_declared) and not self._ends(draw.inputs):
            self._dropped += 1
            return
        for variant in variants:
            if variant and not xla.compiles(self._program, variant, deadline):
                continue
            seconds = deadline.seconds_left
            judgement = self._judge(draw, variant, thorough)
            if self.tally.runs and seconds < _SECONDS_FOR_A_HANG and any(map(_is_a_hang, judgement.findings)):
                deadline.check("fuzzing")
            if variant == ADVISORY:
                about_values = [finding for finding in judgement.findings if finding.buffer]
                judgement = Judgement(warnings=about_values, work=judgement.work)
            self._work += judgement.work
            for warning in self.tally.count(judgement, draw.label, variant, draw.vouches):
                warning.details.append(f"on {draw.label} inputs")
                if self._program.kernel.strict:
                    reproducer.save(self._settings.out, self._program, draw.inputs, warning)
            for finding in judgement.findings:
                if not self.has_failed and not any(shrink.is_same(finding, seen) for seen in self._seen):
                    self._seen.append(copy.deepcopy(finding))
                    finding.details.append(f"found on {draw.label} inputs")
                    self.has_failed = not self._report(Failure(self._program, draw.inputs, variant, finding))
            if self.has_failed:
                return

    def _ends(self, inputs: Mapping[str, Array]) -> bool:
        """Whether the module as written finishes on these inputs. If it does not, that is no fault of XLA's."""
        try:
            return not self._program.interpret(EXACT, inputs, self._patience()).faults
        except Undecided:
            self._settings.deadline.check("fuzzing")
            return False

    def _patience(self) -> Deadline:
        deadline = self._settings.deadline
        return deadline.within(_PATIENCE_SECONDS) if self._has_loop else deadline

    def _judge(self, draw: _Draw, variant: str, thorough: bool) -> Judgement:
        earlier = self._accepted[1] if self._accepted and self._accepted[0] is draw else None
        if earlier is None and self._cost <= _COSTLY and (self.tally.runs or not self._has_loop):
            judgement = self._bounded(draw, variant, thorough)
        else:
            real = xla.execute(self._program, draw.inputs, self._settings.deadline, variant)
            outputs = cast(Mapping[str, Array], real.outputs)
            if real.faults:
                return Judgement(findings=list(real.faults))
            if earlier and not any(_differing(outputs[name], earlier.outputs[name]).any() for name in outputs):
                return Judgement(outputs=outputs)
            judgement = self._exactly(draw, outputs) or self._bounded(draw, variant, thorough)
            if earlier and variant in ("", REPEATED) and not judgement.findings:
                judgement.warnings += self._instabilities(earlier.outputs, outputs)
        if judgement.outputs and not judgement.findings and earlier is None:
            self._accepted = (draw, judgement)
        return judgement

    def _bounded(self, draw: _Draw, variant: str, thorough: bool) -> Judgement:
        self._trial.deadline = self._patience()
        thorough = thorough and self._cost <= _MOST_TO_CAP
        try:
            self._trial.expectation(draw.inputs, thorough)
            self._trial.deadline = self._settings.deadline
            return self._trial.check(draw.inputs, variant, thorough)
        except Undecided as obstacle:
            self._settings.deadline.check("fuzzing")
            self._dropped += _MOST_DRAWS_DROPPED + 1 if not self.tally.runs else 1
            return Judgement(obstacle=obstacle.message)

    def _exactly(self, draw: _Draw, outputs: Mapping[str, Array]) -> Judgement | None:
        """None if the result is not the exact one, and bounds can tell more."""
        try:
            exact = cast(Mapping[str, Array], self._program.interpret(EXACT, draw.inputs, self._patience()).outputs)
        except Undecided as obstacle:
            self._settings.deadline.check("fuzzing")
            self._dropped += _MOST_DRAWS_DROPPED + 1
            return Judgement(obstacle=obstacle.message)
        differing = {name: _differing(outputs[name], exact[name]) for name in exact}
        count = sum(int(np.count_nonzero(mask)) for mask in differing.values())
        looks_wrong = (_is_far(outputs[name][mask], exact[name][mask]) for name, mask in differing.items())
        if not exact or (count and (self._can_bound or any(looks_wrong))):
            return None
        judged = {name: ~mask & (outputs[name] == outputs[name]) for name, mask in differing.items()}
        obstacle_text = f"{count:,} cells differ from the exact result, and it is too large to bound" if count else ""
        return Judgement(judged=judged, obstacle=obstacle_text, outputs=outputs)

    def _instabilities(self, first: Mapping[str, Array], again: Mapping[str, Array]) -> Iterator[Finding]:
        """Sums may be taken in any order, so a change that stays within bounds is only a warning."""
        for buffer in self._program.case.outputs:
            if (changed := _differing(first[buffer.name], again[buffer.name])).any():
                difference = Difference(Kind.NONDETERMINISM, changed, "The inputs and the executable were the same.")
                yield wording.at_cell(buffer, difference, Outcome(), "changes from one run to the next")


def _differing(first: Array, second: Array) -> Array:
    """Any NaN is as good as another, but the two zeros differ."""
    if not dtypes.is_float(first.dtype):
        return np.asarray(first != second)
    bits = dtypes.unsigned_of(first.dtype)
    differing = np.asarray(first.view(bits) != second.view(bits))
    return np.asarray(differing & ((first == first) | (second == second))) if differing.any() else differing


def _is_far(got: Array, exact: Array) -> bool:
    """Whether it is worth the memory to ask if rounding explains the difference."""
    if not dtypes.is_float(got.dtype) or not got.size:
        return bool(got.size)
    got, exact = got.astype(np.float32), exact.astype(np.float32)
    with np.errstate(all="ignore"):
        return not np.all(np.abs(got - exact) <= (np.abs(exact) + np.abs(exact).mean()) / 16)


def _is_a_hang(finding: Finding) -> bool:
    return finding.kind == Kind.TIMEOUT
