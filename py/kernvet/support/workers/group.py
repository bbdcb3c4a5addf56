"""A process group that cannot outlive this process, however it ends."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from kernvet.support.workers import scratch

# The group's leader waits on a pipe that only we hold. The kernel closes it even after SIGKILL,
# and unlike PR_SET_PDEATHSIG this reaches grandchildren and is not tied to the starting thread.
_LEADER = ("/bin/sh", "-c", "read line; kill -s KILL 0")


class Group:
    """Starts `argv`, with `env` added to our environment, as `process`. Its temporary files go when it ends."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None, **options: Any) -> None:
        self._scratch = scratch.new_folder()
        environment = {**os.environ, "TMPDIR": str(self._scratch), **(env or {})}
        self._leader = subprocess.Popen(
            _LEADER, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        try:
            self.process: subprocess.Popen[Any] = subprocess.Popen(
                argv, env=environment, process_group=self._leader.pid, **options
            )
        except BaseException:
            self._leader.communicate()
            self._scratch.rmdir()
            raise

    def end(self) -> None:
        """Kills whatever is left of the group."""
        # Until the leader is reaped, its number cannot have passed to another group.
        if self._leader.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._leader.communicate()
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self.process.stderr):
            if stream is not None:
                with contextlib.suppress(BrokenPipeError):
                    stream.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
