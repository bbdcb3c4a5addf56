"""A KernelBench solution's verdict from one call, whatever is wrong with it."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace

from kernvet.api import driver
from kernvet.api.checks import save_report, settings_for
from kernvet.api.pytorch import completed, is_solution
from kernvet.report.model import Report
from kernvet.spec.case import ONLY_CASE
from kernvet.spec.declare import PathLike, declare
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support import budget
from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.text import shown
from kernvet.support.workers import Crashed

_STEPWISE = budget.Allowance(0.6)
# Errors that a machine with a GPU and all of CUDA might not give.
_NOT_ITS_FAULT = re.compile(
    r"ModuleNotFoundError|Ninja is required|CUDA_HOME|No such file or directory|cannot find -l|undefined symbol: cu"
    r"|(?i:cublas|cusolver|cusparse|cudnn)|MemoryError|out of memory|No space left|Killed"
)


def check_solution(
    solution: PathLike,
    problem: PathLike,
    check: str = "equiv",
    *,
    entry: str = "ModelNew",
    sizes: Mapping[str, int] | None = None,
    arch: str = "sm_80",
    seed: int = 0,
    seconds: float = budget.CHECK_SECONDS,
    out: PathLike | None = None,
) -> Report:
    """Runs `equiv` or `fuzz` on KernelBench's two files. A solution that does not build, or raises, has `failed`.

    Only a fault of the problem or of the arguments raises InputError.
    """
    if check not in ("equiv", "fuzz"):
        raise InputError(f"expected `equiv` or `fuzz`, not {check!r}", "check")
    reference = declare(Language.TORCH, {"src": problem, "entry": "Model"})
    given = {"src": solution, "entry": entry, "sizes": {name: [size] for name, size in (sizes or {}).items()}}
    kernel = declare(Language.TORCH, {**given, "arch": arch, "reference": reference})
    if not is_solution(kernel):
        raise InputError("a problem must define `Model`, `get_inputs` and `get_init_inputs`", str(problem))
    settings = settings_for("x86", seed, seconds, out)
    report = drive(kernel, check, settings)
    save_report(report, settings.out)
    return report


def drive(solution: Kernel, check: str, settings: Settings) -> Report:
    """`solution` has no `args` yet."""
    try:
        with our_bugs_named():
            solution = completed(solution)
            return _equiv(solution, settings) if check == "equiv" else driver.drive(solution, check, settings)
    except Unsupported as error:
        result = CaseResult(verdict=Verdict.UNSUPPORTED, reason=str(error))
    except (Undecided, Crashed) as error:
        result = CaseResult(verdict=Verdict.UNKNOWN, reason=str(error))
    except InputError as error:
        result = _blamed(solution, error)
    result.name = ONLY_CASE
    return driver.report_of(solution, check, settings, [result])


def _equiv(solution: Kernel, settings: Settings) -> Report:
    from kernvet.frontends.pytorch import problems

    report = _proved_stepwise(solution, settings) or driver.drive(solution, "equiv", settings)
    if report.verdict == Verdict.UNKNOWN and (fixed := problems.with_scalars_fixed(solution)):
        second = driver.drive(fixed, "equiv", settings)
        return report if second.verdict == Verdict.UNKNOWN else second
    return report


def _proved_stepwise(solution: Kernel, settings: Settings) -> Report | None:
    from kernvet.prove import stepwise

    case, *others = driver.cases_of(solution, settings.seed)
    if others or settings.executor != "x86" or solution.strict:
        return None
    started = time.monotonic()
    try:
        proof = stepwise.proof_of(solution, case, replace(settings, deadline=settings.deadline.allot(_STEPWISE)))
    except (Undecided, Unsupported):
        return None
    result = CaseResult(name=case.name, verdict=Verdict.PROVED, proof=proof, seconds=time.monotonic() - started)
    return driver.report_of(solution, "equiv", settings, [result])


def _blamed(solution: Kernel, error: InputError) -> CaseResult:
    assert solution.src is not None
    file = shown(solution.src)
    place = re.fullmatch(rf"{re.escape(file)}(?::(\d+))?", error.place)
    if not (place or error.place == solution.name) or not solution.src.is_file():
        raise error
    if _NOT_ITS_FAULT.search(error.message):
        return CaseResult(verdict=Verdict.UNSUPPORTED, reason=str(error))
    sites = [Site(role="raised at", file=file, line=int(place[1]))] if place and place[1] else []
    return CaseResult(verdict=Verdict.FAILED, findings=[Finding(kind=Kind.CRASH, message=error.message, sites=sites)])
