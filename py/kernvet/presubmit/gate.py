"""Runs the tests that a change affects, and decides."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernvet.presubmit.bazel import BAD_BUILD_FILE, BAD_COMMAND_LINE, INTERRUPTED, NO_TEST_RAN, Bazel
from kernvet.presubmit.changes import Change
from kernvet.presubmit.graph import QUERY, BuildGraph, Test
from kernvet.presubmit.results import Result, State, read_results
from kernvet.report import findings as wording
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Verdict
from kernvet.support.errors import InputError
from kernvet.support.workers import scratch

_TEST_FLAGS = (
    "--keep_going",
    "--test_keep_going",
    "--skip_incompatible_explicit_targets",
    "--nozip_undeclared_test_outputs",
    "--nobuild_event_json_file_path_conversion",
    "--remote_download_regex=.*/testlogs/.*",
    "--test_output=summary",
)


@dataclass(frozen=True)
class Fault:
    """One finding, however many tests and sizes met it."""

    finding: Finding
    tests: Sequence[Test]


@dataclass(frozen=True)
class Gate:
    change: Change
    workspace: Path
    # The changed file, if any, that affects every test.
    everything_by: str = ""
    results: Sequence[Result] = ()
    # What went wrong with Bazel itself, and whether a BUILD file is to blame.
    trouble: str = ""
    is_broken: bool = False

    @property
    def verdict(self) -> Verdict:
        states = {result.state for result in self.results}
        if self.is_broken or states & {State.FAILED, State.NOT_BUILT}:
            return Verdict.FAILED
        if self.trouble or states == {State.SKIPPED} or states - {State.PASSED, State.SKIPPED}:
            return Verdict.UNKNOWN
        return Verdict.PASSED if states else Verdict.SKIPPED

    def faults(self, known: bool) -> list[Fault]:
        tests = {id(finding): result.test for result in self.results for finding in result.findings}
        chosen = (each for result in self.results for each in result.findings if bool(each.excuse) == known)
        return [
            Fault(group[0], list(dict.fromkeys(tests[id(finding)] for finding in group)))
            for group in wording.grouped(chosen)
        ]


class _QueryFailed(Exception):
    pass


def choose(bazel: Bazel, change: Change, patterns: Sequence[str], everything_on: Sequence[str]) -> Gate:
    """The affected tests among `patterns`, each as yet with no result."""
    gate = Gate(change, bazel.workspace)
    if not change.files:
        return gate
    try:
        graph = BuildGraph(bazel.workspace, _query(bazel, *QUERY))
        tests, everything_by = graph.affected(change.files, everything_on)
        if patterns:
            wanted = {line.decode() for line in _query(bazel, f"tests({_expression(patterns)})", given=True)}
            tests = [test for test in tests if test.label in wanted]
    except _QueryFailed as failure:
        status, message = failure.args
        return replace(gate, trouble=message, is_broken=status == BAD_BUILD_FILE)
    return replace(gate, everything_by=everything_by, results=[Result(test, State.MISSING) for test in tests])


def run(bazel: Bazel, gate: Gate, flags: Sequence[str]) -> Gate:
    tests = [result.test for result in gate.results]
    if not tests:
        return gate
    with scratch.folder() as folder:
        targets, events = folder / "targets", folder / "events.json"
        targets.write_text("".join(f"{test.label}\n" for test in tests), "utf-8")
        files = [f"--target_pattern_file={targets}", f"--build_event_json_file={events}"]
        status = bazel.run(["test", *flags, *_TEST_FLAGS, *files])
        if status == BAD_COMMAND_LINE:
            raise InputError("Bazel refused its command line", remedy="Check --config and --bazel-flag.")
        results = read_results(events, tests)
    trouble = ""
    if status == INTERRUPTED:
        trouble = "The time ran out. Allow more with --seconds."
    elif status not in (0, NO_TEST_RAN) and all(
        each.state in (State.PASSED, State.SKIPPED, State.MISSING) for each in results
    ):
        trouble = f"Bazel ended with status {status}. See its messages."
    return replace(gate, results=results, trouble=trouble)


def _expression(patterns: Sequence[str]) -> str:
    if any('"' in pattern for pattern in patterns):
        raise InputError("a target pattern cannot hold a quotation mark")
    terms = [f'- "{pattern[1:]}"' if pattern.startswith("-") else f'+ "{pattern}"' for pattern in patterns]
    return " ".join(["//..." if patterns[0].startswith("-") else "set()", *terms])


def _query(bazel: Bazel, *arguments: str, given: bool = False) -> list[bytes]:
    """`given` says that the user wrote the query's targets."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        status = bazel.run(["query", "--color=no", "--curses=no", "--noshow_progress", *arguments], output, errors)
        output.seek(0)
        errors.seek(0)
        if status == 0:
            return output.read().splitlines()
        message = "\n".join(errors.read().decode(errors="replace").splitlines()[-30:])
    if status == INTERRUPTED:
        message = "The time ran out while Bazel was listing the targets. Allow more with --seconds."
    elif given:
        raise InputError(f"Bazel refused the target patterns:\n{message}")
    raise _QueryFailed(status, message or f"Bazel ended with status {status}.")
