"""One run of a `virtual_gpu_test`'s sources: pytest on one shard, or a CUDA program from its build to its end."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from kernvet.api.checks import REPORT_FILE
from kernvet.api.selection import Selection
from kernvet.cli.exec import execute
from kernvet.report.model import Report
from kernvet.spec.proto import report_pb2
from kernvet.spec.verdicts import Verdict
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.text import counted
from kernvet.support.workers import scratch
from kernvet.virtual_gpu import journal, summary
from kernvet.virtual_gpu.environment import environment
from kernvet.virtual_gpu.settings import Settings

# In pytest's order of preference.
_CONFIGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_NO_TESTS = 5
_SECONDS_TO_END = 1.5
_OUT_OF_TIME = "It ran out of time. Give the test a longer `timeout`, or less to do."


@dataclass
class Run:
    report: report_pb2.Report
    # What went wrong apart from the launches: a verdict and its reason.
    trouble: tuple[Verdict, str] | None = None
    # Tests that passed, or 1 for a program that did.
    passed: int = 0
    # pytest's own, of JUnit XML.
    suites: list[Element] = field(default_factory=list)


def run_program(build: Sequence[str], arguments: Sequence[str], settings: Settings, deadline: Deadline) -> Run:
    """`build` is what nvcc takes."""
    with scratch.folder() as folder:
        program = str(folder / "program")
        nvcc = ["nvcc", "-forward-unknown-to-host-compiler", *build, "-o", program]
        variables = os.environ | environment(settings)
        done = subprocess.run(_until(deadline, nvcc), env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode and deadline.seconds_left <= 0:
            return Run(_empty_report(), (Verdict.UNKNOWN, _OUT_OF_TIME))
        if done.returncode:
            remedy = "A header of yours must be in `hdrs`, or in a library of `deps`."
            raise InputError(f"nvcc cannot build the program:\n{(done.stdout + done.stderr).strip()}", remedy=remedy)
        report, status = execute(_until(deadline, [program, *arguments]), settings, "program")
    if status and deadline.seconds_left <= 0:
        return Run(report.message, (Verdict.UNKNOWN, _OUT_OF_TIME))
    # Only a program whose launches were all right is blamed for its status.
    failed = status and report.reason
    return Run(report.message, (Verdict.FAILED, report.reason) if failed else None, passed=int(not status))


def run_pytest(
    tests: Sequence[str],
    arguments: Sequence[str],
    settings: Settings,
    deadline: Deadline,
    selection: Selection,
    rewrite: Callable[[str], str],
) -> Run:
    """All that pytest prints or writes goes through `rewrite`."""
    with scratch.folder() as folder:
        (folder / "known.toml").write_text(_as_toml(settings.known_findings), "utf-8")
        command = [
            *(sys.executable, "-P", "-u", "-m", "pytest", "-c", _config_of(tests), "--rootdir=.", "--confcutdir=."),
            # Our plugin is named, since kernvet need not be installed.
            *("-p", "no:kernvet", "-p", "kernvet.cli.pytest_plugin", "-p", "kernvet.cli.pytest_shards"),
            *("-o", f"cache_dir={folder / 'cache'}", f"--basetemp={folder / 'tmp'}", "-ra", "--no-header"),
            *(["-k", selection.pattern] if selection.pattern else []),
            *tests,
            *arguments,
            f"--junitxml={folder / 'test.xml'}",
            f"--kernvet-gpu=sm_{settings.capability}",
            f"--kernvet-seconds={settings.seconds}",
            f"--kernvet-out={settings.out}",
            f"--kernvet-known-findings={folder / 'known.toml'}",
            f"--kernvet-shard={selection.shard}/{selection.shards}",
        ]
        status = _relay(_until(deadline, command), rewrite)
        xml, saved = folder / "test.xml", Path(settings.out, REPORT_FILE)
        if not (xml.is_file() and saved.is_file()):
            ending = Verdict.FAILED, f"pytest ended with status {status}, and left no results."
            return Run(_empty_report(), ending if deadline.seconds_left > 0 else (Verdict.UNKNOWN, _OUT_OF_TIME))
        suites = ElementTree.fromstring(rewrite(xml.read_text("utf-8"))).findall("testsuite")
    outcomes = [{child.tag for child in case} for suite in suites for case in suite.iter("testcase")]
    failures = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    run = Run(Report.from_json(saved.read_text("utf-8")).message, None, passed, suites)
    if status == _NO_TESTS:
        what = f"The filter `{selection.pattern}` matches no test." if selection.pattern else "pytest found no test."
        run.trouble = None if selection.shard else (Verdict.FAILED, what)
    elif failures:
        run.trouble = Verdict.FAILED, f"{counted(failures, 'test')} failed."
    elif status and deadline.seconds_left <= 0:
        run.trouble = Verdict.UNKNOWN, _OUT_OF_TIME
    elif status:
        run.trouble = Verdict.FAILED, f"pytest ended with status {status}."
    return run


def _until(deadline: Deadline, command: Sequence[str]) -> list[str]:
    """As by Ctrl-C, after which pytest still writes its results."""
    limit = f"{deadline.seconds_left + 0.01:.3f}"
    return ["timeout", "--foreground", "--signal=INT", f"--kill-after={_SECONDS_TO_END}", limit, *command]


def _relay(command: Sequence[str], rewrite: Callable[[str], str]) -> int:
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace") as child:
        for line in child.stdout or ():
            print(rewrite(line), end="", flush=True)
    return child.returncode


def _config_of(tests: Sequence[str]) -> str:
    """pytest's own search would go on above the runfiles, to files that the test does not declare."""
    paths = (folder / name for folder in Path(tests[0]).parents for name in _CONFIGS)
    ours = (path for path in paths if path.is_file() and "pytest" in path.name + path.read_text("utf-8", "replace"))
    return str(next(ours, os.devnull))


def _as_toml(known_findings: dict[str, str]) -> str:
    pairs = (" = ".join(json.dumps(text, ensure_ascii=False) for text in pair) for pair in known_findings.items())
    return "\n".join(["[known_findings]", *pairs])


def _empty_report() -> report_pb2.Report:
    return summary.report_of("", "exec", journal.Entries())
