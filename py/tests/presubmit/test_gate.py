import json

import pytest

from kernvet.report.model import Report
from kernvet.spec.proto import report_pb2

LABEL = "//a:k.equiv"
RACE = {
    "kind": "race",
    "message": "race on ``` <b>[x](y)",
    "sites": [{"role": "read", "file": "a/k é.cu", "line": 2}, {"role": "write", "file": "a/k é.cu", "line": 1}],
}


def attempt(repository, status, verdict="", findings=(), shard=1, files=None):
    folder = repository.folder / f"test logs {shard}"
    (folder / "test.outputs").mkdir(parents=True, exist_ok=True)
    if verdict:
        report = Report(report_pb2.Report(format_version=1, verdict=verdict, findings=findings))
        (folder / "test.outputs/report.json").write_text(report.to_json())
    for name, text in {"test.log": "the log", **(files or {})}.items():
        (folder / name).write_text(text)
    result = {"status": status, "testActionOutput": [{"name": "test.log", "uri": (folder / "test.log").as_uri()}]}
    return {"id": {"testResult": {"label": LABEL, "run": 1, "shard": shard}}, "testResult": result}


def completed(**fields):
    return {"id": {"targetCompleted": {"label": LABEL}}, **fields}


def gate(repository, events, bazel_status, *flags):
    repository.write("a/k é.cu")
    repository.answer("events", events)
    repository.answer("status", bazel_status)
    status, printed = repository.presubmit("--json", *flags)
    report = json.loads(printed)
    return status, [test["state"] for test in report["tests"]], report


def sarif(repository):
    return json.loads(repository.saved("results.sarif"))["runs"][0]


def test_a_new_finding_is_rejected_at_its_line_once(repository):
    events = [attempt(repository, "FAILED", "failed", [RACE], shard) for shard in (1, 2)]
    status, states, report = gate(repository, events, 3)
    assert (status, states, report["verdict"]) == (1, ["failed"], "failed")
    assert (repository.folder / "asked").read_text().split() == [LABEL]
    (result,) = sarif(repository)["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "ws/a/k%20%C3%A9.cu"},
        "region": {"startLine": 2},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"] == {"startLine": 1}
    assert "](" not in result["message"]["text"]
    assert "\n````text\n" in repository.saved("summary.md")


def test_a_known_finding_is_accepted_and_told_apart(repository):
    status, _, report = gate(repository, [attempt(repository, "PASSED", "failed", [RACE | {"excuse": "why"}])], 0)
    assert (status, report["findings"], report["known_findings"][0]["excuse"]) == (0, [], "why")
    assert sarif(repository)["results"][0]["suppressions"][0]["justification"] == "why"


def test_a_finding_with_no_line_is_put_at_the_declaration(repository):
    gate(repository, [attempt(repository, "FAILED", "failed", [{"kind": "crash", "sites": [{"file": "../../x"}]}])], 3)
    place = sarif(repository)["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("ws/a/BUILD.bazel", 3)


def test_an_infrastructure_failure_is_no_finding(repository):
    events = [attempt(repository, "FAILED", files={"test.infrastructure_failure": "no GPU"})]
    assert gate(repository, events, 3)[:2] == (3, ["infrastructure failure"])
    assert not sarif(repository)["results"] and not sarif(repository)["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize(
    ("status", "verdict", "bazel_status", "expected"),
    [
        ("PASSED", "proved", 0, (0, ["passed"])),
        ("PASSED", "", 0, (3, ["no result"])),
        ("PASSED", "proved", 38, (3, ["passed"])),
        ("FAILED", "unknown", 3, (3, ["undecided"])),
        ("FAILED", "", 3, (1, ["failed"])),
        ("TIMEOUT", "", 3, (3, ["undecided"])),
        ("REMOTE_FAILURE", "", 34, (3, ["infrastructure failure"])),
    ],
)
def test_only_a_pass_with_a_report_is_accepted(repository, status, verdict, bazel_status, expected):
    assert gate(repository, [attempt(repository, status, verdict)], bazel_status)[:2] == expected


def test_a_missing_result_or_shard_fails_whatever_bazel_says(repository):
    assert gate(repository, [], 0)[:2] == (3, ["no result"])
    shards = [{"testResult": {"run": 1, "shard": shard}} for shard in (1, 2)]
    events = [completed(completed={"success": True}, children=shards), attempt(repository, "PASSED", "proved")]
    assert gate(repository, events, 0)[:2] == (3, ["no result"])


def test_a_change_whose_tests_are_all_skipped_is_not_accepted(repository):
    assert gate(repository, [completed(aborted={"reason": "SKIPPED"})], 4)[:2] == (3, ["skipped"])


@pytest.mark.parametrize(
    ("code", "expected"),
    [("NON_ZERO_EXIT", (1, ["did not build"])), ("EXEC_IO_EXCEPTION", (3, ["infrastructure failure"]))],
)
def test_a_failed_action(repository, code, expected):
    (repository.folder / "stderr").write_text("error: a/k é.cu:2: syntax error")
    name = {"actionCompleted": {"primaryOutput": "k.artifacts", "label": "//a:k"}}
    action = {"stderr": {"uri": (repository.folder / "stderr").as_uri()}, "failureDetail": {"spawn": {"code": code}}}
    assert (
        gate(repository, [{"id": name, "action": action}, completed(completed={}, children=[name])], 1)[:2] == expected
    )
    lines = [each["locations"][0]["physicalLocation"]["region"]["startLine"] for each in sarif(repository)["results"]]
    assert lines == ([2] if code == "NON_ZERO_EXIT" else [])


def test_the_budget_stops_bazel(repository):
    status, _, report = gate(repository, [], "hang", "--seconds=2")
    assert status == 3 and "time ran out" in report["reason"]


@pytest.mark.parametrize(("query_status", "status"), [(7, 1), (36, 3)])
def test_a_graph_that_cannot_be_read_is_never_accepted(repository, query_status, status):
    repository.answer("query_status", query_status)
    assert gate(repository, [], 0)[:2] == (status, [])


def test_a_change_that_affects_nothing_says_so_and_runs_nothing(repository):
    repository.write("README.md")
    status, printed = repository.presubmit()
    assert status == 0 and "affects no test" in printed and "affects no test" in repository.saved("summary.md")
    assert not (repository.folder / "asked").exists()
