"""Finds the pass of XLA's that made a module wrong. The caller says what counts as wrong."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.executors.xla import Stage
from kernvet.frontends.hlo.program import HloProgram
from kernvet.support.errors import Unsupported
from kernvet.support.files import write_atomically


@dataclass(frozen=True)
class Culprit:
    # Several, if what lies between them cannot be read.
    passes: tuple[str, ...]
    # The module's text. There is none before the first stage.
    before: str
    after: str

    def save(self, folder: Path) -> None:
        write_atomically(folder / "before.hlo", self.before)
        write_atomically(folder / "after.hlo", self.after)


def readable(stages: Sequence[Stage]) -> list[Stage]:
    return list(filter(_can_be_read, stages))


def bisect_passes(stages: Sequence[Stage], is_wrong: Callable[[HloProgram], bool]) -> Culprit | None:
    """None if the last stage is still right, so that the fault lies in the code generated for it."""
    known = readable(stages)
    if not known or not is_wrong(known[-1].program):
        return None
    position = bisect_left(known, True, hi=len(known) - 1, key=lambda stage: is_wrong(stage.program))
    first = stages.index(known[position - 1]) + 1 if position else 0
    names = tuple(stage.name for stage in stages[first : stages.index(known[position]) + 1])
    return Culprit(names, known[position - 1].text if position else "", known[position].text)


def _can_be_read(stage: Stage) -> bool:
    try:
        return stage.program is not None
    except Unsupported:
        return False
