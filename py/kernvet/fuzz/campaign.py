"""The fuzz test of one case: which runs to make, and what to do with a failure."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping

from kernvet import executors, frontends
from kernvet.frontends.program import Program
from kernvet.frontends.table import Runner, runner_of
from kernvet.fuzz import reproducer, shrink, wording
from kernvet.fuzz.distributions import LEVEL_ROWS, ORDINARY, WIDE_INTEGERS, WIDE_SCALARS
from kernvet.fuzz.glance import Glance
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.oracle import Difference
from kernvet.fuzz.plan import Plan, Run
from kernvet.fuzz.previews import Previews, Wanted
from kernvet.fuzz.random_outputs import Sampling
from kernvet.fuzz.tally import Tally
from kernvet.fuzz.trial import Judgement, Trial
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, case_is_ok
from kernvet.support.deadlines import now
from kernvet.support.errors import InputError, Undecided
from kernvet.values.outcome import Outcome

# Work is counted in elements computed, so that a seed makes the same runs on any machine.
_WORK_BUDGET = 40_000_000
_WORK_PER_CELL = 20
_MIN_DRAWS = 6
_VALUE_KINDS = (Kind.WRONG_VALUE, Kind.SPECIAL_VALUE)
_THOROUGH_DRAWS = 2
_DRAWS_PER_VARIANT = 2
_REPEATS_ON_XLA = 2
# An extreme integer may be a loop's count. Such a run is dropped once it takes this much longer than the first.
_PATIENCE = 50
_MIN_PATIENCE_SECONDS = 10
_PATIENCE_FOR_WIDE_INTEGERS = 10
_MIN_SECONDS_FOR_WIDE_INTEGERS = 2


# Traces a failing run to its cause in the compiler, if that is where it lies.
Isolator = Callable[[Program, Mapping[str, Array], str, Finding, Settings], Isolation | None]


def check_case(kernel: Kernel, case: Case, settings: Settings, isolate: Isolator | None = None) -> CaseResult:
    program = frontends.load(kernel, case)
    reference = frontends.load_reference(program)
    if reference is None or (inputs := _inputs_if_random(program, reference, settings)) is None:
        return Campaign(Trial(program, reference, settings.deadline, settings.executor), settings, isolate).run()
    trial = Trial(program, None, settings.deadline, settings.executor)
    if not case_is_ok(result := Campaign(trial, settings).run()):
        return result
    sampling = Sampling(trial, reference, inputs, settings.seed)
    sampling.add_to(result)
    if result.findings:
        reproducer.save(settings.out, program, sampling.inputs, result.findings[0])
    return result


def _inputs_if_random(program: Program, reference: Program, settings: Settings) -> dict[str, Array] | None:
    if reference.kernel.language is not Language.TORCH:
        return None
    inputs = InputSource(program, settings.seed).draw(ORDINARY, 0)
    return inputs if inputs is not None and reference.is_random(inputs, settings.deadline) else None


class Campaign:
    def __init__(self, trial: Trial, settings: Settings, isolate: Isolator | None = None) -> None:
        self._trial, self._settings, self._isolate = trial, settings, isolate
        self._plan = Plan(trial, InputSource(trial.program, settings.seed, trial.reference))
        self._glance = Glance(trial)
        self._tally = Tally(trial)
        self._cells = sum(buffer.size for buffer in trial.program.case.buffers)
        self._work = 0
        self._first_seconds: float | None = None
        self._least_seconds = math.inf
        self._has_failed = self._scalars_are_counts = False
        self._isolations: list[Isolation] = []

    def run(self) -> CaseResult:
        with Previews(self._trial, self._settings.cores) as previews:
            self._try_all(previews.of(self._plan.runs(), self._wanted))
        result = self._tally.result()
        result.fuzzing.isolations.extend(self._isolations)
        return result

    def _wanted(self, run: Run) -> Wanted | None:
        """Wide integers may make a run endless, and an input made small may have to be judged thoroughly."""
        if self._is_skipped(run) or run.distribution in (WIDE_INTEGERS, *WIDE_SCALARS):
            return None
        glances = run.is_stress or self._is_spent(run)
        return Wanted(self._variants(run), glances, not glances and not run.smallness, self._is_thorough(run))

    def _variants(self, run: Run) -> tuple[str, ...]:
        """What ptxas fuses shows on ties and large values, so those variants get every draw."""
        if run.number < _DRAWS_PER_VARIANT:
            return tuple(executors.variants(self._trial.program))
        if runner_of(self._trial.program.kernel) in (Runner.XLA, Runner.NATIVE):
            return ("",)
        return tuple(each for each in executors.variants(self._trial.program) if each != executors.OTHER_ORDER)

    def _is_skipped(self, run: Run) -> bool:
        return (run.is_repeat and self._is_spent(run)) or (
            run.distribution in WIDE_SCALARS and self._scalars_are_counts
        )

    def _is_thorough(self, run: Run) -> bool:
        return run.number < _THOROUGH_DRAWS or (run.vouches and not self._tally.is_enough)

    def _try_all(self, runs: Iterator[Run]) -> None:
        for run in runs:
            if self._is_skipped(run):
                continue
            started = now()
            try:
                self._try(run)
            except Undecided:
                if self._tally.findings:
                    break
                raise
            if self._has_failed:
                break
            if self._trial.preview is None:
                self._least_seconds = min(self._least_seconds, now() - started)
            if self._first_seconds is None:
                self._first_seconds = self._least_seconds

    def _is_spent(self, run: Run) -> bool:
        """A costly case still gets every kind of input, but only once, and with a glance at the result."""
        is_needed = run.number < _MIN_DRAWS or (run.vouches and not self._tally.is_enough)
        return self._work > _WORK_BUDGET and not is_needed

    def _try(self, run: Run) -> None:
        thorough = self._is_thorough(run)
        if self._trial.runs_on_xla and not self._ends_in_time(run, thorough):
            return
        repeats = _REPEATS_ON_XLA if self._trial.runs_on_xla and run.number < _THOROUGH_DRAWS else 0
        first: Judgement | None = None
        for variant in itertools.chain([""] * repeats, self._variants(run)):
            if (judgement := self._judge(run, variant, thorough)) is None:
                return
            if first is None:
                first = judgement
                self._work += judgement.work + _WORK_PER_CELL * self._cells
            elif not variant:
                judgement.warnings += self._instabilities(first, judgement)
            for warning in self._tally.count(judgement, run.label, variant, run.vouches):
                warning.details.append(f"on {run.label} inputs")
                if self._trial.program.kernel.strict:
                    reproducer.save(self._settings.out, self._trial.program, run.inputs, warning)
            for finding in judgement.findings:
                if not any(shrink.is_same(finding, seen) for seen in self._tally.findings):
                    self._report(finding, run, variant)
            if self._has_failed:
                return

    def _judge(self, run: Run, variant: str, thorough: bool) -> Judgement | None:
        """None if the inputs turn out to be no fair ones."""
        if run.distribution not in (WIDE_INTEGERS, *WIDE_SCALARS) or self._trial.runs_on_xla:
            return self._check(run, variant, thorough)
        try:
            with self._within(max(_MIN_SECONDS_FOR_WIDE_INTEGERS, _PATIENCE_FOR_WIDE_INTEGERS * self._least_seconds)):
                judgement = self._check(run, variant, thorough)
        except (Undecided, InputError):
            self._settings.deadline.check("fuzzing")
            judgement = Judgement(findings=[Finding(kind=Kind.TIMEOUT)])
        kinds, is_scalar = {each.kind for each in judgement.findings}, run.distribution in WIDE_SCALARS
        self._scalars_are_counts |= is_scalar and Kind.TIMEOUT in kinds
        # In C an overflow stops the run before it can give a wrong value.
        may_overflow = is_scalar or self._trial.program.kernel.language == Language.CC
        return judgement if kinds <= {*_VALUE_KINDS, *[Kind.UNDEFINED_VALUE] * may_overflow} else None

    def _check(self, run: Run, variant: str, thorough: bool) -> Judgement:
        trial, real = self._trial, self._trial.execute(run.inputs, variant)
        swamped = self._tally.swamped(real.outputs, run.smallness) if run.smallness else []
        if (run.is_stress or self._is_spent(run)) and not swamped and self._glance.suffices(run.inputs, real):
            return trial.faults(run.inputs, real)
        judgement = trial.judge(run.inputs, real, variant, thorough or bool(swamped))
        self._tally.require(swamped, judgement, run.label)
        if run.distribution is ORDINARY and not judgement.findings:
            self._glance.calibrate(run.inputs, judgement.outputs)
        return judgement

    @contextlib.contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        deadline = self._settings.deadline
        self._trial.deadline = deadline.within(seconds)
        try:
            yield
        finally:
            self._trial.deadline = deadline

    def _ends_in_time(self, run: Run, thorough: bool) -> bool:
        """Whether the module as written finishes on these inputs. If it does not, that is no fault of XLA's."""
        if self._first_seconds is None:
            return True
        try:
            with self._within(max(_MIN_PATIENCE_SECONDS, _PATIENCE * self._first_seconds)):
                self._trial.expectation(run.inputs, thorough)
        except Undecided:
            self._settings.deadline.check("fuzzing")
            return False
        return True

    def _instabilities(self, first: Judgement, again: Judgement) -> Iterator[Finding]:
        """Sums may be taken in any order, so a change that stays within bounds is only a warning."""
        for buffer in self._trial.program.case.outputs if first.outputs and again.outputs else ():
            before, after = first.outputs[buffer.name], again.outputs[buffer.name]
            changed = (before != after) & ((before == before) | (after == after))
            if changed.any():
                difference = Difference(Kind.NONDETERMINISM, changed, "The inputs and the executable were the same.")
                yield wording.at_cell(buffer, difference, Outcome(), "changes from one run to the next")

    def _report(self, finding: Finding, run: Run, variant: str) -> None:
        trial, inputs, origin = self._trial, run.inputs, f"found on {run.label} inputs"
        if (
            finding.kind == Kind.TIMEOUT
            and self._settings.deadline.seconds_left == 0
            and self._first_seconds is not None
        ):
            raise Undecided("ran out of time while fuzzing", remedy="Use smaller sizes, or allow more time.")
        if not self._settings.excused(finding):
            # Further findings of the same run are mostly consequences of the first.
            if not self._has_failed:
                smaller = run.distribution and shrink.smaller_sizes(
                    trial, run.distribution, finding, self._settings, variant
                )
                if smaller:
                    trial, inputs, finding = smaller
                    origin += f", and shown at the smaller sizes {trial.program.case.name}"
                inputs, finding = shrink.simplify(trial, inputs, finding, variant)
            self._has_failed = True
        if finding.kind in _VALUE_KINDS:
            finding.details.extend(wording.describe_inputs(inputs))
        finding.details.append(origin)
        if run.distribution is LEVEL_ROWS and finding.kind == Kind.SPECIAL_VALUE:
            finding.details.append("A variance taken in one pass can round to below zero.")
        reproducer.save(self._settings.out, trial.program, inputs, finding)
        if self._isolate and (found := self._isolate(trial.program, inputs, variant, finding, self._settings)):
            self._isolations.append(found)
        self._tally.findings.append(finding)
