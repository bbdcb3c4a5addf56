"""One check over all of a kernel's cases. The Python functions, the command line and Bazel's tests all come here."""

import importlib
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernvet import frontends
from kernvet.api.devices import device_for, device_held, for_executor
from kernvet.api.excuses import Excuses
from kernvet.api.parallel import Cases, Share
from kernvet.api.selection import Selection
from kernvet.api.sources import Sources
from kernvet.frontends import artifacts, symbols
from kernvet.frontends.jax import worker as jax_worker
from kernvet.report.model import FORMAT_VERSION, Report
from kernvet.spec import sizes
from kernvet.spec.case import ONLY_CASE, Case
from kernvet.spec.declare import check_executor
from kernvet.spec.expectations import name_of_test, reason_for
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto import report_pb2
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import UNDECIDED, Verdict, case_is_ok
from kernvet.support import budget, cores
from kernvet.support.endings import OutOfTime, our_bugs_named
from kernvet.support.errors import InputError, InternalError, Undecided, Unsupported
from kernvet.support.workers import Crashed

Checker = Callable[[Kernel, Case, Settings], CaseResult]

_PACKAGES = {
    "fuzz": "kernvet.compilers.fuzzing",
    "equiv": "kernvet.prove",
    "layout": "kernvet.layout",
    "validate": "kernvet.compilers.validation",
}
_WORST_FIRST = (Verdict.FAILED, Verdict.UNSUPPORTED, Verdict.UNKNOWN, Verdict.PASSED, Verdict.SAFE, Verdict.PROVED)


def checker_for(check: str) -> Checker:
    checker: Checker = importlib.import_module(_PACKAGES[check]).check_case
    return checker


def drive(
    kernel: Kernel,
    check: str,
    settings: Settings,
    selection: Selection | None = None,
    label: str = "",
    progress: Callable[[int, int, Case], None] = lambda done, total, case: None,
) -> Report:
    """Bad input raises InputError, and a bug of ours InternalError. Everything else is in the report."""
    with our_bugs_named():
        check_executor(settings.executor)
        artifacts.begin_check()
        selection = selection or Selection()
        report = _empty_report(label or kernel.name, check, settings)
        if reason := reason_for(name_of_test(check, settings.executor), kernel.skip):
            report.verdict, report.reason, report.ok = Verdict.SKIPPED, reason, True
            return Report(report)
        kernel = for_executor(kernel, settings.executor) if check != "equiv" else kernel
        try:
            cases = cases_of(kernel, settings.seed)
        except Unsupported as error:
            result = CaseResult(name=ONLY_CASE, verdict=Verdict.UNSUPPORTED, reason=str(error))
            return report_of(kernel, check, settings, [result], label)
        with release_in_force(next(iter(_releases(kernel)))):
            report.device = device_for(kernel, check, settings.executor)
        most_cores = _cores_for(kernel, check, settings)
        tests = [_Test(kernel, check, settings, release) for release in _releases(kernel)]
        labelled = [(test, test.labelled(case)) for test in tests for case in cases]
        owner = {case.name: test for test, case in labelled}
        mine, others = selection.split([case for _, case in labelled])
        # A known finding may live in another shard, so one shard looks there before it calls the finding stale.
        judges_staleness = selection.judges_staleness and any(test.excuses.missing_from([]) for test in tests)
        reserve = len(others) if judges_staleness else 0
        jobs = [partial(owner[case.name].run_into, case, reserve) for case in mine]
        parallel = Cases(jobs, settings, _PACKAGES[check], most_cores)
        report.cases.extend(parallel.results(lambda done: progress(done, len(mine), mine[done])))
        for test in tests if judges_staleness else ():
            results = [result for result in report.cases if owner[result.name] is test]
            stale = test.stale(results, [case for case in others if owner[case.name] is test])
            report.stale.extend(key for key in stale if key not in report.stale)
        return _concluded(report)


def _cores_for(kernel: Kernel, check: str, settings: Settings) -> int:
    """Timings and devices want the machine to themselves."""
    return cores.count() if check != "layout" and settings.executor == "x86" and _is_in_files(kernel) else 1


