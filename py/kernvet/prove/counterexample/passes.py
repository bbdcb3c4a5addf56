"""Names the pass of XLA's after which a counterexample's cell is wrong, and shows what it changed."""

import difflib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kernvet.executors.xla import Stage
from kernvet.executors.xla_bisection import Culprit, bisect_passes, readable
from kernvet.frontends.program import Program
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

_MOST_LINES_SHOWN = 24
_LONGEST_LINE = 160


def describe(culprit: Culprit, finding: Finding) -> None:
    changes = list(difflib.unified_diff(culprit.before.splitlines()[1:], culprit.after.splitlines()[1:], n=0))
    lines = [line[0] + " " + line[1:].strip() for line in changes[2:] if line[0] in "+-" and line[1:].strip()]
    finding.details.append(f"XLA's pass `{' or '.join(culprit.passes)}` makes it wrong:")
    finding.details.extend(f"  {line[:_LONGEST_LINE]}" for line in lines[:_MOST_LINES_SHOWN])
    if len(lines) > _MOST_LINES_SHOWN:
        finding.details.append(f"  and {len(lines) - _MOST_LINES_SHOWN} more lines")


def find_culprit(
    original: Program, stages: Sequence[Stage], inputs: Mapping[str, Array], finding: Finding, deadline: Deadline
) -> Culprit | None:
    """None if the last stage is still right, so that the fault lies in the code generated for it."""

    def value(program: Program) -> Array:
        outputs = program.interpret(EXACT, inputs, deadline).outputs
        return np.asarray(outputs[finding.buffer][tuple(finding.index)] if outputs else np.nan)

    if not (known := readable(stages)):
        return None
    is_wrong = _nearer_to(value(known[-1].program), value(original))
    culprit = bisect_passes(stages, lambda program: is_wrong(value(program)))
    return culprit if culprit and culprit.before else None


def _nearer_to(wrong: Array, right: Array) -> Callable[[Array], bool]:
    """Other passes may move a result by rounding."""

    def distance(a: Array, b: Array) -> float:
        if a.tobytes() == b.tobytes():
            return 0.0
        gap = abs(a.item() - b.item()) if a.dtype.kind in "iub" else abs(complex(a) - complex(b))
        return 0.0 if a != a and b != b else np.inf if gap != gap else float(gap)

    return lambda got: distance(got, wrong) < distance(got, right)
