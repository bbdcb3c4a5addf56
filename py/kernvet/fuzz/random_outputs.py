"""The test of a kernel whose reference is random: the two must have the same distribution."""

from collections.abc import Iterator, Mapping

import numpy as np

from kernvet.frontends.program import Program
from kernvet.fuzz import two_sample
from kernvet.fuzz.distributions import BY_LABEL
from kernvet.fuzz.expectation import precision_of
from kernvet.fuzz.trial import Judgement, Trial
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
_LOOKS_AT_EXTREMES, _RUNS_AT_EXTREMES = 2, 64
_EXTREMES = ("large", "negative", "zero")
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
        self._starts = [_starts(each.size, max(_MOST_CELLS // len(self._outputs), 2)) for each in self._outputs]
        self._kept = list(map(len, self._starts))
        self.runs = _RUNS if sum(self._kept) > _FEW_CELLS else _RUNS_FOR_FEW_CELLS
        # Of the last run.
        self.inputs = inputs

    def add_to(self, result: CaseResult) -> None:
        if self._outputs and (finding := self._finding() or self._lost_at_extremes()):
            result.verdict = Verdict.FAILED
            result.findings.append(finding)
        cells = sum(self._kept)
        result.reason, result.fuzzing.runs = "", result.fuzzing.runs + self.runs
        result.fuzzing.cells = result.fuzzing.cells_judged = sum(each.size for each in self._outputs)
        result.fuzzing.notes.append(
            f"the reference is random, so {self.runs} runs of each were compared in distribution; "
            f"a chance that is off by {two_sample.resolution(self.runs, cells):.2f} in one cell would show"
        )

    def _finding(self) -> Finding | None:
        ours = []
        for judgement in self._ours(self._inputs, self.runs):
            if judgement.findings:
                return judgement.findings[0]
            ours.append(self._cells(judgement.outputs))
        return self._compared(np.array(ours), np.array(list(map(self._cells, self._theirs(self._inputs, self.runs)))))

    def _lost_at_extremes(self) -> Finding | None:
        """Rounding may be amplified there, so only whether the outputs are finite is compared."""
        for label in _EXTREMES:
            inputs = self._trial.source.draw(BY_LABEL[label], 0)
            if inputs is None or not any(_is_lost(each.outputs) for each in self._ours(inputs, _LOOKS_AT_EXTREMES)):
                continue
            theirs = np.array([[_is_lost(each)] for each in self._theirs(inputs, _RUNS_AT_EXTREMES)], F64)
            ours = np.array([[_is_lost(each.outputs)] for each in self._ours(inputs, _RUNS_AT_EXTREMES)], F64)
            if ours.mean() > theirs.mean() and two_sample.difference(ours, theirs, np.zeros(1)):
                message = (
                    f"the outputs have a NaN or an infinity in {ours.mean():.0%} of {_RUNS_AT_EXTREMES} runs, "
                    f"and in {theirs.mean():.0%} of the reference's"
                )
                return Finding(kind=Kind.SPECIAL_VALUE, message=message, details=[f"found on {label} inputs"])
        return None

    def _ours(self, inputs: Mapping[str, Array], runs: int) -> Iterator[Judgement]:
        trial = self._trial
        for seed in self._seeds(inputs, runs):
            yield Trial(trial.program.seeded(seed), None, trial.deadline, trial.executor).check(self.inputs)

    def _theirs(self, inputs: Mapping[str, Array], runs: int) -> Iterator[Mapping[str, object]]:
        for seed in self._seeds(inputs, runs):
            yield self._reference.seeded(seed).interpret(EXACT, self.inputs, self._trial.deadline).outputs

    def _seeds(self, inputs: Mapping[str, Array], runs: int) -> Iterator[int]:
        """With each, the arguments that are seeds get new values too."""
        for _ in range(runs):
            self._trial.deadline.check("sampling")
            fresh = {
                name: self._rng.integers(0, min(np.iinfo(each.dtype).max, 2**31), each.shape).astype(each.dtype)
                for name, each in inputs.items()
                if is_seed(name, each.dtype)
            }
            self.inputs = {**inputs, **fresh}
            yield int(self._rng.integers(2**31))

    def _cells(self, outputs: Mapping[str, object]) -> Array:
        parts = []
        for buffer, starts in zip(self._outputs, self._starts, strict=True):
            cells = np.asarray(outputs[buffer.name]).ravel().astype(F64)
            cells = np.nan_to_num(cells, nan=2 * _HUGE, posinf=_HUGE, neginf=-_HUGE)
            is_alone = np.diff(starts, append=buffer.size) == 1
            parts.append(np.where(is_alone, cells[starts], np.add.reduceat(np.abs(cells), starts)))
        return np.concatenate(parts)

    def _compared(self, ours: Array, theirs: Array) -> Finding | None:
        edges = np.cumsum(self._kept)
        parts = zip(self._outputs, np.split(theirs, edges[:-1], 1), strict=True)
        gap = two_sample.difference(ours, theirs, np.concatenate([_tolerances(*each) for each in parts]))
        # The reference's draws may all be within the tolerance, as in stochastic rounding.
        is_fixed = (ours == ours[0]).all() and np.unique(theirs, return_counts=True, axis=0)[1].max() < self.runs / 2
        if gap is None and not is_fixed:
            return None
        if (ours == ours[0]).all() and (name := _possible_seed(self._case)):
            remedy = "If it is the seed, put `seed` in its name and give it no value."
            raise Undecided(
                f"the reference is random, and the kernel's result depends on `{name}` at most", remedy=remedy
            )
        finding = Finding(kind=Kind.WRONG_VALUE, buffer=self._outputs[0].name)
        if is_fixed or gap is None:
            finding.message = f"the outputs are the same in all {self.runs} runs, and the reference's are not"
            return finding
        what, at = gap.statistic
        if what == "cell":
            buffer, index, count = self._cell(at)
            finding.buffer, finding.index[:] = buffer.name, index
            subject = f"the summed magnitude of {count} cells from " * (count > 1) + f"{buffer.name}{index}"
            finding.message = (
                f"{subject} is at most {gap.threshold:.6g} in {gap.ours:.0%} of {self.runs} runs, "
                f"and in {gap.theirs:.0%} of the reference's"
            )
        elif what.startswith("lag") and at:
            (first, here, _), (second, there, _) = self._cell(0), self._cell(at)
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

    def _cell(self, at: int) -> tuple[Buffer, list[int], int]:
        """The first of those that a column stands for, and their count."""
        number = int(np.searchsorted(np.cumsum(self._kept), at, "right"))
        buffer, own = self._outputs[number], at - sum(self._kept[:number])
        start, end = np.append(self._starts[number], buffer.size)[own : own + 2]
        return buffer, list(map(int, np.unravel_index(start, buffer.shape))), int(end - start)


def _starts(size: int, most: int) -> Array:
    """Half the columns are the first cells. In a larger output, the others each sum a stretch of the rest."""
    half = min(size, most // 2)
    return np.concatenate([np.arange(half), np.linspace(half, size, min(size, most) - half, False, dtype=int)])


def _is_lost(outputs: Mapping[str, object]) -> bool:
    return not all(np.isfinite(np.asarray(each).astype(F64)).all() for each in outputs.values())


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
