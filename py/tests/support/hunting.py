"""Runs `kernvet hunt` and `kernvet evolve` in the test's own process."""

import contextlib
import io
import json
from pathlib import Path

import pytest

from kernvet.cli.main import main
from kernvet.hunt.sandbox import Confinement, choose_confinement

TESTDATA = Path(__file__).parents[3] / "testdata"


def require_sandbox():
    if choose_confinement(may_do_without=True) is Confinement.NONE:
        pytest.skip("this machine allows no sandbox")


def command(*words):
    """The exit status and the standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main([str(word) for word in words])
    return status, printed.getvalue()


def report_of(*words):
    status, printed = command(*words, "--json")
    assert status in (0, 1, 3)
    return json.loads(printed)


def changes(patch):
    lines = patch["diff"].splitlines()[2:]
    return [line[0] + line[1:].partition("//")[0].strip() for line in lines if line.startswith(("+", "-"))]


def bug_flags(name):
    """Declares one of testdata/cuda_bugs."""
    case = json.loads((TESTDATA / "cuda_bugs" / name / "case.json").read_text())
    flags = [TESTDATA / "cuda_bugs" / name / "kernels.cu", "--entry", "buggy", "--reference-entry", "reference"]
    for each in case["args"]:
        form = (
            f"{each['dtype']} = {each['value']}"
            if "value" in each
            else f"{each['role']} {each['dtype']}{each['shape']}"
        )
        flags += ["--arg", f"{each['name']}: {form}"]
    for prefix, entry in (("--", "buggy"), ("--reference-", "reference")):
        for key in ("grid", "block"):
            flags += [prefix + key, ",".join(map(str, case["launch"][entry][key]))]
    return flags
