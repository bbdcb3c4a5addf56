"""A child Python that runs functions for us, and can be ended at any moment."""

import atexit
import contextlib
import json
import os
import pickle
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from kernvet.support.workers.child import HEADER, frame, result_of
from kernvet.support.workers.errors import Crashed, TimedOut
from kernvet.support.workers.group import Group

# Not multiprocessing, which would run the user's main script again.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from kernvet.support.workers.child import serve; serve(int(sys.argv.pop()), *sys.argv[1:])"
)
_TAIL_BYTES = 16_384
_CHUNK_BYTES = 1 << 20
# A process that the child forked may keep the socket open after the child's death.
_LOOK_FOR_DEATH_SECONDS = 0.25


def _search_path() -> list[str]:
    return [os.fspath(entry) for entry in sys.path]


class _Child:
    def __init__(self, env: Mapping[str, str], first: Sequence[str] = ()) -> None:
        self.parent = os.getpid()
        self._own, self._inherited = {*env, "TMPDIR"}, dict(os.environ)
        self._channel, theirs = socket.socketpair()
        with theirs:
            self.group = Group(
                [sys.executable, "-P", "-u", "-c", _START, *first, str(theirs.fileno()), json.dumps(_search_path())],
                env,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        assert self.group.process.stdout is not None
        self._prints = self.group.process.stdout.fileno()
        self._tail = b""
        self._channel.setblocking(False)
        os.set_blocking(self._prints, False)

    def changed_variables(self) -> dict[str, str | None]:
        """Of our environment, since the child last heard of it."""
        old, new = self._inherited, dict(os.environ)
        self._inherited = new
        return {name: new.get(name) for name in {*old, *new} - self._own if old.get(name) != new.get(name)}

    def end(self) -> None:
        self.group.end()
        self._channel.close()

    def exchange(self, request: bytes, what: str, seconds: float) -> memoryview:
        end = time.monotonic() + seconds
        unsent, reply = memoryview(request), bytearray()
        self._tail = b""
        with selectors.DefaultSelector() as selector:
            selector.register(self._prints, selectors.EVENT_READ)
            selector.register(self._channel, selectors.EVENT_WRITE)
            while len(reply) < HEADER.size or len(reply) < HEADER.size + HEADER.unpack_from(reply)[0]:
                left = end - time.monotonic()
                if left <= 0:
                    raise TimedOut.of(what, seconds, self._printed())
                ready = {key.fd for key, _ in selector.select(min(left, _LOOK_FOR_DEATH_SECONDS))}
                if self._prints in ready and not self._drain():
                    selector.unregister(self._prints)
                if self._channel.fileno() not in ready:
                    if self.group.process.poll() is not None and not self._has_more():
                        raise self._crash(what)
                    continue
                try:
                    if unsent:
                        unsent = unsent[self._channel.send(unsent[:_CHUNK_BYTES]) :]
                        if not unsent:
                            selector.modify(self._channel, selectors.EVENT_READ)
                    elif chunk := self._channel.recv(_CHUNK_BYTES):
                        reply += chunk
                    else:
                        raise self._crash(what)
                except ConnectionError:
                    raise self._crash(what) from None
        return memoryview(reply)[HEADER.size :]

    def _has_more(self) -> bool:
        try:
            return bool(self._channel.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def _drain(self) -> bool:
        """Keeps the end of what the child printed. False once it can print no more."""
        try:
            chunk = os.read(self._prints, _CHUNK_BYTES)
        except BlockingIOError:
            return True
        self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        return bool(chunk)

    def _printed(self) -> str:
        self._drain()
        return self._tail.decode(errors="replace")

    def _crash(self, what: str) -> Crashed:
        process = self.group.process
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        return Crashed.of(what, process.wait(), self._printed())


class Worker:
    """Started by the first call, and again after a crash. `env` is added to our environment."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = dict(env or {})
        self._child: _Child | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, function: str, *args: str) -> None:
        """If it is not running, it starts with this call. Nobody waits for that, or hears how it went."""
        with self._lock:
            self._child = self._child or _Child(self._env, (function, *args))

    def call(self, function: Callable[..., Any] | str, *args: object, seconds: float) -> Any:
        """Runs a module-level function, or `"module:function"`, in our directory, environment and `sys.path`.

        A KernvetError is raised here as it is; any other exception is our own bug, and a RuntimeError.
        """
        name = function.rpartition(":")[2] if isinstance(function, str) else getattr(function, "__name__", "a call")
        call = pickle.dumps((function, args), pickle.HIGHEST_PROTOCOL)
        with self._lock:
            try:
                child = self._running()
                request = frame((_search_path(), os.getcwd(), child.changed_variables(), call))
                reply = child.exchange(request, f"the worker process for `{name}`", seconds)
            except BaseException:  # Ctrl-C too: the child is still busy with this call.
                self.close()
                raise
        return result_of(reply)

    def interrupt(self) -> None:
        """From another thread: a call that is under way raises Crashed."""
        if child := self._child:
            child.group.process.kill()

    def close(self) -> None:
        child, self._child = self._child, None
        # After a fork, the child belongs to the process that started it.
        if child is not None and child.parent == os.getpid():
            child.end()

    def _running(self) -> _Child:
        if self._child and (self._child.parent != os.getpid() or self._child.group.process.poll() is not None):
            self.close()
        if self._child is None:
            self._child = _Child(self._env)
        return self._child


_shared: dict[tuple[str, frozenset[tuple[str, str]]], Worker] = {}


def shared(name: str, env: Mapping[str, str] | None = None) -> Worker:
    """This process's one Worker of that name and environment."""
    return _shared.setdefault((name, frozenset((env or {}).items())), Worker(env))


@atexit.register
def _close_shared() -> None:
    for worker in _shared.values():
        worker.close()
