"""The gate's result as text, Markdown and JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from google.protobuf import json_format

from kernvet.presubmit.gate import Fault, Gate
from kernvet.presubmit.results import State
from kernvet.report import findings
from kernvet.spec.verdicts import Verdict
from kernvet.support.text import counted

FORMAT_VERSION = 1

_WORDS = {
    Verdict.FAILED: "rejected",
    Verdict.UNKNOWN: "not decided",
    Verdict.PASSED: "accepted",
    Verdict.SKIPPED: "accepted",
}
_HEADINGS = {
    State.FAILED: "Other failures",
    State.NOT_BUILT: "Did not build",
    State.INFRASTRUCTURE: "Infrastructure failures",
    State.MISSING: "No result",
    State.UNDECIDED: "Undecided",
}
# GitHub drops a summary of more than 1 MB.
_MOST_BLOCKS = 30
_MOST_LABELS = 10


def as_text(gate: Gate) -> str:
    sections = [f"{heading}\n\n" + "\n\n".join(blocks) for heading, blocks in _sections(gate)]
    return "\n\n".join([*sections, f"{_WORDS[gate.verdict].upper()}  {_tally(gate)}", *_notes(gate)])


def as_markdown(gate: Gate) -> str:
    """Whatever comes from the user is inside a fence that it cannot close."""
    parts = [f"## kernvet presubmit: {_WORDS[gate.verdict]}", _tally(gate), *map(_fenced, _notes(gate))]
    for heading, blocks in _sections(gate):
        parts += [f"### {heading}", *map(_fenced, blocks)]
    return "\n\n".join(parts) + "\n"


def as_json(gate: Gate) -> str:
    def listed(known: bool) -> list[dict[str, object]]:
        return [
            json_format.MessageToDict(fault.finding, preserving_proto_field_name=True)
            | {"tests": [test.label for test in fault.tests]}
            for fault in gate.faults(known)
        ]

    fields = {
        "format_version": FORMAT_VERSION,
        "check": "presubmit",
        "verdict": gate.verdict,
        "ok": gate.verdict in (Verdict.PASSED, Verdict.SKIPPED),
        "reason": gate.trouble or _tally(gate),
        "base": gate.change.base,
        "changed": [file.relative_to(gate.change.repository).as_posix() for file in gate.change.files],
        "findings": listed(known=False),
        "known_findings": listed(known=True),
        "tests": [{"label": each.test.label, "state": each.state, "detail": each.detail} for each in gate.results],
    }
    return json.dumps(fields, indent=2)


def _tally(gate: Gate) -> str:
    change = f"The change ({counted(len(gate.change.files), 'file')} since {gate.change.base[:10]})"
    if not gate.results:
        return f"{change} could not be tested." if gate.trouble else f"{change} affects no test, so none was run."
    counts = Counter(result.state for result in gate.results)
    states = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    idle = " Nothing ran, so nothing is known." if set(counts) == {State.SKIPPED} else ""
    return f"{change} affects {counted(len(gate.results), 'test')}: {states}.{idle}"


def _notes(gate: Gate) -> list[str]:
    return [f"{gate.everything_by} may affect any test."] if gate.everything_by else []


def _sections(gate: Gate) -> Iterator[tuple[str, list[str]]]:
    sections = {"New findings": [_fault_block(fault) for fault in gate.faults(known=False)]}
    for state, heading in _HEADINGS.items():
        labels: dict[str, list[str]] = {}
        for result in gate.results:
            if result.state == state and result.detail:
                labels.setdefault(result.detail, []).append(result.test.label)
        sections[heading] = [f"{_listed(each)}\n{detail}" for detail, each in labels.items()]
    sections["Bazel"] = [gate.trouble] if gate.trouble else []
    sections["Known findings"] = [_fault_block(fault) for fault in gate.faults(known=True)]
    for heading, blocks in sections.items():
        if blocks:
            yield heading, _first(blocks, _MOST_BLOCKS)


def _fault_block(fault: Fault) -> str:
    finding = fault.finding
    heading = _listed([test.label for test in fault.tests]) + (f"  ({finding.case})" if finding.case else "")
    if finding.excuse:
        return f"{heading}\n{findings.headline(finding)}\n  known: {finding.excuse}"
    return "\n".join([heading, *findings.body(finding), *findings.replay_command(finding)])


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(_first(labels, _MOST_LABELS))


def _first(items: Sequence[str], most: int) -> list[str]:
    return [*items[:most], *([f"and {len(items) - most} more"] if len(items) > most else [])]


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
