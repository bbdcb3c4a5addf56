"""Has ptxas assemble a kernel, since one that it refuses runs on no GPU."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernvet import ptx
from kernvet.frontends import artifacts, cuda_toolkit, symbols
from kernvet.spec.case import Case
from kernvet.support import budget, workers
from kernvet.support.errors import InputError, Undecided

# ptxas makes code for nothing older, but reads PTX that was written for it.
_OLDEST = 75
_VERSION = re.compile(r"\.version[ \t]+[\d.]+")
_NEWEST = re.compile(r"Unsupported \.version .*; current version is '([\d.]+)'")
_COMPLAINT = re.compile(r"^ptxas (?:.*, line (\d+); )?(?:error|fatal)\s*: (.*)", re.MULTILINE)


class Usage(NamedTuple):
    """Of one thread."""

    registers: int
    local_bytes: int


class _Refused(Exception):
    """With ptxas's log. It is not cached, since the cause may be a full disk."""


def check(module: ptx.Module, entry: str, case: Case, options: Sequence[str] = ()) -> None:
    """Raises InputError if ptxas refuses the kernel, or if what it makes is too large to launch."""
    tool = cuda_toolkit.find("ptxas")
    # Ready-made PTX needs no toolkit.
    ptx.check_resources(module, entry, case, registers_used(tool, module, entry, options) if tool else 0)


def registers_used(tool: Path, module: ptx.Module, entry: str, options: Sequence[str] = ()) -> int:
    return usage_of(tool, module, entry, options).registers


def usage_of(tool: Path, module: ptx.Module, entry: str, options: Sequence[str] = ()) -> Usage:
    """Raises InputError if ptxas refuses the kernel."""
    arch = module.target if module.capability >= _OLDEST else f"sm_{_OLDEST}"
    flags = [f"-arch={arch}", "--verbose", *options]
    if module.functions[entry].is_entry:
        flags.append(f"--entry={entry}")
    # The file table holds paths, which a key must not.
    text = re.sub(r'(?m)^([ \t]*\.file\s+\d+\s+)".*', r'\1"source"', module.text)

    key = ("ptxas 4", cuda_toolkit.version(tool), *flags, text)
    try:
        counts = artifacts.cached_between_runs(key, partial(_assembled, tool, flags, module.path, text))
        return Usage(*map(int, counts.split()))
    except _Refused as refusal:
        first = _COMPLAINT.search(log := str(refusal))
    line, message = first.groups("") if first else ("", log.strip()[:300])
    remedy = f"No GPU can run it as it is. Mend it, or check that {arch} is the right target."
    raise InputError(f"ptxas refuses the kernel: {symbols.readable(message)}", _place(module, entry, line), remedy)


def _assembled(tool: Path, flags: Sequence[str], path: str, text: str) -> bytes:
    with workers.scratch.folder() as folder:
        (folder / "kernel.ptx").write_text(re.sub(r"[^\0-\x7f]", " ", text))
        try:
            done = workers.run_tool([tool, *flags, "kernel.ptx"], budget.SLOW_TOOL_SECONDS, cwd=folder)
        except workers.TimedOut:
            message = f"ptxas was still compiling after {budget.SLOW_TOOL_SECONDS:.0f} s"
            raise Undecided(message, path, "Use smaller tiles, or unroll less.") from None
    if done.returncode < 0:
        raise InputError("ptxas crashed on this kernel", path, "Simplify the kernel.")
    log = done.stderr + done.stdout
    # PTX from a later toolkit seldom uses what is new in it.
    if (known := _NEWEST.search(log)) and (older := _VERSION.sub(f".version {known[1]}", text)) != text:
        return _assembled(tool, flags, path, older)
    if done.returncode:
        raise _Refused(log or "no reason is given")
    patterns = (r"Used (\d+) registers", r"(\d+) bytes stack frame")
    return " ".join(str(max(map(int, re.findall(each, log)), default=0)) for each in patterns).encode()


def _place(module: ptx.Module, entry: str, line: str) -> str:
    """Of the source that a line of PTX came from."""
    if not line:
        return str(module.functions[entry].place)
    start = sum(len(each) + 1 for each in module.text.split("\n")[: int(line) - 1])
    end = module.text.find("\n", start)
    places = (each.place for each in module.instructions(entry) if start < each.span[1] and each.span[0] <= end)
    return str(next(places, f"{module.path}:{line}"))
