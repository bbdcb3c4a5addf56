"""Runs a kernel and its reference on the same symbolic inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from kernvet.executors import targets
from kernvet.frontends.program import Program
from kernvet.prove.printing import cell_text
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

    def cell_text(self, name: str, flat_index: int) -> str:
        return cell_text(name, flat_index, next((each.shape for each in self.case.buffers if each.name == name), ()))


def run_both(ours: Program, theirs: Program | None, fixed: Mapping[str, Array], deadline: Deadline) -> SymbolicRun:
    terms = Terms(dots_use_bf16=targets.current().device == "tpu")
    inputs: dict[str, Value] = dict(fixed)
    for each in ours.case.inputs:
        if each.name not in fixed:
            inputs[each.name] = terms.input(each.name, each.shape if isinstance(each, Buffer) else (), each.dtype)
    # The kernel goes first, so that a node which both sides make has the kernel's source line.
    outcome = ours.interpret(terms, inputs, deadline)
    return SymbolicRun(ours.case, terms, fixed, outcome, theirs.interpret(terms, inputs, deadline) if theirs else None)
