"""The commands, with real compilers and checks behind them."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kernvet.cli.main import main
from support.processes import PYTHONPATH, eventually, has_ended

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


def start(*arguments, **environment):
    environment = {"PYTHONPATH": PYTHONPATH, **environment}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TEST", "XML_"))}
    command = [sys.executable, "-m", *arguments]
    return subprocess.Popen(
        command, env=inherited | environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


HANGS_IN_A_WORKER = """
import os, subprocess, tempfile, time
def reverse(x, scale):
    tempfile.mkdtemp()
    with open("pids", "w") as file:
        print(os.getpid(), subprocess.Popen(["sleep", "999"]).pid, file=file)
    time.sleep(999)
"""


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(interruption):
    Path("slow.py").write_text(HANGS_IN_A_WORKER)
    os.mkdir("tmp")
    out = ["--out=out"] if interruption == signal.SIGINT else []
    process = start(
        "kernvet", "fuzz", "reverse.cu", "slow.py", "--entry=right", *FLAGS, *out, TMPDIR=os.path.abspath("tmp")
    )
    try:
        assert eventually(lambda: os.path.exists("pids") and os.path.getsize("pids"))
        process.send_signal(interruption)
        assert (process.communicate(timeout=300), process.returncode) == (("", ""), 130)
    finally:
        process.kill()
    assert all(map(has_ended, Path("pids").read_text().split()))
    assert os.listdir("tmp") == [] == (os.listdir("out") if out else [])


def test_progress_shows_on_a_terminal_and_not_in_a_log(capsys, monkeypatch):
    command = ["equiv", "reverse.cu", "--entry=right", *FLAGS]
    assert main(command) == 0 and capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(command) == 0
    shown = capsys.readouterr().err
    assert "[2/2] n=100" in shown and "\n" not in shown and shown.endswith("\r\x1b[K")


def test_bazels_two_steps_work_together():
    spec = {"language": "cuda", "src": "reverse.cu", "entry": "racy", "args": ARGS, "grid": ["1"], "block": ["128"]}
    Path("k.json").write_text(json.dumps(spec | {"sizes": [{"axes": [{"name": "n", "values": ["100"]}]}]}))
    build = start("kernvet.cli.bazel_compile", "--spec=k.json", "--out=artifacts")
    assert (build.communicate(timeout=300), build.returncode) == (("", ""), 0)
    assert os.listdir("artifacts")
    arguments = ["--spec=k.json", "--check=fuzz", "--label=//k:racy.fuzz_x86", "--artifacts=artifacts"]
    test = start("kernvet.cli.bazel_test", *arguments, TEST_UNDECLARED_OUTPUTS_DIR=os.path.abspath("outputs"))
    assert "kernvet replay bazel-testlogs/k/racy.fuzz_x86/test.outputs/race\n" in test.communicate(timeout=300)[0]
    assert (test.returncode, main(["replay", "outputs/race"])) == (1, 1)
