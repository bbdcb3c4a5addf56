"""The stages of the check, and the verdict that they add up to."""

import dataclasses
from functools import partial
from pathlib import Path

from kernvet import frontends, hlo
from kernvet.compilers import isolation
from kernvet.compilers.graphs import dumps, pieces, promises, regions
from kernvet.compilers.graphs.examination import Examination
from kernvet.compilers.graphs.fusions import FusionJudge
from kernvet.executors import xla
from kernvet.frontends.hlo import modules as front_end
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz.expectation import JUDGED_SHARE
from kernvet.hlo import building, editing, printer, survey
from kernvet.hlo.module import ELIDED
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.fuzzing_pb2 import Fusions
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Verdict
from kernvet.support import budget
from kernvet.support.errors import KernvetError, Undecided, Unsupported
from kernvet.support.text import counted

# Beyond this, by `survey.cost`, a module is judged only fusion by fusion.
_LARGEST_WHOLE = 40_000_000
_MOST_NAMED = 4


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    check = _Check(settings)
    if kernel.src is not None and kernel.src.is_dir():
        check.folder(kernel, kernel.src)
    else:
        program = frontends.load(kernel, case)
        assert isinstance(program, HloProgram)
        if broken := promises.first_broken(program, settings):
            return CaseResult(verdict=Verdict.FAILED, findings=[broken])
        check.module(program)
    return check.concluded()


