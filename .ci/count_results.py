"""Counts the test cases that Bazel ran and the steps of .ci/run, and fails if any did.

usage: count_results.py BUILD_EVENTS STEPS
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

# These skip what the machine lacks, such as PyTorch. Bazel brings all of it, so a skip means that nothing was tested.
_NEVER_SKIPS = "//py/tests:virtual_gpu"


def cases_in(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            try:
                cases = ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase")
            except (OSError, ElementTree.ParseError):
                yield "failed", "(unreadable test.xml)"
                continue
            for case in cases:
                tags = {child.tag for child in case}
                outcome = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
                yield outcome, case.get("name", "")


def test_outcomes(events: Path) -> Iterator[tuple[str, str]]:
    for line in events.read_text(encoding="utf-8").splitlines() if events.exists() else []:
        event = json.loads(line)
        if "testResult" in event:
            label = event["id"]["testResult"]["label"]
            cases = list(cases_in(event["testResult"]))
            if label == _NEVER_SKIPS:
                cases = [("failed", f"{case[1]} was skipped") if case[0] == "skipped" else case for case in cases]
            if event["testResult"]["status"] != "PASSED" and all(outcome != "failed" for outcome, _ in cases):
                cases.append(("failed", event["testResult"]["status"]))
            yield from ((outcome, f"{label} {name}") for outcome, name in cases)
        elif "targetCompleted" in event["id"]:
            label = event["id"]["targetCompleted"]["label"]
            if event.get("aborted", {}).get("reason") == "SKIPPED":
                yield "skipped", label
            elif not event.get("completed", {}).get("success"):
                yield "failed", f"{label} did not build"


def main(events: Path, steps: Path) -> int:
    outcomes = list(test_outcomes(events))
    for line in steps.read_text(encoding="utf-8").splitlines():
        status, name = line.split(maxsplit=1)
        if status == "skipped":
            print(f"NOT RUN {name}")
            outcomes.append((status, name))
        elif name != "bazel test":
            outcomes.append(("passed" if status == "0" else "failed", name))
        elif status != "0" and all(outcome != "failed" for outcome, _ in outcomes):
            outcomes.append(("failed", name))
    for outcome, name in outcomes:
        if outcome == "failed":
            print(f"FAILED {name}")
    counts = Counter(outcome for outcome, _ in outcomes)
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
