"""The folder of a run, from which a killed one resumes."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from kernvet.report.model import as_json
from kernvet.spec.proto.hunt_pb2 import Evolution, Hunt, Reply
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import parse_json
from kernvet.support.text import read_source, shown

FORMAT_VERSION = 1
_STATE = "report.json"
# The folders of a hunt that the sandbox may read.
FINDINGS, WORK = _EMPTIED = ("findings", "work")

Run = TypeVar("Run", Hunt, Evolution)
Stored = TypeVar("Stored", Hunt, Evolution, Reply)


class TimeUp(Exception):
    """The run's time ended within a step. Nothing of the step is recorded, so a resumed run takes it again."""


def to_json(message: Hunt | Evolution | Reply) -> str:
    return json.dumps(as_json(message), indent=2)


def write(path: Path, message: Hunt | Evolution | Reply) -> None:
    message.format_version = FORMAT_VERSION
    write_atomically(path, to_json(message) + "\n")


def read(path: Path, message: Stored) -> Stored:
    return parse_json(read_source(path), message, FORMAT_VERSION, shown(path))


def save(folder: Path, run: Hunt | Evolution) -> None:
    write(folder / _STATE, run)


def resume(folder: Path, fresh: Run) -> Run:
    """The run saved in the folder if there is one, and otherwise `fresh`."""
    if not (folder / _STATE).exists():
        save(folder, fresh)
        return fresh
    remedy = "Choose another folder with --out, or delete this one."
    try:
        saved = read(folder / _STATE, type(fresh)())
    except InputError as error:
        raise InputError(error.message, error.place, error.remedy or remedy) from None
    if not (saved.steps if isinstance(saved, Hunt) else saved.candidates):
        return fresh
    if saved.fingerprint != fresh.fingerprint:
        raise InputError("it holds a run on other sources, or with another seed or focus", shown(folder), remedy)
    return saved


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    """The lock goes with the process, however that ends."""
    try:
        if not (folder / ".lock").exists() and any((folder / name).exists() for name in _EMPTIED):
            raise InputError("it holds folders that a run would write over", shown(folder), "Choose a new one.")
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    except OSError as error:
        raise InputError(f"cannot use the folder: {error.strerror}", shown(folder), "Choose another.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another run is using the folder", shown(folder), "Wait, or choose another.") from None
        yield
