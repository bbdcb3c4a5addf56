"""When work has to end."""

import time
from dataclasses import dataclass

from kernvet.support.budget import Allowance
from kernvet.support.errors import Undecided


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

    def allot(self, allowance: Allowance) -> "Deadline":
        """An earlier deadline, which leaves the rest of the time to later work."""
        return Deadline(time.monotonic() + self.seconds_for(allowance), self.patience)

    def seconds_for(self, allowance: Allowance) -> float:
        return min(allowance.seconds, allowance.share * self.seconds_left)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(self.moment, time.monotonic() + seconds), self.patience)

    def check(self, doing: str) -> None:
        if time.monotonic() > self.moment:
            raise Undecided(f"ran out of time while {doing}", remedy="Use smaller sizes, or allow more time.")
