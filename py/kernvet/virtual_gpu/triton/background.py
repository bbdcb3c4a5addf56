"""Compiles a config in a fork of this process, into Triton's cache.

So several compile at once, and one that would take LLVM many minutes can be given up.
"""

import atexit
import contextlib
import gc
import math
import os
import signal
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from triton.backends.nvidia.compiler import CUDABackend

from kernvet.support import cores, deadlines
from kernvet.virtual_gpu.triton.patching import replaces


class _HandedOver(Exception):
    """A child is going on with the compile."""


class Compile:
    """`warm_up` asks for a kernel without launching it. Whatever goes wrong does so again when it is launched."""

    def __init__(self, warm_up: Callable[[], object], seconds: float) -> None:
        self._seconds, self._parent, self._child, self._is_given_up = seconds, os.getpid(), 0, False
        token = _starting.set(self)
        try:
            with contextlib.suppress(Exception):
                warm_up()
        finally:
            if os.getpid() != self._parent:
                os._exit(0)
            _starting.reset(token)

    def fork(self) -> None:
        """Returns only in the child."""
        _starting.set(None)
        with warnings.catch_warnings(action="ignore"):
            self._child = os.fork()
        if self._child:
            _running.append(self)
            raise _HandedOver
        # The child must not hold the program's pipes open, nor finalise the objects that had them.
        gc.disable()
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(min(self._seconds, 1e6)))

    def has_ended(self, waits: bool = False) -> bool:
        if self in _running:
            # The program may have reaped it, or be a fork of the one that started it.
            with contextlib.suppress(ChildProcessError):
                child, status = os.waitpid(self._child, 0 if waits else os.WNOHANG)
                if not child:
                    return False
                self._is_given_up = os.waitstatus_to_exitcode(status) == -signal.SIGALRM
            _running.remove(self)
        return True

    def ends_in_time(self) -> bool:
        with deadlines.uncharged():
            return self.has_ended(waits=True) and not self._is_given_up

    def stop(self) -> None:
        if not self.has_ended():
            os.kill(self._child, signal.SIGKILL)
            self.has_ended(waits=True)


_starting: ContextVar[Compile | None] = ContextVar("starting", default=None)
_running: list[Compile] = []


def install() -> None:
    replaces(CUDABackend, "add_stages")(_on_a_miss)
    atexit.register(_stop_all)


def _stop_all() -> None:
    for each in _running[:]:
        each.stop()


def room() -> int:
    """How many more compiles may start now."""
    running = sum(not each.has_ended() for each in _running[:])
    return max(0, min(cores.count() - 1 - running, cores.idle())) if cores.has_memory_for(running + 1) else 0


def _on_a_miss(original: Callable[..., None], *arguments: Any) -> None:
    """Triton sets up its stages only for a kernel that its cache lacks."""
    if starting := _starting.get():
        starting.fork()
    original(*arguments)
