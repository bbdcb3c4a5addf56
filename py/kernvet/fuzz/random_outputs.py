"""The test of a kernel whose reference is random: on one input, the two must have the same distribution."""

from collections.abc import Iterator, Mapping

import numpy as np

from kernvet.frontends.program import Program
from kernvet.fuzz import two_sample
from kernvet.fuzz.expectation import precision_of
from kernvet.fuzz.trial import Trial
from kernvet.fuzz.usage import typical_size
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, is_seed
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support.errors import Undecided
from kernvet.values.exact import EXACT

_RUNS, _RUNS_FOR_FEW_CELLS, _FEW_CELLS = 512, 2048, 16
_MOST_CELLS = 4096
_ROUNDINGS = 4
# Tensor cores round to this.
_LEAST_TOLERANCE = 2.0**-9
# Stands for an infinity, and twice it for NaN.
_HUGE = 1e100


class Sampling:
    """`trial` has no reference."""

    def __init__(self, trial: Trial, reference: Program, inputs: Mapping[str, Array], seed: int) -> None:
        self._trial, self._reference, self._inputs = trial, reference, inputs
        self._case, self._rng = trial.program.case, np.random.default_rng(seed)
        self._outputs = [each for each in self._case.outputs if each.size]
        self._kept = [min(each.size, _MOST_CELLS // len(self._outputs)) for each in self._outputs]
        self.runs = _RUNS if sum(self._kept) > _FEW_CELLS else _RUNS_FOR_FEW_CELLS
        # Of the last run.
        self.inputs = inputs

    def add_to(self, result: CaseResult) -> None:
        if finding := self._finding():
            result.verdict = Verdict.FAILED
            result.findings.append(finding)
        cells = sum(self._kept)
        result.reason, result.fuzzing.runs = "", result.fuzzing.runs + self.runs
        result.fuzzing.cells, result.fuzzing.cells_judged = sum(each.size for each in self._outputs), cells
        result.fuzzing.notes.append(
            f"the reference is random, so {self.runs} runs of each were compared in distribution; "
            f"a chance that is off by {two_sample.resolution(self.runs, cells):.2f} in one cell would show"
        )

    def _finding(self) -> Finding | None:
        if not self._outputs:
            return None
        ours = []
        for seed in self._seeds():
            trial = Trial(self._trial.program.seeded(seed), None, self._trial.deadline, self._trial.executor)
            if (judgement := trial.check(self.inputs)).findings:
                return judgement.findings[0]
            ours.append(self._cells(judgement.outputs))
        deadline = self._trial.deadline
        theirs = [
            self._cells(self._reference.seeded(seed).interpret(EXACT, self.inputs, deadline).outputs)
            for seed in self._seeds()
        ]
        return self._compared(np.array(ours), np.array(theirs))

    def _seeds(self) -> Iterator[int]:
        """With each, the arguments that are seeds get new values too."""
        for _ in range(self.runs):
            self._trial.deadline.check("sampling")
            fresh = {
                name: self._rng.integers(0, min(np.iinfo(each.dtype).max, 2**31), each.shape).astype(each.dtype)
                for name, each in self._inputs.items()
                if is_seed(name, each.dtype)
            }
            self.inputs = {**self._inputs, **fresh}
            yield int(self._rng.integers(2**31))

    def _cells(self, outputs: Mapping[str, object]) -> Array:
        parts = (
            np.asarray(outputs[each.name]).ravel()[:kept] for each, kept in zip(self._outputs, self._kept, strict=True)
        )
        cells: Array = np.concatenate([each.astype(F64) for each in parts])
        return np.nan_to_num(cells, nan=2 * _HUGE, posinf=_HUGE, neginf=-_HUGE)

    def _compared(self, ours: Array, theirs: Array) -> Finding | None:
        edges = np.cumsum(self._kept)
        parts = zip(self._outputs, np.split(theirs, edges[:-1], 1), strict=True)
        gap = two_sample.difference(ours, theirs, np.concatenate([_tolerances(*each) for each in parts]))
        if gap is None:
            return None
        if (ours == ours[0]).all() and (name := _possible_seed(self._case)):
            remedy = "If it is the seed, put `seed` in its name and give it no value."
            raise Undecided(
                f"the reference is random, and the kernel's result depends on `{name}` at most", remedy=remedy
            )
        what, at = gap.statistic
        finding = Finding(kind=Kind.WRONG_VALUE, buffer=self._outputs[0].name)
        if what == "cell":
            buffer, index = self._cell(at)
            finding.buffer, finding.index[:] = buffer.name, index
            finding.message = (
                f"{buffer.name}{index} is at most {gap.threshold:.6g} in {gap.ours:.0%} of {self.runs} runs, "
                f"and in {gap.theirs:.0%} of the reference's"
            )
        elif what.startswith("lag") and at:
            (first, here), (second, there) = self._cell(0), self._cell(at)
            finding.message = (
                f"cells as far apart as {first.name}{here} and {second.name}{there} "
                "are correlated otherwise than the reference's"
            )
            finding.details.append("Each draw needs its own random number, and a backward pass needs the forward's.")
        else:
            is_lower = gap.ours > gap.theirs
            subject = f"the outputs' {what.rpartition(' ')[2]}"
            predicate = ("vary more", "vary less") if what.startswith("lag") else ("are higher", "are lower")
            finding.message = f"over {self.runs} runs, {subject} {predicate[is_lower]} than the reference's"
        finding.details.append(
            f"The chance of that with equal distributions is below {two_sample.FALSE_ALARM_RATE:.0e}."
        )
        return finding

    def _cell(self, at: int) -> tuple[Buffer, list[int]]:
        number = int(np.searchsorted(np.cumsum(self._kept), at, "right"))
        buffer = self._outputs[number]
        return buffer, list(map(int, np.unravel_index(at - sum(self._kept[:number]), buffer.shape)))


def _tolerances(buffer: Buffer, samples: Array) -> Array:
    if not dtypes.is_float(buffer.dtype):
        return np.zeros(samples.shape[1])
    sizes = np.where(np.abs(samples) < _HUGE, np.abs(samples), 0.0)
    share = max(_ROUNDINGS * 2.0 ** -precision_of(buffer.dtype), _LEAST_TOLERANCE)
    return np.asarray(share * np.maximum(sizes.max(0), typical_size(sizes) / 4))


def _possible_seed(case: Case) -> str:
    """A lone integer that was never changed."""
    redrawn = {each.name for each in case.inputs if is_seed(each.name, each.dtype)}
    lone = [each for each in (*case.scalars, *case.inputs) if getattr(each, "size", 1) == 1]
    return "" if redrawn else next((each.name for each in lone if dtypes.is_integer(each.dtype)), "")
