"""The loop of a hunt: shares the tries among the sources of tests, ranks what is confirmed, and has it mended."""

import contextlib
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernvet.frontends.artifacts import digest
from kernvet.hunt import state
from kernvet.hunt.focus import Focus
from kernvet.hunt.forms import ReplyFormat
from kernvet.hunt.models import Models, Spent, Wasted
from kernvet.hunt.sandbox import Sandbox
from kernvet.hunt.state import FINDINGS, WORK, TimeUp
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.hunt_pb2 import Dismissal, Hunt, Lead, Source
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support.deadlines import Deadline
from kernvet.support.endings import OutOfTime
from kernvet.support.text import abridged

PROPOSER, FIXER, REVIEWER = ROLES = ("proposer", "fixer", "reviewer")
MODEL, MECHANICAL = "model", "mechanical"


# A fault that gives wrong numbers in silence is worse than one that announces itself.
_SEVERITY: Mapping[str, int] = {
    Kind.WRONG_VALUE: 90,
    Kind.RACE: 85,
    Kind.OUT_OF_BOUNDS_WRITE: 85,
    Kind.UNINITIALIZED_READ: 80,
    Kind.UNWRITTEN_OUTPUT: 80,
    Kind.INPUT_MODIFIED: 75,
    Kind.UNDEFINED_VALUE: 70,
    Kind.OUT_OF_BOUNDS_READ: 70,
    Kind.SPECIAL_VALUE: 60,
    Kind.BARRIER_DIVERGENCE: 55,
    Kind.NONDETERMINISM: 50,
}
_SEVERITY_OF_THE_REST = 40
_TURNS_OF_AN_ENDLESS_SOURCE = 3
_MOST_LESSONS = 8
_MOST_REJECTIONS_SHOWN = 3
_LONGEST_DIFF_SHOWN = 1500


@dataclass(frozen=True)
class Options:
    folder: Path
    deadline: Deadline
    seed: int = 0
    focus: Focus = Focus()
    # For each source of tests that never runs dry, and for the fixer on each finding.
    tries: int = 8
    patch_lines: int = 20


