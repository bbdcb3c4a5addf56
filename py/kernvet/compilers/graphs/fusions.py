"""Judges the kernels of optimised modules one at a time, which keeps error bounds tight however deep the graph."""

import itertools
from collections.abc import Callable

from kernvet import hlo
from kernvet.compilers.graphs.examination import Examination
from kernvet.compilers.isolation import Failure, kernels
from kernvet.executors.xla_variants import OF_CODE_GENERATION
from kernvet.hlo import survey
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Fusions
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided, Unsupported

_LARGEST_ARRAY = 1 << 26
_LARGEST_COST = 1 << 29


class FusionJudge:
    """Equal fusions are checked once, even if they are in different modules."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._judged: dict[str, tuple[int, str]] = {}
        self._variants = itertools.cycle(OF_CODE_GENERATION)
        self.runs = 0
        self.warnings: list[Finding] = []
        # By reason, the cells that were not judged.
        self.shortfalls: dict[str, int] = {}

    def judge(self, optimized: hlo.Module, report: Callable[[Failure], bool], with_variants: bool) -> Fusions:
        """Stops at the first failure that `report` does not excuse. The fusions take turns at the variants."""
        totals = Fusions()
        for step in survey.steps(optimized.entry):
            cells, judged, reason = survey.cells(step), 0, kernels.obstacle(step)
            if not reason:
                kernel = kernels.Kernel(step)
                if kernel.key not in self._judged:
                    judged, reason, has_failed = self._examine(kernel, report, next(self._variants) * with_variants)
                    if has_failed:
                        break
                    self._judged[kernel.key] = judged, reason
                    totals.distinct += 1
                judged, reason = self._judged[kernel.key]
            if reason:
                self.shortfalls[reason] = self.shortfalls.get(reason, 0) + cells - judged
            totals.count += 1
            totals.cells += cells
            totals.cells_judged += judged
        return totals

    def _examine(
        self, kernel: kernels.Kernel, report: Callable[[Failure], bool], variant: str
    ) -> tuple[int, str, bool]:
        """The cells judged, why the others were not, and whether it failed."""
        if survey.largest_array(kernel.module) > _LARGEST_ARRAY or survey.cost(kernel.module) > _LARGEST_COST:
            return 0, "they are too large to run here", False
        if not self._settings.deadline.seconds_left:
            return 0, "time ran out", False

        def report_values(failure: Failure) -> bool:
            if failure.finding.kind in (Kind.CRASH, Kind.TIMEOUT):
                # XLA does not promise to run a module that was put together behind its passes' back.
                raise Unsupported("XLA cannot run them alone")
            return report(failure)

        examination, reason = Examination(kernel.program, self._settings, report_values), ""
        try:
            examination.as_a_fusion(variant)
        except (Undecided, Unsupported) as error:
            reason = error.message if self._settings.deadline.seconds_left else "time ran out"
        tally = examination.tally
        fuzzing = tally.result().fuzzing
        self.runs += tally.runs
        self.warnings += (each for each in tally.warnings if each.kind == Kind.NONDETERMINISM)
        reason = reason or ("" if tally.is_enough else "their error bounds are too wide, or their values not finite")
        # A complex cell is judged as two real ones.
        judged = survey.cells(kernel.step) * fuzzing.cells_judged // max(1, fuzzing.cells)
        return judged, reason, examination.has_failed
