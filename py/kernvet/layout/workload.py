"""What a program is run on, and what it leaves to compare."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.workers import Crashed, run_tool, scratch

STANDARD_OUTPUT = "standard output"
# Replaced, in a workload's arguments, by the number of times that the program should repeat its work.
ROUNDS = "{rounds}"
# Every build runs under this name, which it may print, and whose length moves its stack.
_PROGRAM = "./kernvet-program"


@dataclass(frozen=True)
class Workload:
    """The program starts in a new folder. `outputs` are the files there that must not depend on the layout."""

    name: str
    arguments: tuple[str, ...] = ()
    outputs: tuple[str, ...] = (STANDARD_OUTPUT,)
    # Simulate only within calls to this function.
    region: str = ""
    standard_input: Path | None = None
    # Copied into the folder: a name there, and a file or a folder.
    data: tuple[tuple[str, Path], ...] = ()
    # A regular expression for the parts of the outputs that may differ.
    ignore: str = ""

    @property
    def repeats(self) -> bool:
        return ROUNDS in self.arguments

    def command(self, rounds: int = 1) -> list[str]:
        """To be run in `folder`."""
        return [_PROGRAM, *(str(rounds) if word == ROUNDS else word for word in self.arguments)]

    @contextlib.contextmanager
    def folder(self, program: Path) -> Iterator[Path]:
        with scratch.folder() as folder:
            (folder / _PROGRAM).symlink_to(program.absolute())
            for inside, source in self.data:
                (folder / inside).parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, folder / inside, copy_function=shutil.copyfile, dirs_exist_ok=True)
                else:
                    shutil.copyfile(source, folder / inside)
            yield folder

    def start(
        self, folder: Path, what: str, seconds: float, tool: Sequence[str] = (), env: Mapping[str, str] | None = None
    ) -> bytes:
        """Runs once, perhaps under a tool, and gives the standard output. Raises Crashed or TimedOut."""
        text = self.standard_input.read_bytes() if self.standard_input else None
        done = run_tool([*tool, *self.command()], seconds, cwd=folder, env=env, input=text, text=False)
        if done.returncode:
            raise Crashed.of(what, done.returncode, done.stderr.decode(errors="replace"))
        return bytes(done.stdout)

    def run(self, program: Path, what: str, seconds: float) -> Mapping[str, bytes]:
        """Raises Crashed, whose message calls the program `what`, or TimedOut."""
        with self.folder(program) as folder:
            outputs = {STANDARD_OUTPUT: self.start(folder, what, seconds)}
            for name in set(self.outputs) - outputs.keys():
                if not (folder / name).is_file():
                    raise Crashed(f"{what} exited without writing {name}")
                outputs[name] = (folder / name).read_bytes()
        if self.ignore:
            return {name: re.sub(self.ignore.encode(), b"", data, flags=re.MULTILINE) for name, data in outputs.items()}
        return outputs

    def difference(self, output: str, before: bytes, after: bytes) -> Finding:
        """Says where two unequal versions of an output first differ."""
        offset = first_difference(before, after)
        start = before.rfind(b"\n", max(0, offset - 60), offset) + 1 or max(0, offset - 60)
        lines = [data[start : start + 120].split(b"\n")[0].decode(errors="replace") for data in (before, after)]
        line = before.count(b"\n", 0, offset) + 1
        details = [f"{word} {text!r}" for word, text in zip(("was ", "then"), lines, strict=True)]
        return Finding(kind=Kind.WRONG_VALUE, message=f"{output} differs in line {line}", details=details)


def first_difference(before: bytes, after: bytes) -> int:
    unequal = (offset for offset, (one, two) in enumerate(zip(before, after, strict=False)) if one != two)
    return next(unequal, min(len(before), len(after)))
