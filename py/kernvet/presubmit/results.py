"""What became of each test, from Bazel's build events and the tests' own reports."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from kernvet.presubmit.graph import Test
from kernvet.report.model import Report
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import UNDECIDED
from kernvet.support.errors import InputError

_TAIL_LINES = 20
_OUR_FAULTS = ("REMOTE_FAILURE", "TOOL_HALTED_BEFORE_TESTING")
_UNFINISHED = ("INCOMPLETE", "NO_STATUS")
_BROKEN = ("ANALYSIS_FAILURE", "LOADING_FAILURE")
# Why an action failed, when it is the action's own doing.
_ACTION_FAULTS = ("NON_ZERO_EXIT", "TIMEOUT", "OUT_OF_MEMORY")


class State(StrEnum):
    """The worst first."""

    FAILED = "failed"
    NOT_BUILT = "did not build"
    INFRASTRUCTURE = "infrastructure failure"
    MISSING = "no result"
    UNDECIDED = "undecided"
    PASSED = "passed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    test: Test
    state: State
    # Why it is in that state, where its findings do not say.
    detail: str = ""
    findings: Sequence[Finding] = ()


@dataclass
class _Events:
    """Those of one target. Of each run and shard, only the last attempt."""

    attempts: dict[tuple[int, int], dict[str, Any]] = field(default_factory=dict)
    expected: set[tuple[int, int]] = field(default_factory=set)
    aborted: dict[str, str] = field(default_factory=dict)
    failed_actions: list[dict[str, Any]] | None = None


def read_results(path: Path, tests: Sequence[Test]) -> list[Result]:
    targets: defaultdict[str, _Events] = defaultdict(_Events)
    actions: dict[str, dict[str, Any]] = {}
    for event in _events_in(path):
        ((kind, name),) = event["id"].items()
        target = targets[name.get("label", "")]
        if kind == "actionCompleted":
            actions[name["primaryOutput"]] = event.get("action", {})
        elif "testResult" in event:
            target.attempts[name["run"], name["shard"]] = event["testResult"]
        elif kind in ("targetCompleted", "targetConfigured") and "aborted" in event:
            target.aborted = event["aborted"]
        elif "completed" in event:
            children = event.get("children", ())
            target.expected = {(run["run"], run["shard"]) for child in children if (run := child.get("testResult"))}
            if not event["completed"].get("success"):
                target.failed_actions = [child["actionCompleted"] for child in children if "actionCompleted" in child]
    return [_result(test, targets[test.label], actions) for test in tests]


def _events_in(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # A Bazel that was killed leaves half a line.
            yield json.loads(line)


def _result(test: Test, events: _Events, actions: dict[str, dict[str, Any]]) -> Result:
    if events.aborted.get("reason") == "SKIPPED":
        return Result(test, State.SKIPPED)
    if events.aborted.get("reason") in _BROKEN:
        return Result(test, State.NOT_BUILT, events.aborted.get("description", "") or "see Bazel's messages")
    if events.failed_actions is not None:
        return _not_built(test, [actions.get(name["primaryOutput"], {}) for name in events.failed_actions])
    parts = [_part(test, attempt) for attempt in events.attempts.values()]
    if not parts or events.expected - events.attempts.keys():
        parts.append(Result(test, State.MISSING, "Bazel ended before this test did"))
    worst = min(parts, key=lambda part: list(State).index(part.state))
    return Result(test, worst.state, worst.detail, [finding for part in parts for finding in part.findings])


def _not_built(test: Test, actions: list[dict[str, Any]]) -> Result:
    failures = [action.get("failureDetail", {}) for action in actions]
    not_run = failures and all(
        each.get("spawn", {}).get("code", "NON_ZERO_EXIT") not in _ACTION_FAULTS for each in failures
    )
    texts = [
        _tail(_path(each.get("stderr", {}))) or each.get("failureDetail", {}).get("message", "") for each in actions
    ]
    return Result(
        test, State.INFRASTRUCTURE if not_run else State.NOT_BUILT, "\n".join(texts) or "see Bazel's messages"
    )


def _part(test: Test, attempt: dict[str, Any]) -> Result:
    status = attempt.get("status", "NO_STATUS")
    log = _path(next((file for file in attempt.get("testActionOutput", ()) if file["name"] == "test.log"), {}))
    if status in _UNFINISHED:
        return Result(test, State.MISSING, "it was stopped before it ended")
    if status in _OUR_FAULTS or (log and log.with_name("test.infrastructure_failure").exists()):
        return Result(test, State.INFRASTRUCTURE, _tail(log) or attempt.get("statusDetails", status))
    if status == "TIMEOUT":
        return Result(test, State.UNDECIDED, "it ran past its time limit")
    report = _report_beside(log) if test.is_ours else None
    if status == "PASSED" and test.is_ours and report is None:
        return Result(test, State.MISSING, "Bazel says that it passed, but there is no report")
    findings = report.findings if report is not None else []
    if status == "PASSED":
        return Result(test, State.PASSED, findings=findings)
    if any(not finding.excuse for finding in findings):
        return Result(test, State.FAILED, findings=findings)
    undecided = report is not None and report.verdict in UNDECIDED and not report.message.stale
    return Result(test, State.UNDECIDED if undecided else State.FAILED, _tail(log), findings)


def _report_beside(log: Path | None) -> Report | None:
    try:
        return Report.from_json((log.parent / "test.outputs" / "report.json").read_text("utf-8")) if log else None
    except (OSError, UnicodeError, InputError):
        return None


def _path(file: dict[str, str]) -> Path | None:
    address = urlparse(file.get("uri", ""))
    return Path(unquote(address.path)) if address.scheme == "file" else None


def _tail(path: Path | None) -> str:
    if path is None or not path.is_file():
        return ""
    text = path.read_text("utf-8", errors="replace")
    return "\n".join(text.split("-" * 77 + "\n", 1)[-1].strip().splitlines()[-_TAIL_LINES:])  # Below Bazel's heading.
