"""Runs a kernel and its reference on the same symbolic inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernvet.executors import targets
from kernvet.frontends.program import Program
from kernvet.prove.feasibility import Feasibility
from kernvet.prove.printing import cell_text
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Buffer, Case
from kernvet.spec.dtypes import Array
from kernvet.spec.settings import Deadline
from kernvet.values.domain import Value
from kernvet.values.outcome import Outcome
from kernvet.values.terms import Terms


@dataclass(frozen=True)
class SymbolicRun:
    case: Case
    terms: Terms
    # The inputs that are not symbolic.
    fixed: Mapping[str, Array]
    ours: Outcome
    theirs: Outcome | None
    # Whether ours is what a compiler made of theirs, and so may be more precise.
    validates: bool = False

    def cell_text(self, name: str, flat_index: int) -> str:
        return cell_text(name, flat_index, next((each.shape for each in self.case.buffers if each.name == name), ()))


def run_both(
    ours: Program,
    theirs: Program | None,
    fixed: Mapping[str, Array],
    deadline: Deadline,
    assumed: Sequence[Assumption] = (),
    judges_order: bool = True,
) -> SymbolicRun:
    terms = Terms(dots_use_bf16=targets.current().device == "tpu", judges_order=judges_order)
    terms.rules_out = Feasibility(terms, ours.case, assumed, fixed, deadline)
    inputs: dict[str, Value] = dict(fixed)
    for each in ours.case.inputs:
        if each.name not in fixed:
            inputs[each.name] = terms.input(each.name, each.shape if isinstance(each, Buffer) else (), each.dtype)
    # The kernel goes first, so that a node which both sides make has the kernel's source line.
    try:
        outcomes = (
            ours.interpret(terms, inputs, deadline),
            theirs.interpret(terms, inputs, deadline) if theirs else None,
        )
    finally:
        terms.rules_out = None  # The cycle would keep the tape alive.
    return SymbolicRun(ours.case, terms, fixed, *outcomes)
