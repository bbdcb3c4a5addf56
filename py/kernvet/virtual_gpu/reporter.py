"""Where findings and refusals go, and whether they stop the program."""

import atexit
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from kernvet.report import findings
from kernvet.spec.expectations import parse_known_finding
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError, Undecided
from kernvet.support.text import shown
from kernvet.virtual_gpu.allocations import Origin
from kernvet.virtual_gpu.callers import Caller, sites_of, with_source
from kernvet.virtual_gpu.journal import Event, Writer
from kernvet.virtual_gpu.settings import Settings

_NOWHERE = Writer("")


class Interrupted(BaseException):
    """Ends a test or a program. It is no Exception, so that no handler of the project's takes it for its own."""


class Reporter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known = [parse_known_finding(key, why, "exec") for key, why in settings.known_findings.items()]
        self.journal = Writer(settings.journal)
        # The last finding, even if it had been reported before.
        self.latest: Finding | None = None
        self._at_end: list[Callable[[], None]] = []
        # Makes what `interrupt` raises, from the reason and whether that is only the budget.
        self.interruption: Callable[[str, bool], BaseException] = lambda reason, is_skip: Interrupted(reason)
        self.at_begin: list[Callable[[], None]] = []
        self.begin(False)

    def at_end(self, settle: Callable[[], None]) -> None:
        """For findings that stand only if a test or the program ends with nothing done about them."""
        self._at_end.append(settle)
        atexit.register(settle)

    def end(self) -> None:
        """Of a test."""
        for settle in self._at_end:
            settle()

    def begin(self, is_test: bool, seconds: float | None = None) -> None:
        """A test has one budget, and ends at its first finding. A program goes on, and each launch has a budget."""
        self._is_test, self._seconds_left = is_test, self._settings.seconds if seconds is None else seconds
        self._seen: set[object] = set()
        self._interruption: BaseException | None = None
        # After work that ended early or never ran, memory that it should have written tells nothing.
        self.trusts_memory = True
        for prepare in self.at_begin:
            prepare()

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For a look at memory that is not the project's own."""
        state, self.trusts_memory, self._seconds_left = (self.trusts_memory, self._seconds_left), False, math.inf
        journal, self.journal = self.journal, _NOWHERE
        try:
            yield
        finally:
            (self.trusts_memory, self._seconds_left), self.journal = state, journal

    @property
    def deadline(self) -> Deadline:
        return Deadline.after(self._seconds_left)

    def charge(self, seconds: float) -> None:
        """Only the device's work counts, so a test may take its time to build an extension."""
        self._seconds_left -= seconds * self._is_test

    def excuse_for(self, finding: Finding) -> str:
        return next((known.reason for known in self._known if known.matches(finding)), "")

    def goes_on_after(self, finding: Finding) -> bool:
        return not self._is_test or bool(self.excuse_for(finding))

    def report(self, finding: Finding, save: Callable[[Path, Finding], None] | None = None) -> None:
        """Once for each place. `finding.case` names the kernel, and `save` writes a reproducer under a folder."""
        self.latest = finding
        key = finding.kind, finding.case, *((site.role, site.file, site.line) for site in finding.sites)
        if key in self._seen:
            return
        self._seen.add(key)
        finding.excuse = self.excuse_for(finding)
        if save and self._settings.out and not finding.excuse:
            try:
                save(Path(self._settings.out), finding)
            except KernvetError as error:
                finding.details.append(f"There is no reproducer: {error.message}.")
        self.journal.add(Event.FINDING, finding.case, finding)
        if not self.goes_on_after(finding):
            self.stop(findings.headline(finding))

    def report_undefined(self, origin: Origin, outcome: str, caller: Caller) -> None:
        """`outcome` says what the undefined bytes have reached."""
        # When an assertion fails, pytest prints its tensors.
        if not self.trusts_memory or any(file.endswith("_pytest/_io/saferepr.py") for file, _ in caller()):
            return
        memory = f"{origin.buffer}, from {origin.label}," if origin.buffer else f"memory from {origin.label}"
        story = {
            None: f"{memory} that nothing has written",
            Kind.UNWRITTEN_OUTPUT: f"{memory} has cells that the kernel leaves unwritten, and one",
            Kind.UNINITIALIZED_READ: f"{memory} is read before anything has written it, and the value",
        }[origin.kind]
        kind = origin.kind or Kind.UNINITIALIZED_READ
        finding = Finding(kind=kind, message=f"{story} {outcome}", case=origin.kernel, buffer=origin.buffer)
        finding.sites.extend([with_source(origin.site)] if origin.site else [])
        finding.sites.extend(sites_of(origin.launched, "launch") + sites_of(origin.allocated, "allocation"))
        finding.sites.extend(sites_of(caller, "use"))
        self.report(finding, origin.save)

    def refuse(self, error: KernvetError, name: str, caller: Caller) -> None:
        """Work that is not run: it is skipped if the error is Undecided, and else unsupported."""
        places = [f"\n  called at {shown(file)}:{line}" for file, line in caller()]
        reason = f"{error}{''.join(places[:1])}"
        self.journal.add(Event.SKIPPED if isinstance(error, Undecided) else Event.UNSUPPORTED, name, reason)
        self.trusts_memory = False
        self.stop(f"{name} was not run: {reason}", isinstance(error, Undecided))

    def stop(self, reason: str, is_skip: bool = False) -> None:
        if self.journal is not _NOWHERE:
            self._interruption = self._interruption or self.interruption(reason, is_skip)

    def interrupt(self) -> None:
        if self._interruption:
            try:
                raise self._interruption
            finally:
                self._interruption = None


@cache
def current_reporter() -> Reporter:
    """It is apart from the device, which a test that uses no GPU need not load."""
    return Reporter(Settings.from_environment())
