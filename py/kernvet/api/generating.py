"""The fuzz test of XLA itself, on generated programs."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kernvet.api import devices, driver
from kernvet.api.checks import save_report, settings_for
from kernvet.report.model import Report
from kernvet.spec.declare import PathLike
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.fuzzing_pb2 import Campaign
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.support import budget
from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import InputError
from kernvet.support.text import counted, require_file


def xla_fuzz_test(
    name: str = "",
    *,
    programs: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    shard: int = 0,
    shards: int = 1,
    jobs: int | None = None,
    ops: Sequence[str] = (),
    corpus: Sequence[PathLike] = (),
    known_findings: Mapping[str, str] | None = None,
    allow_unknown: Mapping[str, str] | None = None,
    strict: bool = False,
    executor: str = "x86",
    out: PathLike | None = None,
    resume: bool = False,
) -> Report:
    """Checks XLA on generated programs, and gives one finding for each cause.

    With `programs`, the same seed makes the same ones, and `seconds` is only a limit. Without, it runs for `seconds`.
    The folder `out` receives a reproducer for each cause, and what `resume` needs.
    """
    limit = seconds if seconds is not None else budget.GENERATING_SECONDS if programs is None else float("inf")
    settings = settings_for(executor, seed, limit, out)
    report = generate(
        settings,
        programs=programs,
        shard=shard,
        shards=shards,
        jobs=jobs,
        ops=ops,
        corpus=[Path(path) for path in corpus],
        known_findings=known_findings,
        allow_unknown=allow_unknown,
        strict=strict,
        label=name,
        resume=resume,
    )
    save_report(report, settings.out)
    return report


def generate(
    settings: Settings,
    *,
    programs: int | None,
    shard: int = 0,
    shards: int = 1,
    jobs: int | None = None,
    ops: Sequence[str] = (),
    corpus: Sequence[Path] = (),
    known_findings: Mapping[str, str] | None = None,
    allow_unknown: Mapping[str, str] | None = None,
    strict: bool = False,
    label: str = "",
    resume: bool = False,
    progress: Callable[[str], None] = lambda words: None,
) -> Report:
    from kernvet.compilers.programs import campaign

    def show_progress(state: Campaign, outcome: object) -> None:
        causes = sum(not cause.form_of for cause in state.causes)
        progress(f"{counted(state.totals.programs, 'program')}, {counted(causes, 'cause')}")

    for keyword, value in (("programs", programs), ("shards", shards), ("jobs", jobs)):
        if value is not None and (not isinstance(value, numbers.Integral) or value < 1):
            raise InputError(f"expected a positive whole number, not {value!r}", keyword)
    if not isinstance(shard, numbers.Integral) or not 0 <= shard < shards:
        raise InputError(f"expected a number from 0 to {shards - 1}, not {shard!r}", "shard")
    kernel = Kernel(
        Language.HLO, "generated", known_findings=known_findings or {}, allow_unknown=allow_unknown or {}, strict=strict
    )
    driver.report_of(kernel, "fuzz", settings, [], judge_staleness=False)  # A bad key is refused before the work.
    with our_bugs_named():
        device = devices.device_for(kernel, "fuzz", settings.executor)
        results = _replayed(_modules_in(corpus)[shard::shards], settings)
        plan = campaign.Plan(programs, shard, shards, jobs, resume, strict, ops, observer=show_progress)
        results.append(campaign.run(settings, plan))
    # Only a run that repeats, and sees every program, can tell that a known finding is gone.
    report = driver.report_of(kernel, "fuzz", settings, results, label, programs is not None and shards == 1)
    report.device = device
    return report


def _modules_in(corpus: Sequence[Path]) -> list[Path]:
    files = [file for path in corpus for file in (sorted(path.glob("*.hlo")) if path.is_dir() else [path])]
    for file in files:
        require_file(file)
    return files


def _replayed(files: Sequence[Path], settings: Settings) -> list[CaseResult]:
    """A finding is named by its cause, as a generated program's is."""
    results = []
    deadline = settings.deadline.allot(budget.CORPUS)
    for done, file in enumerate(files):
        module = Kernel(Language.HLO, file.stem, src=file)
        (result,) = driver.drive(
            module, "fuzz", replace(settings, deadline=deadline.allot(budget.one_of(len(files) - done)))
        ).cases
        result.name = file.name
        for finding, isolation in zip(result.findings, result.fuzzing.isolations, strict=False):
            finding.case = f"{isolation.cause} {file.name}"
        results.append(result)
    return results