def _is_in_files(kernel: Kernel) -> bool:
    """A function object cannot be sent to another process."""
    parts = [*(step.kernel for step in kernel.steps), *filter(None, [kernel.reference])]
    has_functions = kernel.function is not None or callable(kernel.inputs) or callable(kernel.ensure)
    return not has_functions and all(map(_is_in_files, parts))


def report_of(
    kernel: Kernel,
    check: str,
    settings: Settings,
    results: Sequence[CaseResult],
    label: str = "",
    judge_staleness: bool = True,
) -> Report:
    """Applies the kernel's `strict`, `known_findings` and `allow_unknown` to results that were made elsewhere."""
    test, report = _Test(kernel, check, settings), _empty_report(label or kernel.name, check, settings)
    report.cases.extend(test.judged(result, result.name) for result in results)
    if judge_staleness:
        report.stale.extend(test.stale(report.cases, ()))
    return _concluded(report)


def replay(directory: Path, settings: Settings, strict: bool = False) -> Report:
    """Nothing is excused: whoever replays a finding wants to see it."""
    with our_bugs_named():
        from kernvet.fuzz import reproducer

        check_executor(settings.executor)
        if (directory / "launch.json").is_file():
            from kernvet.virtual_gpu import replaying

            return Report(replaying.replay(directory, settings.deadline))
        artifacts.begin_check()
        kernel, result = reproducer.replay(directory, settings)
        kernel = replace(kernel, known_findings={}, allow_unknown={}, strict=strict or kernel.strict)
        return report_of(kernel, "replay", settings, [result])


def release_in_force(release: str) -> AbstractContextManager[None]:
    return jax_worker.release(release) if release else nullcontext()


def cases_of(kernel: Kernel, seed: int) -> list[Case]:
    require_runnable(kernel)
    return frontends.cases(kernel, seed)


def case_names(kernel: Kernel, seed: int) -> list[str]:
    """In the order in which `drive` deals them to shards."""
    cases = cases_of(kernel, seed)
    return [_labelled(release, case.name) for release in _releases(kernel) for case in cases]


def _releases(kernel: Kernel) -> list[str]:
    return list(dict.fromkeys(kernel.jaxlib or [""]))


def _labelled(release: str, name: str) -> str:
    return f"jaxlib={release} {name}".removesuffix(f" {ONLY_CASE}") if release else name


def require_runnable(kernel: Kernel) -> None:
    if not isinstance(kernel, Kernel):
        remedy = "Declare it first, with kernvet.jax_kernel, cuda_kernel or a sibling."
        raise InputError(f"expected a kernel, not a {type(kernel).__name__}", remedy=remedy)
    if kernel.args is None and kernel.language is not Language.HLO:
        remedy = 'Add them, as in args = ["y: out f32[n]", "x: in f32[n]"].'
        raise InputError("a function without `args` is only a reference", kernel.name, remedy)