class _Check:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._result = CaseResult()
        self._fuzzing = self._result.fuzzing
        self._late_settings = dataclasses.replace(settings, deadline=settings.deadline.allot(budget.FUSIONS))
        self._fusions = FusionJudge(self._late_settings)
        self._regions = (0, 0)
        self._obstacles: list[Unsupported] = []
        self._reasons: list[str] = []
        self._has_failed = False
        self._module_name = ""
        self._unreached = 0

    def folder(self, kernel: Kernel, folder: Path) -> None:
        files, seen = dumps.modules_in(folder), set[str]()
        for done, (self._module_name, file) in enumerate(files.items()):
            text, path = front_end.read_text(file)
            module = hlo.parse(text, path, allow_elided=True)
            key = printer.portable_text(building.module("key", editing.renumbered(module.entry, "")))
            if key in seen:
                continue
            seen.add(key)
            self._has_failed = False
            if not self._late_settings.deadline.seconds_left:
                self._unreached = len(files) - done
                break
            try:
                program = front_end.from_module(module, text, dataclasses.replace(kernel, src=file))
                self.module(program, min(budget.WHOLE_MODULE.share, 2 / (len(files) - done + 1)))
            except Unsupported as error:
                self._lose(error, sum(map(survey.cells, survey.steps(module.entry))))
        self._fuzzing.notes.insert(0, f"{counted(len(files), 'module')}, {len(seen):,} distinct")

    def module(self, program: HloProgram, share: float = budget.WHOLE_MODULE.share) -> None:
        if pieces.is_whole(program.module):
            self._runnable(program, share)
            return
        modules, obstacles = pieces.split(program.module)
        for obstacle in obstacles:
            if obstacle.opcode != ELIDED:
                self._lose(obstacle.unsupported(survey.describe(obstacle)), pieces.lost_cells(obstacle))
                self._fuzzing.fusions.count += 1
                self._fuzzing.fusions.cells += pieces.lost_cells(obstacle)
            elif (note := "constants that the dump left out were tried as inputs") not in self._fuzzing.notes:
                self._fuzzing.notes.append(note)
        for module in modules:
            if not self._has_failed:
                piece = front_end.from_module(module, printer.portable_text(module))
                self._runnable(piece, share / len(modules), is_piece=True)

    def _lose(self, obstacle: Unsupported, cells: int) -> None:
        self._obstacles.append(obstacle)
        self._fuzzing.cells += max(1, cells)

    def _runnable(self, program: HloProgram, share: float, is_piece: bool = False) -> None:
        whole = self._whole(program, share, is_piece)
        if self._has_failed:
            return
        fusions = self._by_fusion(program, whole)
        is_judged = whole.verdict == Verdict.PASSED
        if is_judged and not is_piece:
            cells, judged = whole.fuzzing.cells, whole.fuzzing.cells_judged
        elif fusions.cells:
            cells, judged = fusions.cells, fusions.cells if is_judged else fusions.cells_judged
        else:
            cells, judged = max(1, whole.fuzzing.cells), whole.fuzzing.cells_judged
        self._fuzzing.cells += cells
        self._fuzzing.cells_judged += judged
        if not is_judged:
            self._reasons.append(whole.reason.partition("\n")[0].partition(". Use ")[0])
        if not (is_judged or self._has_failed or xla.runs_as_written(program)):
            counts = regions.check(
                program.module, self._late_settings, partial(self._report, where="a stretch of the graph, run alone")
            )
            self._regions = (self._regions[0] + counts[0], self._regions[1] + counts[1])

    def _whole(self, program: HloProgram, share: float, is_piece: bool) -> CaseResult:
        if survey.cost(program.module) > _LARGEST_WHOLE:
            return CaseResult(verdict=Verdict.UNKNOWN, reason="it is too large to bound as a whole")
        settings = dataclasses.replace(self._settings, deadline=self._settings.deadline.allot(budget.Allowance(share)))
        report = partial(self._report, where="a piece of the module, around what is not modelled" * is_piece)
        examination, ending = Examination(program, settings, report, not is_piece and not self._module_name), ""
        try:
            examination.as_a_module()
        except Undecided as error:
            ending = error.message
        except Unsupported as error:
            self._obstacles.append(error.detached())
            ending = error.message
        result = examination.tally.result()
        if ending and result.verdict == Verdict.PASSED and result.fuzzing.runs:
            self._fuzzing.notes.append(f"not every input and variant was tried: {ending}")
        elif ending:
            result.verdict, result.reason = Verdict.UNKNOWN, ending
        for warning in result.warnings:
            warning.case = self._module_name
        self._result.warnings.extend(result.warnings)
        self._fuzzing.runs += result.fuzzing.runs
        for field in ("distributions", "variants"):
            names = getattr(self._fuzzing, field)
            names.extend([name for name in getattr(result.fuzzing, field) if name not in names])
        return result

    def _by_fusion(self, program: HloProgram, whole: CaseResult) -> Fusions:
        try:
            optimized = xla.scheduled(program, self._settings.deadline)
        except KernvetError as error:
            self._reasons.append(error.message)
            return Fusions()
        steps = list(survey.steps(optimized.module.entry))
        if len(steps) == 1 and whole.verdict == Verdict.PASSED and not survey.has_loop(optimized.module):
            fusions = Fusions(count=1, distinct=1, cells=whole.fuzzing.cells, cells_judged=whole.fuzzing.cells_judged)
        else:
            report = partial(self._report, where="one fusion, run alone")
            fusions = self._fusions.judge(optimized.module, report, with_variants=whole.verdict != Verdict.PASSED)
        for field, value in fusions.ListFields():
            setattr(self._fuzzing.fusions, field.name, getattr(self._fuzzing.fusions, field.name) + value)
        return fusions

    def _report(self, failure: isolation.Failure, where: str) -> bool:
        finding = failure.finding
        finding.details.extend([f"these are the inputs and outputs of {where}"] if where else [])
        finding.case = self._module_name
        if found := isolation.report(failure, self._settings):
            self._fuzzing.isolations.append(found)
        self._result.findings.append(finding)
        self._has_failed |= not self._settings.excused(finding)
        return not self._has_failed

    def concluded(self) -> CaseResult:
        result, fuzzing = self._result, self._fuzzing
        result.warnings.extend(self._fusions.warnings)
        fuzzing.runs += self._fusions.runs
        has_failed = any(not self._settings.excused(finding) for finding in result.findings)
        if not has_failed:
            self._add_notes()
        share = f"only {fuzzing.cells_judged:,} of {counted(fuzzing.cells, 'cell')} could be judged"
        if result.findings:
            result.verdict = Verdict.FAILED
        elif self._unreached:
            result.verdict = Verdict.UNKNOWN
            result.reason = f"time ran out with {counted(self._unreached, 'module')} still to check\n  Allow more time."
        elif fuzzing.cells_judged >= JUDGED_SHARE * fuzzing.cells:
            result.verdict = Verdict.PASSED
        elif self._obstacles:
            result.verdict, result.reason = Verdict.UNSUPPORTED, f"{self._obstacles[0]}\n  So {share}."
        else:
            shortfalls = self._fusions.shortfalls
            cause = max(shortfalls, key=shortfalls.__getitem__) if shortfalls else self._reasons[0]
            remedy = "Use smaller sizes, allow more time, or keep the inputs in range with `assume`."
            result.verdict, result.reason = Verdict.UNKNOWN, f"{share}, even fusion by fusion: {cause}\n  {remedy}"
        return result

    def _add_notes(self) -> None:
        notes, fusions = self._fuzzing.notes, self._fuzzing.fusions
        if fusions.count > 1 or self._reasons:
            share = 100 * fusions.cells_judged // max(1, fusions.cells)
            notes.append(
                f"{counted(fusions.count, 'fusion')} ({fusions.distinct:,} distinct), {share}% of cells judged"
            )
        if self._reasons:
            notes.append(f"not judged as a whole: {self._reasons[0]}")
        if self._regions[1]:
            notes.append("XLA's passes were checked on {:,} of {:,} distinct stretches of it".format(*self._regions))
        lost = list(dict.fromkeys(f"{obstacle.place}: {obstacle.message}" for obstacle in self._obstacles))
        notes.extend(f"not judged: {line}" for line in lost[:_MOST_NAMED])
        if len(lost) > _MOST_NAMED:
            notes.append(f"not judged: {len(lost) - _MOST_NAMED:,} more instructions that are not modelled")
