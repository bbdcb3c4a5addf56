"""The folders of testdata/cases. Each declares `buggy`, `fixed` or both, as a user would."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

import kernvet

FOLDER = Path(__file__).parents[3] / "testdata/cases"


def load(name, sizes=None):
    case = runpy.run_path(str(FOLDER / name / "case.py"))
    kernels = {side: case[side] for side in ("buggy", "fixed") if side in case}
    return case | {side: replace(kernel, sizes=(sizes,)) for side, kernel in kernels.items() if sizes}


def assert_holds(case, kind=None, words=""):
    """`kind` is that of the finding, or InputError for a refusal. `words` are in its text."""
    if kind is kernvet.InputError:
        with pytest.raises(kernvet.InputError, match=words):
            kernvet.fuzz(case["buggy"])
    elif kind:
        report = kernvet.fuzz(case["buggy"])
        assert report.verdict == "failed" and report.findings[0].kind == kind and words in str(report), report
        assert (report := kernvet.equiv(case["buggy"])).verdict == "failed", report
    if "fixed" in case:
        report = kernvet.fuzz(case["fixed"])
        assert report.verdict == "passed" and not report.warnings, report
        accepted = ("proved", "safe", *["unknown"] * case.get("UNKNOWN_WILL_DO", False))
        assert (report := kernvet.equiv(case["fixed"])).verdict in accepted, report
