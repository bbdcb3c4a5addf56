"""Picks the way to run a program."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from kernvet.executors import targets
from kernvet.executors.devices.access import on
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.pairing import PairedReference
from kernvet.frontends.program import Composite, Program
from kernvet.frontends.table import Runner, runner_of, runs_on_xla
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT, OtherOrder
from kernvet.values.outcome import Outcome

if TYPE_CHECKING:
    from kernvet.frontends.ptx.program import PtxProgram

# The second fuses the right-hand product wherever a sum has two.
# For threads that arrive at atomics, locks and flags in the order that changes the result most.
OTHER_ORDER = "other_order_of_arrival"
# For PTX that is known to be free of races and memory faults.
UNCHECKED = "unchecked"
_CONTRACTIONS = ("fused_multiply_add", "fused_multiply_add_right")


def execute(
    program: Program, inputs: Mapping[str, Array], deadline: Deadline, executor: str = "x86", variant: str = ""
) -> Outcome:
    """A crash or a hang is a fault in the Outcome. The default executor leaves in force any that `on` has set."""
    with on(executor, deadline):
        return _execute(program, inputs, deadline, variant)


def _execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline, variant: str) -> Outcome:
    target, runner = targets.current(), runner_of(program.kernel)
    if isinstance(program, PairedReference):
        theirs = cast(Mapping[str, Array], program.inner_inputs(EXACT, inputs))
        return program.outer_outcome(EXACT, inputs, _execute(program.inner, theirs, deadline, variant))
    if isinstance(program, Composite):

        def launch(part: Program, given: Mapping[str, Value]) -> Outcome:
            own = variant if variant and variant in variants(part) else ""
            return _execute(part, cast(Mapping[str, Array], given), deadline, own)

        return program.run(EXACT, inputs, launch)
    if runner is Runner.XLA:
        from kernvet.executors import pallas

        assert isinstance(program, HloProgram)
        if broken := program.broken_promise(inputs, deadline):
            return Outcome(faults=[broken])
        as_hlo = partial(_execute_hlo, program, inputs, deadline, variant)
        return pallas.execute(program, inputs, deadline, as_hlo) if pallas.holds_kernels(program) else as_hlo()
    if target.device == "tpu" or (target.device == "gpu" and runner is not Runner.PTX):
        remedy = "Use the x86 executor." if runner is not Runner.PTX else "Use the x86 or the gpu executor."
        raise Unsupported(f"the {target.device} executor cannot run this kind of kernel", program.kernel.name, remedy)
    if runner is Runner.NATIVE:
        from kernvet.executors import native

        return native.execute(program, inputs, deadline, variant)
    if target.device == "gpu":
        from kernvet.executors.devices import cuda

        return cuda.execute(program, inputs, deadline)
    if variant == UNCHECKED:
        return cast("PtxProgram", program).run_unchecked(inputs, deadline)
    if variant in _CONTRACTIONS:
        program = dict(zip(_CONTRACTIONS, _contractions(program), strict=False)).get(variant, program)
    return program.interpret(OtherOrder() if variant == OTHER_ORDER else EXACT, inputs, deadline)


def _contractions(program: Program) -> Sequence[Program]:
    from kernvet.frontends.ptx.program import PtxProgram

    return program.contractions() if isinstance(program, PtxProgram) else ()


def _count_contractions(program: Program) -> int:
    if isinstance(program, Composite):
        return max(map(_count_contractions, program.parts), default=0)
    return len(_contractions(program))


def _has_orders(program: Program) -> bool:
    from kernvet.frontends.ptx.program import PtxProgram

    if isinstance(program, Composite):
        return any(map(_has_orders, program.parts))
    return isinstance(program, PtxProgram) and program.may_depend_on_order


def _execute_hlo(program: Program, inputs: Mapping[str, Array], deadline: Deadline, variant: str) -> Outcome:
    if targets.current().is_absent:
        from kernvet.executors.devices import absent

        return absent.execute(program, inputs, deadline)
    from kernvet.executors import xla

    return xla.execute(program, inputs, deadline, variant)


def time_on_gpu(
    programs: Sequence[Program], inputs: Mapping[str, Array], rounds: int, deadline: Deadline
) -> list[list[float]]:
    """Seconds by round and program, for PTX programs of one case. Each launch starts from the same memory."""
    from kernvet.executors.devices import cuda

    with on("gpu", deadline):
        return cuda.time_in_turn(programs, inputs, rounds, deadline)


def variants(program: Program) -> tuple[str, ...]:
    """The compiler settings worth trying, the default ("") first."""
    if runs_on_xla(program.kernel):
        from kernvet.executors import xla

        return xla.variants(program)
    if runner_of(program.kernel) is Runner.NATIVE:
        from kernvet.frontends.cc.native_objects import VARIANTS

        return tuple(VARIANTS)
    if targets.current().device == "gpu":
        # There, ptxas and the hardware make the choices.
        return ("",)
    return "", *_CONTRACTIONS[: _count_contractions(program)], *[OTHER_ORDER] * _has_orders(program)