@dataclass
class Catch:
    """What one try of one source gave, once the verifier has been over it."""

    tests: int = 0
    leads: list[Lead] = field(default_factory=list)
    # The causes of findings that were known already.
    repeats: list[str] = field(default_factory=list)
    dismissed: list[Dismissal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


@dataclass
class Context:
    """What the roles share. There is a sandbox if there is a model."""

    options: Options
    models: Models
    sandbox: Sandbox | None
    hunt: Hunt = field(default_factory=Hunt)
    progress: Callable[[str], None] = lambda line: None

    def ask(self, role: str, system: str, prompt: str, about: str = "", form: ReplyFormat | None = None) -> str:
        """`about` tells apart the questions of one step."""
        turn = f"{self.hunt.steps:04}" + (f"-{digest([about])[:8]}" if about else "")
        self.progress(f"asking the {role}")
        return self.models.ask(role, turn, system, prompt, form)

    def save(self) -> None:
        hunt = self.hunt
        hunt.tokens = self.models.tokens
        is_clear = any(source.tests for source in hunt.sources) and not hunt.doubts
        hunt.verdict = Verdict.FAILED if hunt.findings else Verdict.PASSED if is_clear else Verdict.UNKNOWN
        state.save(self.options.folder, hunt)

    def lessons(self) -> str:
        """What proposers are told of the hunt so far."""
        confirmed = [f"- {lead.cause}: {abridged(lead.message, 160)}" for lead in self.hunt.findings]
        dismissed = [f"- {each.test}: {each.reason}" for each in self.hunt.dismissed if each.source == MODEL]
        parts = (
            ("Confirmed already; look for faults of this sort, but with other causes:", confirmed[:_MOST_LESSONS]),
            ("Dismissed; do not repeat these:", dismissed[-_MOST_LESSONS:]),
        )
        return "\n".join(line for title, lines in parts if lines for line in (title, *lines))

    def fixer_has_tries(self, lead: Lead) -> bool:
        return self.models.plays(FIXER) and sum(each.author == MODEL for each in lead.rejected) < self.options.tries

    def rejections(self, lead: Lead) -> list[str]:
        """What the fixer is told of its earlier tries."""
        earlier = [each for each in lead.rejected if each.author == MODEL][-_MOST_REJECTIONS_SHOWN:]
        return [
            f"An earlier patch was rejected, as {each.rejection}\n{each.diff[:_LONGEST_DIFF_SHOWN]}" for each in earlier
        ]

    def keep(self, finding: Finding, cause: str) -> Path:
        """Copies a confirmed finding's folder to where the report will name it."""
        folder = self.options.folder / FINDINGS / f"{finding.kind}-{digest([cause])[:6]}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(finding.reproducer, folder)
        finding.reproducer = str(folder)
        return folder

    @contextlib.contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """An empty folder that the sandbox can read."""
        folder = self.options.folder / WORK / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class HuntTarget(ABC):
    """What is hunted."""

    name: str
    # Everything that makes it this one and no other.
    identity: list[str | bytes]

    @abstractmethod
    def sources(self) -> Mapping[str, float]:
        """The most tries that each source of tests may have, besides the model."""

    @abstractmethod
    def search(self, source: str, number: int) -> Catch:
        """Raises Wasted if a model's reply cannot be used."""

    @abstractmethod
    def mend(self, lead: Lead) -> None:
        """One step of the fixers' work."""

    @abstractmethod
    def can_mend(self, lead: Lead) -> bool:
        """Whether a fixer has a try left."""


def lead_for(finding: Finding, cause: str, evidence: list[str]) -> Lead:
    severity = _SEVERITY.get(finding.kind, _SEVERITY_OF_THE_REST)
    return Lead(
        kind=finding.kind, message=finding.message, severity=severity, cause=cause, finding=finding, evidence=evidence
    )


def pursue(target: HuntTarget, context: Context) -> Hunt:
    """Runs until the time or the tries are spent. The state is saved after each step."""
    options = context.options
    fingerprint = digest([*target.identity, str(options.seed), options.focus.text])
    context.hunt = hunt = state.resume(options.folder, Hunt(subject=target.name, fingerprint=fingerprint))
    for lines in (hunt.notes, hunt.doubts):
        lines[:] = [line for line in lines if not line.startswith("stopped")]
    try:
        while step := _next_step(target, context):
            if not options.deadline.seconds_left:
                raise TimeUp
            with contextlib.suppress(Spent):
                step()
                hunt.steps += 1
                context.save()
    except (TimeUp, OutOfTime):
        hunt.notes.append("stopped at the time limit; the same command with this --out goes on from here")
    if context.models.stopped:
        hunt.notes.append(f"stopped asking the models: {context.models.stopped}")
    context.save()
    return hunt


def _next_step(target: HuntTarget, context: Context) -> Callable[[], None] | None:
    hunt = context.hunt
    for lead in hunt.findings:
        if not lead.HasField("patch") and target.can_mend(lead):
            return lambda: target.mend(lead)  # noqa: B023
    most = {**target.sources(), **({MODEL: context.options.tries} if context.models.plays(PROPOSER) else {})}
    tries = {source.name: source.tries for source in hunt.sources}
    open_sources = [name for name in most if tries.get(name, 0) < most[name]]
    if not open_sources:
        return None
    name = min(open_sources, key=lambda name: tries.get(name, 0) / _finite(most[name]))
    return lambda: _search(target, context, name, tries.get(name, 0))


def _finite(tries: float) -> float:
    """Sources advance through their tries together. An endless one takes long turns, so it gets few of them."""
    return tries if math.isfinite(tries) else _TURNS_OF_AN_ENDLESS_SOURCE


def _search(target: HuntTarget, context: Context, name: str, number: int) -> None:
    hunt, is_wasted = context.hunt, False
    context.progress(f"{name}, try {number + 1}; {len(hunt.findings)} confirmed so far")
    try:
        catch = target.search(name, number)
    except Wasted as waste:
        catch, is_wasted = Catch(dismissed=[Dismissal(test="a reply", reason=str(waste))]), True
    source: Source = next((each for each in hunt.sources if each.name == name), None) or hunt.sources.add(name=name)
    source.tries += 1
    source.tests += catch.tests
    source.wasted += is_wasted
    source.dismissed += len(catch.dismissed) - is_wasted
    source.confirmed += len(catch.leads)
    source.duplicates += len(catch.repeats)
    for lead in catch.leads:
        lead.source = name
        hunt.findings.append(lead)
        context.progress(f"confirmed {lead.kind}: {lead.message}")
    for lead in hunt.findings:
        lead.duplicates += catch.repeats.count(lead.cause)
    for dismissal in catch.dismissed:
        hunt.dismissed.add(source=name, test=abridged(dismissal.test, 200), reason=abridged(dismissal.reason, 300))
    hunt.notes[:] = dict.fromkeys([*hunt.notes, *catch.notes])
    hunt.doubts[:] = dict.fromkeys([*hunt.doubts, *catch.doubts])
    hunt.findings.sort(key=lambda lead: (-lead.severity, -lead.duplicates, lead.isolation.instructions))
