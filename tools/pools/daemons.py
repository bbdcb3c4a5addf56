"""Processes that outlive the command that started them. Each has a record and a log in one folder."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

_SECONDS_TO_STOP = 10


@dataclass(frozen=True)
class Daemon:
    folder: Path
    name: str

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def _record(self) -> Path:
        return self.folder / f"{self.name}.pid"

    @property
    def pid(self) -> int | None:
        """None unless it runs. After a crash or a reboot the number may be another process's, born at another time."""
        pid, _, birth = self._record.read_text().partition(" ") if self._record.exists() else ("", "", "")
        return int(pid) if pid.isdecimal() and birth and birth == _birth(int(pid)) else None

    def start(self, command: list[str], **variables: str) -> None:
        if self.pid:
            return
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._record.write_text(f"{process.pid} {_birth(process.pid)}")

    def stop(self) -> None:
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGTERM)
                end = time.monotonic() + _SECONDS_TO_STOP
                while self.pid and time.monotonic() < end:
                    time.sleep(0.1)
                if self.pid:
                    os.killpg(pid, signal.SIGKILL)
        self._record.unlink(missing_ok=True)


def recorded(folder: Path) -> list[Daemon]:
    return [Daemon(folder, record.stem) for record in sorted(folder.glob("*.pid"))]


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _birth(pid: int) -> str:
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if state == "Z" else f"{boot_id()} {fields[18]}"
