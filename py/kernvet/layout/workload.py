"""What a program is run on, and what it leaves to compare."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.workers import Crashed, run_tool

STANDARD_OUTPUT = "standard output"
# Replaced, in a workload's arguments, by the number of times that the program should repeat its work.
ROUNDS = "{rounds}"


@dataclass(frozen=True)
class Workload:
    """The program starts in an empty folder. `outputs` are the files there that must not depend on the layout."""

    name: str
    arguments: tuple[str, ...] = ()
    outputs: tuple[str, ...] = (STANDARD_OUTPUT,)
    # Simulate only within calls to this function.
    region: str = ""

    @property
    def repeats(self) -> bool:
        return ROUNDS in self.arguments

    def command(self, program: Path, rounds: int = 1) -> list[str]:
        return [str(program), *(str(rounds) if word == ROUNDS else word for word in self.arguments)]

    def run(self, program: Path, what: str, seconds: float) -> Mapping[str, bytes]:
        """Raises Crashed, whose message calls the program `what`, or TimedOut."""
        with tempfile.TemporaryDirectory(prefix="kernvet-") as folder:
            done = run_tool(self.command(program), seconds, cwd=Path(folder), text=False)
            files = {name: Path(folder, name) for name in self.outputs if name != STANDARD_OUTPUT}
            if done.returncode or not all(path.is_file() for path in files.values()):
                raise Crashed.of(what, done.returncode, done.stderr.decode(errors="replace"))
            return {name: files[name].read_bytes() if name in files else done.stdout for name in self.outputs}

    def difference(self, output: str, before: bytes, after: bytes) -> Finding:
        """Says where two unequal versions of an output first differ."""
        return Finding(kind=Kind.WRONG_VALUE, message=f"{output} differs at byte {first_difference(before, after)}")


def first_difference(before: bytes, after: bytes) -> int:
    unequal = (offset for offset, (one, two) in enumerate(zip(before, after, strict=False)) if one != two)
    return next(unequal, min(len(before), len(after)))
