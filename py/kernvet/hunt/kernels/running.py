"""Runs kernvet's checks for the hunt: here, or in the sandbox if a model had a hand in what is run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernvet.api import driver
from kernvet.hunt.coordinator import Context
from kernvet.hunt.kernels.workspace import spec_json
from kernvet.hunt.sandbox import Stopped
from kernvet.hunt.state import TimeUp
from kernvet.report.model import Report
from kernvet.spec import serialize
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto import report_pb2
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.kernel_pb2 import KernelSpec
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, Verdict, case_is_ok
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.stored import parse_json

_FEWEST_SECONDS = 120.0


class Runner:
    def __init__(self, context: Context) -> None:
        self._context = context
        # No one check may take the whole run.
        self._limit = max(_FEWEST_SECONDS, context.options.deadline.seconds_left / 3)

    def check(
        self, kernel: Kernel, check: str, seed: int = 0, *, confined: bool = False, out: Path | None = None
    ) -> Report:
        """What cannot be compiled or run is `unknown`, with the reason. A confined check saves nothing."""
        try:
            return self.strictly(kernel, check, seed, confined=confined, out=out)
        except KernvetError as error:
            return Report(report_pb2.Report(verdict=Verdict.UNKNOWN, reason=str(error)))

    def strictly(
        self, kernel: Kernel, check: str, seed: int = 0, *, confined: bool = False, out: Path | None = None
    ) -> Report:
        """Raises InputError for a bad declaration."""
        options, sandbox = self._context.options, self._context.sandbox
        seed, left = (options.seed + seed) % (1 << 63), options.deadline.seconds_left
        # What a search finds has yet to be verified.
        seconds = min(self._limit, left * budget.SEARCHING.share if out else left)
        if not left:
            raise TimeUp
        if not confined:
            report = driver.drive(kernel, check, Settings(seed, deadline=Deadline.after(seconds), out=out))
        else:
            assert sandbox is not None
            patience = min(seconds + budget.CHILD_GRACE_SECONDS, left)
            try:
                report = Report.from_json(
                    str(sandbox.call(drive_spec, spec_json(kernel), check, seed, seconds, seconds=patience))
                )
            except Stopped as error:
                raise (TimeUp if error.timed_out and left < self._limit else InputError(error.message)) from None
        if seconds < self._limit and _was_cut_short(report):
            raise TimeUp
        return report


def drive_spec(spec: str, check: str, seed: int, seconds: float) -> str:
    """Runs in the sandbox."""
    kernel = serialize.from_spec(parse_json(spec, KernelSpec(), serialize.FORMAT_VERSION, "kernel"), Path())
    return driver.drive(kernel, check, Settings(seed, deadline=Deadline.after(seconds))).to_json()


def _was_cut_short(report: Report) -> bool:
    if faults := open_findings(report):
        return all(fault.kind == Kind.TIMEOUT for fault in faults)
    return any("allow more time" in case.reason for case in report.cases)


def open_findings(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if not finding.excuse]


def passes(report: Report) -> bool:
    """A known finding that has gone is no failure here."""
    return report.ok or (bool(report.cases) and all(map(case_is_ok, report.cases)))


def at_sizes(kernel: Kernel, sizes: Mapping[str, int | float | str], corpus: tuple[Path, ...] = ()) -> Kernel:
    names = {name for grid in kernel.sizes for name in grid}
    grid = {name: (value,) for name, value in sizes.items() if name in names}
    return replace(kernel, sizes=(grid,) if grid else (), corpus=corpus)
