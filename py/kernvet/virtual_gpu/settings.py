"""What the virtual GPU is to be. Child processes inherit it through one variable."""

import json
import os
from dataclasses import asdict, dataclass, field

from kernvet.support import budget
from kernvet.support.errors import InputError

VARIABLE = "KERNVET_VIRTUAL_GPU"


@dataclass(frozen=True)
class Settings:
    capability: int = 80
    # The limit for one launch, or under pytest for one test.
    seconds: float = budget.CHECK_SECONDS
    # The folder for reproducers, and the file that takes a line for each launch and finding.
    out: str = ""
    journal: str = ""
    known_findings: dict[str, str] = field(default_factory=dict)

    def as_environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @staticmethod
    def from_environment() -> "Settings":
        if VARIABLE not in os.environ:
            remedy = "Run it by `kernvet exec -- COMMAND`, or under `pytest --kernvet-gpu=sm_80`."
            raise InputError("this program needs kernvet's virtual GPU", remedy=remedy)
        return Settings(**json.loads(os.environ[VARIABLE]))
