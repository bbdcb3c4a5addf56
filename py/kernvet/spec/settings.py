"""How one case is to be checked."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernvet.spec.errors import Undecided
from kernvet.spec.proto.finding_pb2 import Finding


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock."""

    moment: float = float("inf")
    # The seconds after which one run of a compiled loop counts as endless, however much time is left.
    patience: float = float("inf")

    @staticmethod
    def after(seconds: float) -> "Deadline":
        return Deadline(time.monotonic() + seconds)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.moment - time.monotonic())

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, which leaves the rest of the time to later work."""
        return Deadline(time.monotonic() + fraction * self.seconds_left, self.patience)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(self.moment, time.monotonic() + seconds), self.patience)

    def check(self, doing: str) -> None:
        if time.monotonic() > self.moment:
            raise Undecided(f"ran out of time while {doing}", remedy="Use smaller sizes, or allow more time.")


@dataclass(frozen=True)
class Settings:
    """The deadline is a limit, not a target: the same seed does the same work on any machine."""

    seed: int = 0
    executor: str = "x86"
    deadline: Deadline = Deadline()
    # Where reproducers and profiles go. With none, nothing is saved.
    out: Path | None = None
    # Whether `known_findings` excuses a finding. A check reports such a one and goes on, lest it hide another.
    excused: Callable[[Finding], bool] = lambda finding: False
