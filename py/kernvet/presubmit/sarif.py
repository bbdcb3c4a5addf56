"""The gate's result as SARIF 2.1.0, from which a code host annotates lines."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import kernvet
from kernvet.presubmit.gate import Fault, Gate
from kernvet.presubmit.graph import Test
from kernvet.presubmit.results import Result, State
from kernvet.report import findings
from kernvet.support.text import below

_Json = dict[str, Any]

_FAILURE_RULES = {State.FAILED: "test_failure", State.NOT_BUILT: "build_error", State.UNDECIDED: "undecided"}
_PLACE = re.compile(r"^(?:error: )?([^:\n]+):(\d+):", re.M)


def render(gate: Gate) -> str:
    """Trouble with the machines is no fault of the code, so it is a notification and not a result."""
    results = [_of_fault(gate, fault) for known in (False, True) for fault in gate.faults(known)]
    failures = {
        (each.state, each.detail): each for each in gate.results if each.state in _FAILURE_RULES and each.detail
    }
    results += [_of_failure(gate, result) for result in failures.values()]
    troubles = [gate.trouble] if gate.trouble else []
    troubles += [
        f"{result.test.label}: {result.state}: {result.detail}"
        for result in gate.results
        if result.state in (State.INFRASTRUCTURE, State.MISSING)
    ]
    rules = [
        {"id": rule, "shortDescription": {"text": rule.replace("_", " ").capitalize()}}
        for rule in sorted({result["ruleId"] for result in results})
    ]
    notifications = [{"level": "error", "message": _message(text)} for text in troubles]
    run = {
        "tool": {"driver": {"name": "kernvet", "version": kernvet.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not troubles, "toolExecutionNotifications": notifications}],
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _of_fault(gate: Gate, fault: Fault) -> _Json:
    finding = fault.finding
    sites = [(_location(gate, site.file, site.line), site.role) for site in finding.sites]
    places = [place | ({"message": _message(role)} if role else {}) for place, role in sites if place]
    labels = ", ".join(test.label for test in fault.tests)
    result = {
        "ruleId": finding.kind,
        "level": "note" if finding.excuse else "error",
        "baselineState": "unchanged" if finding.excuse else "new",
        "message": _message("\n".join([*findings.body(finding), f"Found by {labels}."])),
        "locations": places[:1] or [_declaration(gate, fault.tests[0])],
        "relatedLocations": [place | {"id": number} for number, place in enumerate(places[1:], 1)],
    }
    return result | (
        {"suppressions": [{"kind": "external", "justification": finding.excuse}]} if finding.excuse else {}
    )


def _of_failure(gate: Gate, result: Result) -> _Json:
    places = (_location(gate, file, int(line)) for file, line in _PLACE.findall(result.detail))
    return {
        "ruleId": _FAILURE_RULES[result.state],
        "level": "error",
        "message": _message(f"{result.test.label}: {result.state}\n{result.detail}"),
        "locations": [next(filter(None, places), None) or _declaration(gate, result.test)],
    }


def _declaration(gate: Gate, test: Test) -> _Json:
    return _location(gate, test.build_file, test.line)


def _location(gate: Gate, file: str, line: int) -> _Json:
    """Empty for a file that is not in the repository, such as a generated one."""
    path = Path(os.path.normpath(gate.workspace / file))
    if not (inside := below(gate.change.repository, path)) or not os.path.isfile(path):
        return {}
    address = quote(os.fsencode(inside))
    return {"physicalLocation": {"artifactLocation": {"uri": address}, "region": {"startLine": max(line, 1)}}}


def _message(text: str) -> _Json:
    """SARIF reads `[text](target)` as a link."""
    return {"text": text.replace("](", "] (")}
