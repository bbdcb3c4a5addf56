"""For work that crashes again and again: a worker imports the module once, and runs calls in a fork of itself.

The worker itself never runs the work, so it has no threads, and a new fork costs a tenth of a new import of jax.
"""

import os
import sys
import tempfile
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any

from kernvet.support.lookup import function_named
from kernvet.support.workers.child import HEADER, answer, result_of
from kernvet.support.workers.errors import Crashed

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

    def exchange(self, function: str, args: tuple[object, ...]) -> bytes:
        self._prints.seek(0)
        self._prints.truncate()
        try:
            self._channel.send((function, args))
            return self._channel.recv_bytes()
        except (EOFError, OSError):
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            self._prints.seek(max(0, self._prints.seek(0, os.SEEK_END) - _TAIL_BYTES))
            with self._prints, self._channel:
                raise Crashed.of("the worker process", status, self._prints.read().decode(errors="replace")) from None


_forks: list[_Fork] = []


def call(function: str, args: tuple[object, ...]) -> Any:
    """Runs in a worker."""
    function_named(function)
    fork = _forks.pop() if _forks else _Fork()
    reply = fork.exchange(function, args)
    _forks.append(fork)
    return result_of(reply)


def _serve(channel: Connection) -> None:
    while True:
        function, args = channel.recv()
        channel.send_bytes(answer(partial(_call, function, args)), HEADER.size)


def _call(function: str, args: tuple[object, ...]) -> Any:
    return function_named(function)(*args)
