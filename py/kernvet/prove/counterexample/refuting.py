"""Real runs, the only source of findings."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from kernvet import executors
from kernvet.frontends.pairing import PairedReference
from kernvet.frontends.program import Program
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz import reproducer
from kernvet.fuzz.glance import Glance
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.plan import Plan
from kernvet.fuzz.previews import Previews, Wanted
from kernvet.fuzz.shrink import simplify
from kernvet.fuzz.trial import Judgement, Trial
from kernvet.prove.batch.recording import Replayed
from kernvet.prove.smt.solver import Assignment
from kernvet.prove.symbolic import SymbolicRun
from kernvet.spec import dtypes
from kernvet.spec.dtypes import S8, U8, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support import budget
from kernvet.support.errors import Undecided
from kernvet.values.outcome import Outcome

_FIRST_RUNS = 2
# From this many input cells, runs are few, and fewer still if one warp does all of the reference's work.
_LARGE = 1 << 14
_WARP = 32
# With more threads or fewer cells, interpreting a program is as quick as replaying it.
_THREADS_WORTH_A_REPLAY = 256
_CELLS_WORTH_A_REPLAY = 1024
_RUNS_TO_SIMPLIFY_A_LARGE_CASE = 1
_WIDER_RUNS = 24
_BYTES = 256
_LARGE_INPUT = 1000.0
_STRESSES = (partial(np.multiply, 512.0), partial(np.add, -_LARGE_INPUT), partial(np.add, _LARGE_INPUT))
_SCALES = (2.0**-7, 2.0**7, 2.0**-14, 2.0**11, 2.0**-22, 2.0**-32)


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.buffer, *((site.file, site.line) for site in finding.sites)


class _RationedTrial(Trial):
    runs_left = math.inf
    is_hasty = False
    # The same two programs, replayed. Their bounds are no wider, so what passes there would pass here.
    replayed: Trial | None = None

    _latest: tuple[Mapping[str, Array], Outcome] | None = None

    def execute(self, inputs: Mapping[str, Array], variant: str = "") -> Outcome:
        """A run with nothing to report serves again."""
        if not variant and self._latest and self._latest[0] is inputs:
            return self._latest[1]
        real = super().execute(inputs, variant)
        self._latest = None if variant or real.faults or real.discarded else (inputs, real)
        return real

    def judge(self, inputs: Mapping[str, Array], real: Outcome, variant: str = "", thorough: bool = True) -> Judgement:
        if self.replayed and not (real.faults or real.discarded):
            found = self.replayed.judge(inputs, real, variant, thorough)
            if found.is_clean:
                return found
        return super().judge(inputs, real, variant, thorough)

    def check(self, inputs: Mapping[str, Array], variant: str = "", thorough: bool = True) -> Judgement:
        if self.runs_left < math.inf and not any(array.any() for array in inputs.values()):
            raise Undecided("zeros seldom keep a fault, and are not worth one of a few runs")
        self.runs_left -= 1
        if self.runs_left < 0:
            raise Undecided("no more runs are allowed")
        return super().check(inputs, variant, thorough and not self.is_hasty)


def _has_few_threads(program: Program | None, most: int) -> bool:
    own = program.inner if isinstance(program, PairedReference) else program
    return isinstance(own, PtxProgram) and math.prod(own.case.grid + own.case.block) <= most


class Runs:
    def __init__(self, program: Program, reference: Program | None, settings: Settings) -> None:
        self._program = program
        self._settings = settings
        self._trial = _RationedTrial(program, reference, settings.deadline)
        cells = sum(buffer.size for buffer in program.case.buffers if buffer.is_input)
        self._is_large = cells >= _LARGE
        self._is_slow = self._is_large and _has_few_threads(reference, _WARP)
        # Whether the first inputs have yet to be compared thoroughly.
        self._is_postponed = self._is_slow or (self._is_large and not program.kernel.strict)
        source = InputSource(program, settings.seed, reference)
        has_few = _has_few_threads(reference, _THREADS_WORTH_A_REPLAY) and not runs_on_xla(program.kernel)
        self._may_replay, self._awaits_recording = has_few and cells >= _CELLS_WORTH_A_REPLAY, False
        self._source = source
        self._plan, self._glance = Plan(self._trial, source, source.fixed), Glance(self._trial)
        self._allowed = source.allows
        self.fixed: Mapping[str, Array] = source.fixed
        self._samples = (inputs for _, inputs in source)
        self._ordinary = next(self._samples)
        free = {name: array for name, array in self._ordinary.items() if name not in self.fixed}
        self._floats = [name for name, array in free.items() if dtypes.is_float(array.dtype)]
        self.assumptions: dict[str, None] = {}
        self._searched = False
        self._found: dict[tuple[object, ...], tuple[Mapping[str, Array], Finding]] = {}
        self._warnings: dict[tuple[object, ...], tuple[Mapping[str, Array], Finding]] = {}
        self._remarks: dict[tuple[object, ...], tuple[Mapping[str, Array], Finding]] = {}

    @property
    def findings(self) -> list[Finding]:
        return [finding for _, finding in self._found.values()]

    @property
    def warnings(self) -> list[Finding]:
        return [warning for _, warning in self._warnings.values()]

    @property
    def failed(self) -> bool:
        """A known finding does not count, lest it hide another."""
        return not all(map(self._settings.excused, self.findings))

    def start(self) -> bool:
        """A result that looks right is judged once the proof's run has been recorded, where that makes it cheaper."""
        if self._may_replay:
            with self._for_first_runs():
                self._awaits_recording = self._glance.looks_right(self._ordinary, self._trial.execute(self._ordinary))
        return not self._awaits_recording and self._first_runs()

    def record(self, run: SymbolicRun) -> bool:
        """From now on both sides are replayed from this run, if they can be."""
        if not self._awaits_recording:
            return self.failed
        trial = self._trial
        assert trial.reference and run.theirs
        if (theirs := Replayed(trial.reference, run.terms, run.theirs, self.fixed)).recording:
            trial.replayed = Trial(Replayed(self._program, run.terms, run.ours, self.fixed), theirs, trial.deadline)
            self._plan, self._glance = Plan(trial.replayed, self._source, self.fixed), Glance(trial.replayed)
        return self.catch_up()

    def catch_up(self) -> bool:
        """Makes the first runs, if they are still waiting for a recording."""
        was_waiting, self._awaits_recording = self._awaits_recording, False
        return self._first_runs() if was_waiting else self.failed

    def _first_runs(self) -> bool:
        more = itertools.islice(self._samples, 0 if self._is_large else _FIRST_RUNS - 1)
        with self._for_first_runs():
            return any(map(self._screen if self._is_slow else self._check, itertools.chain([self._ordinary], more)))
        return self.failed

    @contextlib.contextmanager
    def _for_first_runs(self) -> Iterator[None]:
        """Runs that are too slow wait until the proof has been tried."""
        self._trial.deadline = self._settings.deadline.allot(budget.FIRST_RUNS)
        self._trial.is_hasty = self._is_postponed
        try:
            yield
        except Undecided:
            if self._trial.deadline.seconds_left:
                raise
            self._is_postponed = True
        finally:
            self._trial.deadline, self._trial.is_hasty = self._settings.deadline, False

    def search(self) -> bool:
        """The other distributions, then each float input scaled, for what ordinary inputs hide inside rounding."""
        if self.catch_up() or self._searched:
            return self.failed
        self._searched = True
        floats = self._floats
        choices = [floats] + ([[name] for name in floats[:4]] if len(floats) > 1 else [])
        scaled = (self._changed(names, partial(np.multiply, scale)) for names in choices if names for scale in _SCALES)
        samples = itertools.chain(
            self._postponed(),
            itertools.islice(self._samples, _WIDER_RUNS),
            filter(self._allowed, itertools.chain(scaled, self._with_every_byte())),
        )
        return self.failed or self._in_other_order() or any(map(self._check, samples)) or self.in_floats()

    def _in_other_order(self) -> bool:
        variant, inputs = executors.OTHER_ORDER, self._ordinary
        if variant not in executors.variants(self._program):
            return False
        for finding in self._trial.check(inputs, variant).findings:
            self._found.setdefault(_identity(finding), (inputs, finding))
        return self.failed

    def _postponed(self) -> list[Mapping[str, Array]]:
        was_postponed, self._is_postponed = self._is_postponed, False
        return [self._ordinary] if was_postponed else []

    def _with_every_byte(self) -> Iterator[dict[str, Array]]:
        for name, array in self._ordinary.items():
            if name not in self.fixed and array.dtype in (S8, U8) and array.size >= 4:
                for start in range(0, _BYTES, array.size):
                    values = np.arange(start, start + array.size).astype(array.dtype).reshape(array.shape)
                    yield {**self._ordinary, name: values}

    def stress(self, exposed: Sequence[tuple[str, int]] = ()) -> bool:
        """Large inputs of each sign, and a large one alone in cells that an exponential is `exposed` to."""
        spikes = [
            {cell: size}
            for cell in dict.fromkeys([*exposed[:1], *exposed[-1:]])
            for size in (_LARGE_INPUT, -_LARGE_INPUT)
        ]
        samples = itertools.chain(
            map(self._assigned, spikes), (self._changed(self._floats, change) for change in _STRESSES)
        )
        run = self._screen_after_proof if self._is_large else self._check
        return any(map(run, filter(self._allowed, samples)))

    def in_floats(self, is_polynomial: bool = False, is_narrow: bool = True, is_proved: bool = False) -> bool:
        """What a proof over the reals cannot see: cancellation, a narrow type's range, masks and garbage."""
        runs = self._plan.for_polynomials(is_narrow) if is_polynomial else self._plan.numerics()
        variant = executors.UNCHECKED if is_proved and self._takes_one_path else ""
        wanted = Wanted([variant], exact=self._trial.replayed is None)
        screen = self._screen_after_proof if is_proved else self._screen
        with Previews(self._trial, self._settings.cores) as previews:
            return any(screen(run.inputs) for run in previews.of(runs, lambda run: wanted))

    def replay(self, assignment: Assignment) -> bool:
        """The other cells are ordinary, or else all like the model's, in case `assume` ties them to it.

        A model's floats are often alike, which can hide a wrong index, so its integers are also tried alone.
        """
        whole = {cell: value for cell, value in assignment.items() if cell[0] in self._ordinary}
        integers = {cell: value for cell, value in whole.items() if cell[0] not in self._floats}
        for cells in (whole, integers) if integers and integers != whole else (whole,):
            inputs = next(filter(self._allowed, (self._assigned(cells, fills) for fills in (False, True))), None)
            if inputs is not None and self._check(inputs):
                break
        return self.failed

    def _assigned(self, assignment: Assignment, fills: bool = False) -> dict[str, Array]:
        inputs = {name: np.array(array) for name, array in self._ordinary.items()}
        for name, value in {name: value for (name, _), value in assignment.items()}.items() if fills else ():
            inputs[name][...] = value
        for (name, flat_index), value in assignment.items():
            inputs[name].flat[flat_index] = value
        return inputs

    def confirm_lost_rounding(self, why: str) -> bool:
        """To a run this is excess precision. It is a failure once the rounding is known to matter."""
        for inputs in self._postponed():
            self._check(inputs)
        for noted in (self._remarks, self._warnings):
            for identity, (_, finding) in list(noted.items()):
                if finding.kind == Kind.LOST_ROUNDING:
                    finding.details.append(why)
                    self._found[identity] = noted.pop(identity)
        return self.failed

    def save(self) -> None:
        for inputs, finding in self._found.values():
            reproducer.save(self._settings.out, self._program, inputs, finding)

    def _changed(self, names: Sequence[str], change: Callable[[Array], Array]) -> dict[str, Array]:
        inputs = dict(self._ordinary)
        with np.errstate(over="ignore", under="ignore"):
            for name in names:
                inputs[name] = np.asarray(change(inputs[name].astype(np.float64))).astype(inputs[name].dtype)
        return inputs

    def inputs_for(self, finding: Finding) -> Mapping[str, Array]:
        return next(inputs for inputs, found in self._found.values() if found is finding)

    @property
    def _takes_one_path(self) -> bool:
        """Whether the kernel makes the same accesses on every input, NaN included, which the proof has then covered."""
        ours = self._trial.replayed and self._trial.replayed.program
        is_plain = isinstance(self._program, PtxProgram) and not any(
            each.partial for each in self._program.case.outputs
        )
        return is_plain and isinstance(ours, Replayed) and ours.recording is not None

    def _screen_after_proof(self, inputs: Mapping[str, Array]) -> bool:
        """Looking for races takes most of a run's time. If anything is amiss without, the run is made again with it."""
        if self._takes_one_path and (replayed := self._trial.replayed):
            real = self._trial.execute(inputs, executors.UNCHECKED)
            if self._glance.suffices(inputs, real) or replayed.judge(inputs, real, thorough=False).is_clean:
                return self.failed
        return self._screen(inputs)

    def _screen(self, inputs: Mapping[str, Array]) -> bool:
        """Bounds the reference only if a glance at the result leaves doubt."""
        real = self._trial.execute(inputs)
        if self._glance.suffices(inputs, real):
            return self.failed
        return self._note(inputs, self._trial.judge(inputs, real, thorough=False))

    def _check(self, inputs: Mapping[str, Array]) -> bool:
        return self._note(inputs, self._trial.check(inputs))

    def _note(self, inputs: Mapping[str, Array], judgement: Judgement) -> bool:
        if inputs is self._ordinary and not judgement.findings:
            self._glance.calibrate(inputs, judgement.outputs)
        for remark in judgement.remarks:
            self._remarks.setdefault(_identity(remark), (inputs, remark))
        self.assumptions.update(dict.fromkeys(judgement.assumptions))
        for warning in judgement.warnings:
            self._warnings.setdefault(_identity(warning), (inputs, warning))
        for finding in judgement.findings:
            if _identity(finding) not in self._found:
                self._trial.runs_left = _RUNS_TO_SIMPLIFY_A_LARGE_CASE if self._is_large else math.inf
                self._found[_identity(finding)] = simplify(self._trial, inputs, finding)
                self._trial.runs_left = math.inf
        return self.failed
