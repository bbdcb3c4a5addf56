"""Stands in for a device: the real compiler compiles for it, and kernvet interprets what comes out."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from kernvet.executors import targets, xla
from kernvet.executors.devices.dumps import Emitted
from kernvet.executors.devices.emitted import EmittedProgram, with_kernels
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.program import Program
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_compiled: WeakKeyDictionary[Program, dict[str, HloProgram]] = WeakKeyDictionary()


def compiled(program: Program, deadline: Deadline) -> HloProgram:
    """For the target in force."""
    assert isinstance(program, HloProgram)
    target, made = targets.current(), _compiled.setdefault(program, {})
    if target.name not in made:
        made[target.name] = kernels_of(program, deadline) if target.runs_ptx else xla.optimized(program, deadline)
    return made[target.name]


def kernels_of(program: HloProgram, deadline: Deadline) -> EmittedProgram:
    plan = xla.compiled_plan(program, "", deadline)
    emitted: Emitted = targets.current().call(
        "kernvet.executors.devices.dumps:emit", plan, seconds=deadline.seconds_left
    )
    return with_kernels(xla.rewritten(program, emitted["hlo"], "optimised HLO"), emitted)


def execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline) -> Outcome:
    return compiled(program, deadline).interpret(EXACT, inputs, deadline)
