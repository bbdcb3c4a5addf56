import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kernvet
from kernvet.api.driver import drive
from kernvet.report import junit
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from support.declarations import declared, failed, finding, script_checks

SAMPLE = Path(__file__).parents[3] / "testdata" / "report" / "version_1.json"
RACE = Finding(
    kind="race",
    message="race on shared ta[0][3], with no barrier between",
    index=[0, 3],
    sites=[
        Site(role="read", file="mm.cu", line=20, block=[0, 0, 0], thread=[5, 0, 0], text="acc += ta[ty][p];"),
        Site(role="write", file="mm.cu", line=7, block=[0, 0, 0], thread=[13, 0, 0], text="ta[ty][tx] = a[i];"),
    ],
    reproducer="test outputs/race",
)


@pytest.fixture
def report_of(monkeypatch):
    def run(answers, **attributes):
        script_checks(monkeypatch, answers)
        return drive(declared(sizes={"n": [1, 2, 3]}, **attributes), "equiv", Settings(), label="//k:mm.equiv")

    return run


def test_a_finding_at_many_sizes_reads_as_one_compiler_error(report_of):
    assert str(report_of({2: failed(RACE), 3: failed(RACE)})).splitlines() == [
        "FAILED //k:mm.equiv  (n=2)",
        "race on shared ta[0][3], with no barrier between",
        "  read   mm.cu:20  block (0,0) thread (5,0)     acc += ta[ty][p];",
        "  write  mm.cu:7   block (0,0) thread (13,0)    ta[ty][tx] = a[i];",
        "also at: n=3",
        "replay: kernvet replay 'test outputs/race'",
        "",
        "FAILED //k:mm.equiv  (3 cases: 1 passed, 2 failed)",
    ]


def test_findings_at_different_lines_are_both_shown(report_of):
    assert str(report_of({1: failed(finding(line=1)), 2: failed(finding(line=3))})).count("race on y") == 2


def test_a_proof_names_its_methods_and_assumptions(report_of):
    proof = {"methods": ["normal form"], "assumptions": ["x > 0"], "cells": 1000, "groups": 1}
    assert str(report_of(dict.fromkeys([1, 2, 3], CaseResult(verdict="proved", proof=proof)))).splitlines() == [
        "PROVED //k:mm.equiv  (3 cases)",
        "  method: normal form",
        "  3,000 cells in 3 groups, 0 solver calls",
        "  assumes: x > 0",
    ]


def test_a_pass_says_how_much_was_judged_without_rounding_up(report_of):
    result = CaseResult(verdict="passed", fuzzing={"runs": 9, "cells": 1000, "cells_judged": 999})
    assert "9 runs, 999 of 1,000 cells judged (99%)" in str(report_of({1: result}))


def test_excuses_are_visible(report_of):
    answers = {1: failed(RACE), 2: kernvet.Unsupported("tex", "k.cu:3")}
    text = str(report_of(answers, known_findings={"equiv: race": "bug 7"}, allow_unknown={"equiv": "textures"}))
    for line in ("KNOWN //k:mm.equiv  (n=1)", "excused: bug 7", "k.cu:3: tex", "allowed: textures", "EXCUSED"):
        assert line in text
    assert "FAILED" not in text


def test_junit_has_a_case_per_size_and_is_valid_whatever_the_text(report_of):
    hostile = Finding(kind="crash", message='<a b="&"> ]]> \x00\x1b[2J\uffff é')
    report = report_of({1: failed(hostile), 2: kernvet.Undecided("slow")}, allow_unknown={"equiv": "why"})
    suite = ElementTree.fromstring(junit.render(report.message).encode())[0]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("n=1", "failure"),
        ("n=2", "skipped"),
        ("n=3", "system-out"),
    ]
    assert [suite.get(total) for total in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert '<a b="&"> ]]>' in suite[0][0].text
    assert "\x1b" not in str(report)


def test_a_stale_known_finding_fails_in_every_format(report_of):
    report = report_of({}, known_findings={"equiv: race": "why"})
    assert "STALE" in str(report)
    assert "PASSED" not in str(report)
    assert ElementTree.fromstring(junit.render(report.message).encode()).get("failures") == "1"
    assert json.loads(report.to_json())["ok"] is False


def test_json_loads_again_and_suits_scripts(report_of):
    report = report_of({1: failed(RACE), 2: CaseResult(verdict="passed", fuzzing={"cells": 2**40})})
    fields = json.loads(report.to_json())
    assert (fields["format_version"], fields["verdict"], fields["warnings"]) == (1, "failed", [])
    assert (fields["findings"][0]["index"], fields["cases"][1]["fuzzing"]["cells"]) == ([0, 3], 2**40)
    assert kernvet.Report.from_json(report.to_json()) == report


def test_a_report_of_version_1_still_loads():
    report = kernvet.Report.from_json(SAMPLE.read_text("utf-8"))
    assert (report.verdict, report.findings[0].kind, report.findings[0].sites[0].line) == ("failed", "race", 20)


@pytest.mark.parametrize(("text", "message"), [('{"format_version": 2, "new": 1}', "newer"), ("{}", "not a report")])
def test_other_json_is_refused(text, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.Report.from_json(text)
