"""How one case is to be checked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline


def _never(finding: Finding) -> bool:
    return False


@dataclass(frozen=True)
class Settings:
    """The deadline is a limit, not a target: the same seed does the same work on any machine."""

    seed: int = 0
    executor: str = "x86"
    deadline: Deadline = Deadline()
    # Where reproducers and profiles go. With none, nothing is saved.
    out: Path | None = None
    # Whether `known_findings` excuses a finding. A check reports such a one and goes on, lest it hide another.
    excused: Callable[[Finding], bool] = _never
    # How many cores the case may spread its draws over. Only a kernel that is all in files may have several.
    cores: int = 1
