"""Puts the worker on a virtual GPU before anything imports PyTorch."""

import importlib.util
import os
import pickle
from functools import cache
from pathlib import Path
from typing import Any

from kernvet.support.errors import InputError
from kernvet.support.lookup import function_named
from kernvet.support.workers import scratch
from kernvet.virtual_gpu import imports, journal
from kernvet.virtual_gpu.environment import caches_in, environment
from kernvet.virtual_gpu.reporter import current_reporter
from kernvet.virtual_gpu.settings import Settings


@cache
def _start(capability: int) -> tuple[journal.Reader, dict[str, str]]:
    if importlib.util.find_spec("torch") is None:
        raise InputError("PyTorch is not installed", remedy="Install torch. Its CPU build is enough.")
    path = scratch.new_folder() / "journal"
    if "TEST_TMPDIR" in os.environ:
        os.environ.update(caches_in(Path(os.environ["TEST_TMPDIR"])))
    imports.watch()
    return journal.Reader(path), environment(Settings(capability, journal=str(path)))


def answer(capability: int, seconds: float, question: str, pickled: bytes) -> tuple[Any, float]:
    """With the seconds that the device has worked."""
    reader, variables = _start(capability)
    os.environ.update(variables)
    reporter = current_reporter()
    reporter.begin(is_test=True, seconds=seconds)
    reader.read()
    result = function_named(f"kernvet.virtual_gpu.tracing.{question}")(reader, *pickle.loads(pickled))
    return result, seconds - reporter.deadline.seconds_left
