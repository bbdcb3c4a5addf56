"""When work has to end."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernvet.support.budget import Allowance
from kernvet.support.errors import Undecided

_pause = threading.RLock()
_seconds_uncharged = 0.0
_paused_at: float | None = None


def now() -> float:
    """The monotonic clock, less the time that this process has spent compiling its own loops."""
    return (_paused_at or time.monotonic()) - _seconds_uncharged


@contextmanager
def uncharged() -> Iterator[None]:
    """Stops the clock of every deadline, and the alarm behind them."""
    global _paused_at, _seconds_uncharged
    with _pause:
        if _paused_at is not None:
            yield
            return
        alarm = signal.setitimer(signal.ITIMER_REAL, 0)
        _paused_at = time.monotonic()
        try:
            yield
        finally:
            _seconds_uncharged += time.monotonic() - _paused_at
            _paused_at = None
            signal.setitimer(signal.ITIMER_REAL, *alarm)


def charge(seconds: float) -> None:
    """For the part of an `uncharged` wait that should count after all."""
    global _seconds_uncharged
    with _pause:
        _seconds_uncharged -= seconds


def _from_another_process(moment: float, patience: float) -> "Deadline":
    return Deadline(moment - _seconds_uncharged, patience)


@dataclass(frozen=True)
class Deadline:
    """A moment by `now`."""

    moment: float = float("inf")
    # The seconds after which one run of a compiled loop counts as endless, however much time is left.
    patience: float = float("inf")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_another_process, (self.moment + _seconds_uncharged, self.patience)

    @staticmethod
    def after(seconds: float) -> "Deadline":
        return Deadline(now() + seconds)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.moment - now())

    def allot(self, allowance: Allowance) -> "Deadline":
        """An earlier deadline, which leaves the rest of the time to later work."""
        return Deadline(now() + self.seconds_for(allowance), self.patience)

    def seconds_for(self, allowance: Allowance) -> float:
        return min(allowance.seconds, allowance.share * self.seconds_left)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(self.moment, now() + seconds), self.patience)

    def check(self, doing: str) -> None:
        if now() > self.moment:
            raise Undecided(f"ran out of time while {doing}", remedy="Use smaller sizes, or allow more time.")
