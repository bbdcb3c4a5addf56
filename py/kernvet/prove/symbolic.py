"""Runs a kernel and its reference on the same symbolic inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernvet.executors import targets
from kernvet.frontends.program import Program
from kernvet.frontends.scalar_classes import Classes
from kernvet.prove.analysis.feasibility import Feasibility
from kernvet.prove.ir.printing import cell_text
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Buffer, Case, Null, Scalar, with_leaves
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.values.choices import Choices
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


def narrowed(case: Case, classes: Classes) -> Case:
    """Each scalar in the type of its class, so that narrowing it and widening it again plainly changes nothing."""

    def change(leaf: Buffer | Scalar | Null) -> Buffer | Scalar | Null:
        return Scalar(leaf.name, classes[leaf.name].dtype) if leaf.name in classes else leaf

    return with_leaves(case, change)


def run_both(
    ours: Program,
    theirs: Program | None,
    fixed: Mapping[str, Array],
    deadline: Deadline,
    assumed: Sequence[Assumption] = (),
    judges_order: bool = True,
    classes: Classes | None = None,
    choices: Choices | None = None,
) -> SymbolicRun:
    terms = Terms(dots_use_bf16=targets.current().device == "tpu", judges_order=judges_order)
    classes, terms.choices = classes or {}, choices
    case = narrowed(ours.case, classes)
    terms.oracle = Feasibility(terms, case, assumed, fixed, deadline)
    inputs: dict[str, Value] = dict(fixed)
    for each in ours.case.inputs:
        if each.name in fixed:
            continue
        if (known := classes.get(each.name)) is None:
            inputs[each.name] = terms.input(each.name, each.shape if isinstance(each, Buffer) else (), each.dtype)
        elif known.low == known.high:
            inputs[each.name] = np.array(known.low, each.dtype)
        else:
            inputs[each.name] = terms.convert(terms.input(each.name, (), known.dtype), each.dtype)
    # The kernel goes first, so that a node which both sides make has the kernel's source line.
    try:
        outcomes = (
            ours.interpret(terms, inputs, deadline),
            theirs.interpret(terms, inputs, deadline) if theirs else None,
        )
    finally:
        terms.oracle = None  # The cycle would keep the tape alive.
    return SymbolicRun(case, terms, fixed, *outcomes)
