"""Runs Bazel before a deadline."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kernvet.support import budget
from kernvet.support.errors import InputError

_WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")

# Its exit statuses.
BAD_COMMAND_LINE = 2
NO_TEST_RAN = 4
BAD_BUILD_FILE = 7
INTERRUPTED = 8


def workspace_around(folder: Path) -> Path:
    for each in (folder, *folder.parents):
        if any((each / name).is_file() for name in _WORKSPACE_FILES):
            return each
    raise InputError("this is not in a Bazel workspace", str(folder), "Run presubmit below a MODULE.bazel.")


def find_program(given: str | None, workspace: Path) -> str:
    # A wrapper in tools/ that expects BAZEL_REAL must be started by Bazelisk or Bazel, which set that.
    wrapper = workspace / "tools" / "bazel"
    stands_alone = wrapper.is_file() and b"BAZEL_REAL" not in wrapper.read_bytes()
    candidates = [given] if given else [*([str(wrapper)] if stands_alone else []), "bazelisk", "bazel"]
    found = next(filter(None, map(shutil.which, candidates)), None)
    if found is None:
        raise InputError(f"cannot find `{given or 'bazel'}`", "--bazel", "Give the path of Bazel or Bazelisk.")
    return os.path.abspath(found)


@dataclass(frozen=True)
class Bazel:
    program: str
    workspace: Path
    end: float  # by time.monotonic

    def run(self, arguments: Sequence[str], output: IO[bytes] | None = None, errors: IO[bytes] | None = None) -> int:
        """Returns its exit status. What it prints goes to standard error, unless files are given."""
        process = subprocess.Popen(
            [self.program, *arguments],
            cwd=self.workspace,
            stdin=subprocess.DEVNULL,
            stdout=output or sys.__stderr__,
            stderr=errors,
        )
        try:
            return process.wait(min(max(self.end - time.monotonic(), 0), 1e8))
        except subprocess.TimeoutExpired:
            return INTERRUPTED
        finally:
            _stop(process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.send_signal(signal.SIGINT)
    try:
        # An interrupted Bazel stops its tests and finishes its event file.
        process.wait(budget.CHILD_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