class _Test:
    def __init__(self, kernel: Kernel, check: str, settings: Settings, release: str = "") -> None:
        self.name = name_of_test(check, settings.executor)
        self.excuses = Excuses(kernel, self.name, release)
        self._release = release
        # So that a reproducer names the release that it needs.
        self._kernel = kernel = replace(kernel, jaxlib=(release,)) if release else kernel
        self._members = {_labelled(release, name): member for name, member in sizes.members(kernel).items()}
        self._check = check
        self._settings = settings
        self._sources = Sources(kernel)

    def labelled(self, case: Case) -> Case:
        return replace(case, name=_labelled(self._release, case.name))

    def __reduce__(self) -> tuple[object, ...]:
        return _Test, (self._kernel, self._check, self._settings, self._release)

    def run_into(self, case: Case, reserve: int, share: Share) -> CaseResult:
        self._settings = replace(self._settings, out=share.out, cores=share.cores)
        return self.run(case, share.cases_left + reserve)

    def run(self, case: Case, cases_left: int) -> CaseResult:
        share = budget.one_of(cases_left)
        allowed = self._settings.deadline.seconds_for(share)
        started, before = time.monotonic(), artifacts.seconds_compiling()
        result = self._attempt(case, share)
        compiling = artifacts.seconds_compiling() - before
        if result.verdict == Verdict.UNKNOWN and not result.findings and compiling > allowed / 2:
            # What was compiled is kept, so a second attempt has its whole share for the check.
            if self._settings.deadline.seconds_for(share) > allowed / 4:
                result = self._attempt(case, share)
            else:
                message = f"ran out of time, of which compiling took {compiling:.0f} s"
                result.reason = str(Undecided(message, remedy="Allow more time."))
        result.seconds = round(time.monotonic() - started, 3)
        return self.judged(result, case.name)

    def _attempt(self, case: Case, share: budget.Allowance) -> CaseResult:
        deadline = self._settings.deadline.allot(share)
        settings = replace(self._settings, deadline=deadline, excused=lambda finding: self._is_excused(finding, case))
        try:
            self._settings.deadline.check("working on what comes before this case")
            check = "validate" if self._check == "equiv" and settings.executor != "x86" else self._check
            with release_in_force(self._release), device_held(self._check, settings):
                result = checker_for(check)(self._members.get(case.name, self._kernel), case, settings)
        except Unsupported as error:
            result = CaseResult(verdict=Verdict.UNSUPPORTED, reason=str(error))
        except (Undecided, Crashed) as error:
            result = CaseResult(verdict=Verdict.UNKNOWN, reason=str(error))
        except OutOfTime:
            result = CaseResult(verdict=Verdict.UNKNOWN, reason=str(OutOfTime.as_error()))
        except SystemExit as error:
            raise InputError(f"the kernel's Python code called exit({error.code})", self._kernel.name) from None
        except MemoryError:
            result = CaseResult(verdict=Verdict.UNKNOWN, reason="ran out of memory\n  Use smaller sizes.")
        return result

    def judged(self, result: CaseResult, name: str) -> CaseResult:
        """Applies `strict`, `known_findings` and `allow_unknown`."""
        if result.verdict not in _WORST_FIRST:
            raise InternalError(f"the check gave the verdict `{result.verdict}`")
        result.name, result.reason = name, symbols.readable(result.reason)
        if self._kernel.strict:
            result.findings.extend(result.warnings)
            del result.warnings[:]
        for finding in (*result.findings, *result.warnings):
            finding.case, finding.message = finding.case or name, symbols.readable(finding.message)
            self._sources.annotate(finding)
        for finding in result.findings:
            finding.excuse = self.excuses.reason_for(finding)
        # An excused finding must not turn a case that was not decided into one that passes.
        if result.findings and not (result.verdict in UNDECIDED and all(each.excuse for each in result.findings)):
            result.verdict = Verdict.FAILED
        if result.verdict in UNDECIDED:
            result.excuse = reason_for(self.name, self._kernel.allow_unknown)
        return result

    def stale(self, results: Sequence[CaseResult], others: Sequence[Case]) -> list[str]:
        results = list(results)

        def missing() -> list[str]:
            return self.excuses.missing_from(each for case in results for each in (*case.findings, *case.warnings))

        self._settings = replace(self._settings, out=None)
        for done, case in enumerate(others):
            if missing():
                results.append(self.run(case, cases_left=len(others) - done))
        # A case that was not decided may hold the finding still.
        return [] if any(case.verdict in UNDECIDED for case in results) else missing()

    def _is_excused(self, finding: Finding, case: Case) -> bool:
        placed = Finding(case=case.name)
        placed.MergeFrom(finding)
        self._sources.annotate(placed)
        return bool(self.excuses.reason_for(placed))


def _empty_report(name: str, check: str, settings: Settings) -> report_pb2.Report:
    name = symbols.short_name(name)
    return report_pb2.Report(
        format_version=FORMAT_VERSION, kernel=name, check=check, executor=settings.executor, seed=settings.seed
    )


def _concluded(report: report_pb2.Report) -> Report:
    findings = [finding for case in report.cases for finding in case.findings]
    report.findings.extend(sorted(findings, key=lambda finding: bool(finding.excuse)))
    report.warnings.extend(warning for case in report.cases for warning in case.warnings)
    report.ok = not report.stale and all(case_is_ok(case) for case in report.cases)
    if not report.cases:
        report.verdict, report.reason = Verdict.SKIPPED, "every case belongs to another shard"
        return Report(report)
    worst = min(report.cases, key=lambda case: (case_is_ok(case), _WORST_FIRST.index(Verdict(case.verdict))))
    report.verdict, report.reason = worst.verdict, worst.reason
    return Report(report)
