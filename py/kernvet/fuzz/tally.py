"""Adds up the runs of one case into a verdict."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from kernvet.fuzz.expectation import JUDGED_SHARE
from kernvet.fuzz.trial import Judgement, Trial
from kernvet.fuzz.usage import typical_size
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Fuzzing
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.verdicts import Verdict
from kernvet.values.domain import Value

_LEAST_SHARE_OF_AN_OUTPUT = 0.5
_MARGIN = 8


def _topic(warning: Finding) -> tuple[str, str, str]:
    cause = warning.details[0].partition(". ")[2] if warning.details else ""
    return warning.kind, warning.buffer, cause


class Tally:
    def __init__(self, trial: Trial) -> None:
        self.findings: list[Finding] = []
        self.warnings: list[Finding] = []
        self.runs = 0
        self._case = trial.program.case
        self._reference, self._has_property = trial.reference, trial.program.kernel.ensure is not None
        self._has_reference = trial.reference is not None
        outputs = self._case.outputs if self._has_reference else ()
        self._judged = {buffer.name: np.zeros(buffer.shape, bool) for buffer in outputs}
        self._resolution = {
            each.name: np.full(each.shape, np.inf, F32) for each in outputs if dtypes.is_float(each.dtype)
        }
        # Of each float output in the first run that judged it: its size, and the relative error that would have shown.
        self._first: dict[str, tuple[float, float]] = {}
        self._hidden, self._doubt = "", trial.program.doubt
        self._labels: dict[str, None] = {}
        self._variants: dict[str, None] = {}
        self._assumptions: dict[str, None] = {}
        self._obstacle = ""

    def count(self, judgement: Judgement, label: str, variant: str, vouches: bool) -> list[Finding]:
        """Returns the warnings that are the first of their kind for an output."""
        self.runs += 1
        self._labels[label] = self._variants[variant] = None
        self._assumptions |= dict.fromkeys(judgement.assumptions)
        self._obstacle = self._obstacle or judgement.obstacle
        for name, judged in judgement.judged.items() if vouches else ():
            self._judged[name] |= judged
        for name, best in self._resolution.items() if vouches else ():
            if name in judgement.resolution and best.size:
                np.minimum(best, judgement.resolution[name], out=best, casting="same_kind")
                if name not in self._first and np.isfinite(median := float(np.median(judgement.resolution[name]))):
                    self._first[name] = typical_size(judgement.outputs[name]), median
        known = len(self.warnings)
        for warning in judgement.warnings:
            if _topic(warning) not in map(_topic, self.warnings):
                self.warnings.append(warning)
        return self.warnings[known:]

    def swamped(self, outputs: Mapping[str, Value], smallness: float) -> list[str]:
        """The outputs in which inputs that are now this small had hidden another term, as state hides a gradient."""
        found = []
        for name, (size, resolution) in self._first.items() if outputs else ():
            rest = typical_size(cast(Array, outputs[name]))
            if _MARGIN * smallness * size < rest < min(1 / 2, _MARGIN * resolution) * size:
                found.append(name)
        return found

    def require(self, names: list[str], judgement: Judgement, label: str) -> None:
        """A run that lays such a term bare has to judge it."""
        for name in names:
            if np.mean(judgement.judged.get(name, False)) < _LEAST_SHARE_OF_AN_OUTPUT and not self._hidden:
                self._hidden = (
                    f"a part of `{name}` that larger terms hide could not be judged on {label} inputs: "
                    "the reference's error bounds are too wide. Check that part on its own, or use smaller sizes."
                )

    @property
    def is_enough(self) -> bool:
        shares = (float(mask.mean()) for mask in self._judged.values() if mask.size)
        return self._cells_judged >= JUDGED_SHARE * self._cells and min(shares, default=1) >= _LEAST_SHARE_OF_AN_OUTPUT

    @property
    def _cells(self) -> int:
        return sum(mask.size for mask in self._judged.values())

    @property
    def _cells_judged(self) -> int:
        return sum(int(mask.sum()) for mask in self._judged.values())

    def result(self) -> CaseResult:
        verdict, reason = Verdict.PASSED, ""
        if self.findings:
            verdict = Verdict.FAILED
        elif not self._has_reference:
            checked = " and by `ensure`" if self._has_property else ", and their values were not"
            reason = f"no reference: the runs were checked for faults{checked}"
        elif not self.is_enough:
            verdict, reason = Verdict.UNKNOWN, self._shortfall()
        elif self._hidden or self._doubt:
            verdict, reason = Verdict.UNKNOWN, self._hidden or self._doubt
        seen = {name: best[np.isfinite(best)] for name, best in self._resolution.items()}
        fuzzing = Fuzzing(
            runs=self.runs,
            cells=self._cells,
            cells_judged=self._cells_judged,
            distributions=list(self._labels),
            variants=[variant for variant in self._variants if variant],
            resolution={name: float(np.quantile(best, JUDGED_SHARE)) for name, best in seen.items() if best.size},
            notes=[f"assumes: {assumption}" for assumption in self._assumptions],
        )
        fuzzing.notes.extend(self._reference.caveats() if self._reference else ())
        return CaseResult(
            name=self._case.name,
            verdict=verdict,
            reason=reason,
            findings=self.findings,
            warnings=self.warnings,
            fuzzing=fuzzing,
        )

    def _shortfall(self) -> str:
        name, mask = min(((n, m) for n, m in self._judged.items() if m.size), key=lambda output: output[1].mean())
        cause = self._obstacle or "the reference's error bounds are too wide there, or its values are not finite"
        return (
            f"only {int(mask.sum()):,} of the {mask.size:,} cells of `{name}` could be judged: {cause}. "
            "Use smaller sizes, or keep the inputs in the kernel's range with `assume`."
        )
