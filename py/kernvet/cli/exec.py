"""`kernvet exec`: a command on the virtual GPU."""

import argparse
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernvet.api.checks import save_report
from kernvet.cli.exits import status_of
from kernvet.frontends.gpu_models import capability_of, model_of
from kernvet.report import text
from kernvet.report.model import Report
from kernvet.spec.verdicts import Verdict
from kernvet.support import budget
from kernvet.support.errors import InputError
from kernvet.support.text import abridged, printable
from kernvet.support.workers import scratch
from kernvet.virtual_gpu import journal, known_findings, summary
from kernvet.virtual_gpu.environment import environment
from kernvet.virtual_gpu.settings import Settings

_SECONDS_BETWEEN_PROGRESS = 15.0
_KILLED = 128


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.usage = "kernvet exec [options] -- COMMAND..."
    parser.epilog = "Exit status: 1 for a finding; 3 if a launch could not be run; otherwise the command's own."
    parser.add_argument("--arch", default="sm_80", metavar="NAME", help="the GPU to stand for (default sm_80)")
    seconds_help = "the time limit for one launch (default %(default).0f)"
    parser.add_argument("--seconds", type=float, default=budget.CHECK_SECONDS, metavar="N", help=seconds_help)
    known_help = f"the findings to excuse (default: the nearest {known_findings.FILE})"
    parser.add_argument("--known-findings", type=Path, metavar="FILE", help=known_help)
    json_help = "print the report as JSON; the command's output goes to standard error"
    parser.add_argument("--json", action="store_true", help=json_help)
    parser.add_argument("--out", metavar="DIR", help="where to save report.json, report.html and reproducers")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command, after `--`")


def run(options: argparse.Namespace) -> int:
    command = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not command:
        raise InputError("there is no command to run", remedy="Write `kernvet exec -- make test`.")
    if not options.seconds > 0:
        raise InputError("expected a positive number", "--seconds")
    capability, known = capability_of(options.arch, "--arch"), known_findings.read(options.known_findings, Path.cwd())
    out = Path(options.out or tempfile.mkdtemp(prefix="kernvet-")).absolute()
    try:
        settings = Settings(capability, options.seconds, str(out), "", known)
        report, status = execute(command, settings, shlex.join(command), options.json)
        if options.out or any(finding.reproducer for finding in report.findings):
            save_report(report, out)
    finally:
        with contextlib.suppress(OSError):
            out.rmdir()
    if options.json:
        print(report.to_json())
    else:
        print(f"\n{report}", file=sys.stderr)
    return status


def execute(command: Sequence[str], settings: Settings, name: str, keeps_stdout: bool = False) -> tuple[Report, int]:
    """The report and the exit status. With `keeps_stdout`, the command's output goes to standard error."""
    with scratch.folder() as folder:
        reader, entries = journal.Reader(folder / "journal"), journal.Entries()
        variables = {**os.environ, **environment(replace(settings, journal=str(folder / "journal")))}
        if not shutil.which(command[0], path=variables.get("PATH")):
            raise InputError("no such command", command[0], "Check its name, or give its path, as in `./test`.")
        try:
            child = subprocess.Popen(command, env=variables, stdout=sys.stderr if keeps_stdout else None)
        except OSError as error:
            raise InputError(f"cannot run the command: {error.strerror}", command[0]) from None
        status = _wait(child, reader, entries)
    message = summary.report_of(abridged(name), "exec", entries, model_of(settings.capability).name)
    if not message.ok:
        return Report(message), status_of(Report(message))
    if status:
        ending = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        message.ok, message.verdict, message.reason = False, Verdict.FAILED, f"The command {ending}."
    elif not message.launches.run:
        message.reason = "No kernel was launched, so none was checked."
    return Report(message), _KILLED - status if status < 0 else status


def _wait(child: "subprocess.Popen[bytes]", reader: journal.Reader, entries: journal.Entries) -> int:
    started = time.monotonic()
    try:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_BETWEEN_PROGRESS)
            entries.add(reader.read())
            if child.returncode is not None:
                return child.returncode
            if entries.latest:
                counts = text.launch_counts(summary.launches_in(entries))
                line = f"kernvet: {time.monotonic() - started:.0f} s, {counts}; the last was {entries.latest}"
                print(printable(line), file=sys.stderr)
    except KeyboardInterrupt:
        child.terminate()
        raise
