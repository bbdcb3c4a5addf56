"""Finds the XLA pass that made a module wrong, by bisecting the pipeline on the counterexample."""

import difflib
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernvet.executors.xla import Stage
from kernvet.frontends.program import Program
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.support.files import write_atomically
from kernvet.values.exact import EXACT

_MOST_LINES_SHOWN = 24
_LONGEST_LINE = 160


@dataclass(frozen=True)
class Culprit:
    name: str
    before: str
    after: str

    def describe(self, finding: Finding) -> None:
        changes = list(difflib.unified_diff(self.before.splitlines()[1:], self.after.splitlines()[1:], n=0))
        lines = [line[0] + " " + line[1:].strip() for line in changes[2:] if line[0] in "+-" and line[1:].strip()]
        finding.details.append(f"XLA's pass `{self.name}` makes it wrong:")
        finding.details.extend(f"  {line[:_LONGEST_LINE]}" for line in lines[:_MOST_LINES_SHOWN])
        if len(lines) > _MOST_LINES_SHOWN:
            finding.details.append(f"  and {len(lines) - _MOST_LINES_SHOWN} more lines")

    def save(self, folder: Path) -> None:
        write_atomically(folder / "before.hlo", self.before)
        write_atomically(folder / "after.hlo", self.after)


def find_culprit(
    original: Program, stages: Sequence[Stage], inputs: Mapping[str, Array], finding: Finding, deadline: Deadline
) -> Culprit | None:
    """None if the last stage is still right, so that the fault lies in the code generated for it."""

    def value(program: Program) -> Array:
        outputs = program.interpret(EXACT, inputs, deadline).outputs
        return np.asarray(outputs[finding.buffer][tuple(finding.index)] if outputs else np.nan)

    readable = [stage for stage in stages if _can_be_read(stage)]
    if not readable:
        return None
    is_wrong = _nearer_to(value(readable[-1].program), value(original))
    position = bisect_left(readable, True, key=lambda stage: is_wrong(value(stage.program)))
    if not 0 < position < len(readable):
        return None
    before, after = readable[position - 1], readable[position]
    names = (stage.name for stage in stages[stages.index(before) + 1 : stages.index(after) + 1])
    return Culprit(" or ".join(names), before.text, after.text)


def _can_be_read(stage: Stage) -> bool:
    try:
        return stage.program is not None
    except Unsupported:
        return False


def _nearer_to(wrong: Array, right: Array) -> Callable[[Array], bool]:
    """Other passes may move a result by rounding."""

    def distance(a: Array, b: Array) -> float:
        if a.tobytes() == b.tobytes():
            return 0.0
        gap = abs(a.item() - b.item()) if a.dtype.kind in "iub" else abs(complex(a) - complex(b))
        return 0.0 if a != a and b != b else np.inf if gap != gap else float(gap)

    return lambda got: distance(got, wrong) < distance(got, right)
