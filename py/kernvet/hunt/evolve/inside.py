"""Runs in the sandbox: loads a candidate policy, and asks it for orders."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

from kernvet.layout import graph_file
from kernvet.layout.policies import load_policy
from kernvet.support.errors import InputError

_FILE = "candidate.py"
_CHANGES_A_FILE = ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.chmod", "os.symlink", "os.link")
_REACHES_OUT = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "subprocess.Popen", "os.system", "os.exec")

_loaded: dict[str, Any] = {}
_trespasses: list[str] = []


def prepare(graph: str) -> None:
    """What takes time, and is not the candidate's doing."""
    sys.dont_write_bytecode = True
    _loaded.update(graph=graph_file.load(Path(graph)), folder=Path.cwd())
    load_policy()
    sys.addaudithook(_watch)


def load(source: str) -> list[tuple[Any, ...]]:
    """Its parameters."""
    Path(_FILE).write_text(source)
    try:
        _loaded["policy"] = load_policy(_FILE)
    finally:
        _object()
    return [dataclasses.astuple(parameter) for parameter in _loaded["policy"].parameters]


def order(values: dict[str, int]) -> tuple[list[tuple[str, list[int], int | None]], list[str]]:
    try:
        result = _loaded["policy"].using(**values).order(_loaded["graph"])
    finally:
        _object()
    pieces = [(each.function, [*map(int, each.blocks)], each.gap and int(each.gap)) for each in result.pieces]
    return pieces, list(result.cold)


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    """The sandbox blocks all this. But a policy that tries and hides the error must not win, and be run outside."""
    if event in _CHANGES_A_FILE or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        path = os.devnull if isinstance(arguments[0], int) else os.path.abspath(os.fsdecode(arguments[0]))
        if path != os.devnull and not Path(path).is_relative_to(_loaded["folder"]):
            _trespasses.append(f"tries to write outside its folder, to {path}")
    elif event in _REACHES_OUT:
        _trespasses.append(f"calls {event}")


def _object() -> None:
    if _trespasses:
        raise InputError(f"it {_trespasses[0]}")
