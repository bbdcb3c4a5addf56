"""Finds and runs outside programs."""

import math
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernvet.support.errors import InputError
from kernvet.support.workers.errors import TimedOut
from kernvet.support.workers.group import Group

_LLVM = ("KERNVET_LLVM", "clang=22 clangxx=22 lld=22 llvm-tools=22 compiler-rt=22")
_VALGRIND = ("KERNVET_VALGRIND", "valgrind")


def find(name: str) -> Path:
    """An LLVM tool or valgrind: under the prefix that its variable names, or else on PATH."""
    variable, packages = _VALGRIND if name.startswith(("valgrind", "callgrind")) else _LLVM
    prefix = os.environ.get(variable)
    found = (prefix and shutil.which(name, path=Path(prefix, "bin"))) or shutil.which(name)
    if not found:
        raise InputError(
            f"{name} is not on PATH" + (f" or in {Path(prefix, 'bin')}" if prefix else ""),
            remedy=f"Run `micromamba create -p DIR -c conda-forge {packages}` and set {variable}=DIR.",
        )
    # Not resolved: clang++ and ld.lld are links that act on the name they are called by.
    return Path(found).absolute()


def run_tool(
    argv: Sequence[str | os.PathLike[str]],
    seconds: float,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    input: str | bytes | None = None,
    text: bool = True,
) -> subprocess.CompletedProcess[Any]:
    """Captures the output, whatever the exit status. `env` is added to our environment.

    Raises TimedOut on an overrun. Nothing that the program started is left running.
    """
    words = [os.fspath(word) for word in argv]
    try:
        group = Group(
            words,
            env,
            cwd=cwd,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise InputError(f"cannot be run: {error.strerror}", words[0]) from None
    try:
        data = input.encode(errors="surrogateescape") if isinstance(input, str) else input
        stdout, stderr = group.process.communicate(data, seconds if math.isfinite(seconds) else None)
    except subprocess.TimeoutExpired as expired:
        raise TimedOut.of(Path(words[0]).name, seconds, (expired.stderr or b"").decode(errors="replace")) from None
    finally:
        group.end()
    if text:
        stdout, stderr = stdout.decode(errors="replace"), stderr.decode(errors="replace")
    return subprocess.CompletedProcess(words, group.process.returncode, stdout, stderr)
