"""Checks a fault of XLA's from its folder alone, with none of the code that found it."""

import os
import sys
from pathlib import Path
from typing import TypedDict

from kernvet.frontends.jax import worker as jax_worker
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError
from kernvet.support.text import abridged, read_source
from kernvet.support.workers import TimedOut, run_tool

_IN_JAX = "kernvet.hunt.xla.in_jax"
_SECONDS_FOR_STABLEHLO = 15.0
_SECOND_REFERENCE = {
    True: "StableHLO's interpreter, a second reference, gives the expected result",
    False: "only in that XLA contradicts itself, as StableHLO's interpreter disputes the expected result",
    None: "by one reference only, as StableHLO's interpreter cannot run it, or not in time",
}


class Opinion(TypedDict):
    objection: str
    evidence: list[str]
    # A flag under which the fault was seen to go.
    workaround: str
    # Whether the two references disagree.
    is_disputed: bool
    is_unfinished: bool


def examine(name: str, is_crash: bool, seconds: float) -> Opinion:
    """Runs in the sandbox if a model wrote the program."""
    opinion = Opinion(objection="", evidence=[], workaround="", is_disputed=False, is_unfinished=False)
    try:
        opinion["objection"] = _objection(Path(name), is_crash, Deadline.after(seconds), opinion)
    except TimedOut:
        opinion["is_unfinished"] = True
    return opinion


def reproduce(folder: Path, flags: str, deadline: Deadline) -> tuple[int, str]:
    """The exit status and the output of the folder's script, which needs only jax."""
    path = jax_worker.run(f"{_IN_JAX}:search_path", seconds=min(budget.TOOL_SECONDS, deadline.seconds_left))
    environment = {
        "XLA_FLAGS": f"{jax_worker.xla_flags()} {flags}".strip(),
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": os.pathsep.join(path),
    }
    done = run_tool([sys.executable, folder / "reproduce.py"], deadline.seconds_left, env=environment)
    return done.returncode, done.stdout.strip() or "".join(done.stderr.strip().splitlines()[-1:])


def _objection(folder: Path, is_crash: bool, deadline: Deadline, opinion: Opinion) -> str:
    if not (folder / "reproduce.py").exists():
        return "it could not be traced to a small module"
    status, printed = reproduce(folder, "", deadline)
    if status == 0 or not (is_crash or ", expected " in printed):
        return f"plain jax does not repeat it: {abridged(printed)}"
    opinion["evidence"].append("a new process with only jax repeats it")
    flag = read_source(folder / "avoid.txt").strip() if (folder / "avoid.txt").exists() else ""
    if flag and reproduce(folder, flag, deadline)[0] == 0:
        opinion["workaround"] = flag
        opinion["evidence"].append("with the workaround, XLA itself gives the expected result")
    if not is_crash:
        agrees = _second_reference_agrees(folder, deadline)
        opinion["is_disputed"] = agrees is False
        opinion["evidence"].append(_SECOND_REFERENCE[agrees])
    # If a flag changes the result, XLA contradicts itself, whichever reference is right.
    if opinion["is_disputed"] and not opinion["workaround"]:
        return "StableHLO's interpreter does not give the expected result either, so XLA may be within its rights"
    return ""


def _second_reference_agrees(folder: Path, deadline: Deadline) -> bool | None:
    seconds = min(_SECONDS_FOR_STABLEHLO, deadline.seconds_left)
    try:
        return bool(jax_worker.run(f"{_IN_JAX}:stablehlo_agrees", str(folder), seconds=seconds))
    except KernvetError:
        return None
