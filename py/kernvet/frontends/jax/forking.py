"""For work that crashes XLA again and again: the worker imports jax once, and runs calls in a fork of itself.

The worker itself never starts XLA, so it has no threads, and a new fork costs a tenth of a new import.
"""

import importlib
import os
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection, Pipe
from typing import Any

from kernvet.support.errors import KernvetError
from kernvet.support.workers import Crashed

_TAIL_BYTES = 16_384


class _Fork:
    def __init__(self) -> None:
        self._channel, theirs = Pipe()
        self._prints = tempfile.TemporaryFile()  # noqa: SIM115
        self._pid = os.fork()
        if not self._pid:
            try:
                self._channel.close()
                os.dup2(self._prints.fileno(), sys.stderr.fileno())
                _serve(theirs)
            finally:
                os._exit(0)
        theirs.close()

    def call(self, function: str, args: tuple[object, ...]) -> tuple[Any, Exception | None]:
        self._prints.seek(0)
        self._prints.truncate()
        try:
            self._channel.send((function, args))
            reply: tuple[Any, Exception | None] = self._channel.recv()
        except (EOFError, OSError):
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            self._prints.seek(max(0, self._prints.seek(0, os.SEEK_END) - _TAIL_BYTES))
            with self._prints, self._channel:
                return None, Crashed.of("the worker process", status, self._prints.read().decode(errors="replace"))
        return reply


_forks: list[_Fork] = []


def call(function: str, args: tuple[object, ...]) -> Any:
    importlib.import_module(function.partition(":")[0])
    fork = _forks.pop() if _forks else _Fork()
    result, error = fork.call(function, args)
    if not isinstance(error, Crashed):
        _forks.append(fork)
    if error is not None:
        raise error
    return result


def _serve(channel: Connection) -> None:
    while True:
        function, args = channel.recv()
        module, _, name = function.partition(":")
        try:
            channel.send((getattr(importlib.import_module(module), name)(*args), None))
        except KernvetError as error:
            channel.send((None, error))
        except Exception:
            channel.send((None, RuntimeError(traceback.format_exc())))
