"""The commands, with real compilers and checks behind them."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from kernvet.cli.main import main

DATA = Path(__file__).parents[3] / "testdata" / "api"
ARGS = ["y: out f32[n]", "x: in f32[n]", "scale: f32", "n: s32 = n"]
FLAGS = [*(f"--arg={arg}" for arg in ARGS), "--grid=1", "--block=128", "--size=n=64,100"]


@pytest.fixture(autouse=True)
def awkward_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(DATA, tmp_path / "mes données"))


@pytest.mark.parametrize("check", ["fuzz", "equiv"])
def test_a_finding_shows_its_lines_and_its_replay_command_works(capsys, check):
    assert main([check, "reverse.cu", "reverse.py", "--entry=racy", *FLAGS, "--out=my results"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any("reverse.cu:14" in line and line.endswith("if (i < n) tile[i] = x[i];") for line in lines)
    command = next(shlex.split(line) for line in lines if line.startswith("replay: kernvet"))
    assert main([*command[2:], "--json"]) == 1
    assert "race" in {finding["kind"] for finding in json.loads(capsys.readouterr().out)["findings"]}


def test_an_hlo_module_needs_no_flags(capsys):
    assert main(["fuzz", "negate.hlo"]) == main(["equiv", "negate.hlo", "negate.hlo"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[0] != " "] == ["PASSED", "PROVED"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fuzz", "reverse.cu", "--entry=rihgt", *FLAGS], "right"),
        (["fuzz", "reverse.cu", "--entry=right", *FLAGS[1:]], "parameters"),
        (["fuzz", "broken.cu", *FLAGS], "broken.cu:2"),
        (["replay", "."], "reproducer"),
    ],
)
def test_bad_input_is_a_short_error(capsys, arguments, message):
    Path("broken.cu").write_text("__global__ void k(float *y) {\n  y[0] = ;\n}")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
