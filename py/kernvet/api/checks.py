"""The three checks, as Python functions."""

import numbers
from dataclasses import replace
from pathlib import Path

from kernvet.api.driver import drive, require_runnable
from kernvet.report.model import Report
from kernvet.spec.declare import PathLike, Reference, as_kernel
from kernvet.spec.kernel import Kernel
from kernvet.spec.settings import Settings
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.text import require_unicode

REPORT_FILE = "report.json"


def fuzz(
    kernel: Kernel,
    reference: Reference | None = None,
    *,
    executor: str = "x86",
    seed: int = 0,
    strict: bool = False,
    seconds: float = budget.CHECK_SECONDS,
    out: PathLike | None = None,
) -> Report:
    """Runs the kernel on generated inputs at each of its sizes, and judges the results against its reference.

    `reference` replaces the declared one. `seconds` is a limit on the whole check, not a target.
    The folder `out` receives report.json, report.html and a reproducer for each finding.
    """
    return _check("fuzz", kernel, reference, strict, settings_for(executor, seed, seconds, out))


def equiv(
    kernel: Kernel,
    reference: Reference | None = None,
    *,
    executor: str = "x86",
    seed: int = 0,
    strict: bool = False,
    seconds: float = budget.CHECK_SECONDS,
    out: PathLike | None = None,
) -> Report:
    """Proves the kernel equal to its reference, a kernel or a plain JAX function, for all inputs at each of its sizes.

    With no reference, JAX and HLO are compared with what XLA's passes make of them, and other kernels are checked
    for races and memory faults. The keywords are those of `fuzz`.
    """
    return _check("equiv", kernel, reference, strict, settings_for(executor, seed, seconds, out))


def layout(
    kernel: Kernel,
    *,
    executor: str = "x86",
    seed: int = 0,
    strict: bool = False,
    seconds: float = budget.CHECK_SECONDS,
    out: PathLike | None = None,
) -> Report:
    """Profiles the kernel, reorders its basic blocks, rebuilds it and measures both builds.

    The folder `out` also receives the profiles. The keywords are those of `fuzz`.
    """
    return _check("layout", kernel, None, strict, settings_for(executor, seed, seconds, out))


def settings_for(executor: str, seed: int, seconds: float, out: PathLike | None) -> Settings:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 1 << 63:
        raise InputError(f"expected a whole number from 0 to 2**63 - 1, not {seed!r}", "seed")
    if not isinstance(seconds, numbers.Real) or not seconds > 0:
        raise InputError(f"expected a positive number, not {seconds!r}", "seconds")
    if out is not None:
        require_unicode(str(out))
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder: {error.strerror}", str(out), "Choose another.") from None
    return Settings(int(seed), executor, Deadline.after(seconds), None if out is None else Path(out))


def save_report(report: Report, out: Path | None) -> None:
    if out is not None:
        write_atomically(out / REPORT_FILE, report.to_json() + "\n")
        write_atomically(out / "report.html", report.to_html())


def _check(check: str, kernel: Kernel, reference: Reference | None, strict: bool, settings: Settings) -> Report:
    require_runnable(kernel)
    if reference is not None:
        kernel = replace(kernel, reference=as_kernel(reference, kernel.language))
    report = drive(replace(kernel, strict=strict or kernel.strict), check, settings)
    save_report(report, settings.out)
    return report
