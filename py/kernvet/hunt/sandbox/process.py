"""A confined Python that runs functions for us. Unlike a Worker it answers in JSON, since a pickle can run code."""

import contextlib
import json
import os
import resource
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Self

from kernvet.hunt.sandbox.confinement import Confinement, confined, share_compiled_loops
from kernvet.support.errors import KernvetError
from kernvet.support.text import abridged
from kernvet.support.workers.group import Group
from kernvet.support.workers.scratch import new_folder

DEFAULT_MEMORY = 4 << 30
_MOST_PROCESSES = 256
_LONGEST_REPLY = 256 << 20
_WATCH_SECONDS = 0.1
_TAIL_BYTES = 400


class Stopped(KernvetError):
    """The confined code raised an error, died, or passed a limit."""

    timed_out = False


class Sandbox:
    """Started by the first call, and again after it was stopped. It may write to `scratch`, and read `shown` too."""

    def __init__(self, confinement: Confinement, shown: Sequence[Path] = (), memory: int = DEFAULT_MEMORY) -> None:
        self._confinement, self._shown, self._memory = confinement, shown, memory
        # This also removes what the confined code has made read-only.
        self._folder = tempfile.TemporaryDirectory(dir=new_folder(), ignore_cleanup_errors=True)
        self.scratch = Path(self._folder.name).resolve()
        self._has_started = False
        self._running: tuple[Group, IO[bytes]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    def call(self, function: Callable[..., Any], *arguments: object, seconds: float) -> Any:
        """Runs a module-level function of kernvet's. Arguments and the result are plain data."""
        request = json.dumps([f"{function.__module__}:{function.__name__}", arguments]).encode() + b"\n"
        try:
            line = self._exchange(request, seconds)
            try:
                reply = json.loads(line)
                result, error = reply.get("result"), reply.get("error")
            except (ValueError, AttributeError, RecursionError):
                raise Stopped("it garbled its answer") from None
        except BaseException:
            self.stop()
            raise
        if error is not None:
            raise Stopped(str(error).encode(errors="replace").decode())
        return result

    def stop(self) -> None:
        """Ends every process in it. Its files stay."""
        running, self._running = self._running, None
        if running is not None:
            running[0].end()
            running[1].close()

    def take(self, source: Path, target: Path) -> None:
        """Copies a folder out of `scratch`, leaving links, which could lead to files that the sandbox may not read."""
        if not source.resolve().is_relative_to(self.scratch):
            raise Stopped("it named a folder outside its own")
        for root, _, names in os.walk(source):
            folder = target / Path(root).relative_to(source)
            folder.mkdir(parents=True, exist_ok=True)
            for file in (Path(root, name) for name in names):
                if file.is_file() and not file.is_symlink():
                    shutil.copyfile(file, folder / file.name)

    def _start(self) -> tuple[Group, IO[bytes]]:
        if not self._has_started:
            share_compiled_loops(self.scratch)
            self._has_started = True
        command = [sys.executable, "-P", "-s", str(Path(__file__).with_name("inside.py")), str(self._memory)]
        prints = tempfile.TemporaryFile()  # noqa: SIM115
        argv = confined(self._confinement, command, self.scratch, self._shown)
        pipe = subprocess.PIPE
        return Group(argv, None, cwd=self.scratch, stdin=pipe, stdout=pipe, stderr=prints), prints

    def _exchange(self, request: bytes, seconds: float) -> bytes:
        group, prints = self._running = self._running or self._start()
        assert group.process.stdin is not None and group.process.stdout is not None
        theirs, ours = group.process.stdin.fileno(), group.process.stdout.fileno()
        os.set_blocking(theirs, False)
        end, unsent, reply = time.monotonic() + seconds, memoryview(request), bytearray()
        while not reply.endswith(b"\n"):
            if time.monotonic() > end:
                error = Stopped(f"it did not finish in {seconds:.3g} s")
                error.timed_out = True
                raise error
            self._check_limits(group.process.pid, len(reply))
            readable, writable, _ = select.select([ours], [theirs] if unsent else [], [], _WATCH_SECONDS)
            if readable:
                if not (chunk := os.read(ours, 1 << 20)):
                    raise Stopped(f"it died{_last_words(prints)}")
                reply += chunk
            elif writable:
                try:
                    unsent = unsent[os.write(theirs, unsent) :]
                except BrokenPipeError:
                    raise Stopped(f"it died{_last_words(prints)}") from None
        return bytes(reply)

    def _check_limits(self, pid: int, answered: int) -> None:
        """The kernel's limits are for each process, so the sum over all of them is watched from here."""
        sizes = list(_resident_sizes(pid))
        if len(sizes) > _MOST_PROCESSES:
            raise Stopped(f"it started more than {_MOST_PROCESSES} processes")
        if sum(sizes) > self._memory or answered > _LONGEST_REPLY:
            raise Stopped("it ran out of memory")


def _resident_sizes(pid: int) -> Iterator[int]:
    family = [pid]
    for member in family:  # Grows as children are found.
        with contextlib.suppress(OSError):
            yield int(Path(f"/proc/{member}/statm").read_text().split()[1]) * resource.getpagesize()
            for thread in os.listdir(f"/proc/{member}/task"):
                family += map(int, Path(f"/proc/{member}/task/{thread}/children").read_text().split())


def _last_words(prints: IO[bytes]) -> str:
    prints.seek(max(0, prints.seek(0, os.SEEK_END) - _TAIL_BYTES))
    words = abridged(prints.read(_TAIL_BYTES).decode(errors="replace"), _TAIL_BYTES)
    return f": {words}" if words else ""
