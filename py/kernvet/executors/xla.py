"""Runs HLO on XLA:CPU, in a worker."""

import dataclasses
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from kernvet import hlo, workers
from kernvet.executors.xla_plan import Plan, Rejected, plans_for
from kernvet.frontends import artifacts, jax_worker
from kernvet.frontends.hlo_program import HloProgram
from kernvet.frontends.program import Program
from kernvet.hlo import tensors
from kernvet.spec.dtypes import Array
from kernvet.spec.errors import InputError, Undecided, Unsupported
from kernvet.spec.settings import Deadline
from kernvet.spec.text import suggest
from kernvet.spec.verdicts import Kind
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

# XLA's debug options for each variant.
VARIANTS: dict[str, dict[str, str | int | bool]] = {
    "": {},
    "no_fusion": {"xla_disable_hlo_passes": "fusion"},
    "no_libraries": {"xla_cpu_experimental_ynn_fusion_type": ""},
}

_LONGEST_SECONDS = 600.0
# A loop that is still running after this long, when the time is up, is reported as a hang.
_LONG_FOR_A_LOOP = 5.0
_RUN_WITH_NO_DEADLINE = 60.0

_plans: WeakKeyDictionary[HloProgram, list[Plan]] = WeakKeyDictionary()


def execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline, variant: str = "") -> Outcome:
    assert isinstance(program, HloProgram)
    if variant not in VARIANTS:
        raise InputError(f"XLA has no variant `{variant}`", remedy=suggest(variant, filter(None, VARIANTS)))
    try:
        plan = _compile(program, variant, deadline)
    except (workers.Crashed, Rejected) as failure:
        return _crash(program, "compiling", failure)
    loop = next((instruction for instruction in program.module.instructions if instruction.opcode == "while"), None)
    seconds = deadline.seconds_left if deadline != Deadline() else _RUN_WITH_NO_DEADLINE if loop else _LONGEST_SECONDS
    try:
        results = _call("run", plan, program.arrays(inputs), seconds=seconds)
    except (workers.Crashed, Rejected) as failure:
        return _crash(program, "running", failure)
    except workers.TimedOut:
        if seconds < (_LONG_FOR_A_LOOP if loop else _RUN_WITH_NO_DEADLINE):
            raise
        return Outcome(faults=[program.fault(Kind.TIMEOUT, f"XLA:CPU was still running after {seconds:.0f} s", loop)])
    return program.outcome(EXACT, [tensors.from_array(result) for result in results])


def optimized(program: Program, deadline: Deadline) -> HloProgram:
    """What XLA:CPU's passes make of the program. One that they have already run on stays as it is."""
    assert isinstance(program, HloProgram)

    def produce() -> bytes:
        try:
            plan = _compile(program, "", deadline)
            return str(_call("optimized_text", plan, seconds=deadline.seconds_left)).encode()
        except (workers.Crashed, Rejected) as failure:
            remedy = "The fuzz test reports this as a crash."
            raise Undecided(f"XLA:CPU failed to compile it: {failure.message}", program.kernel.name, remedy) from None

    key = ["xla:cpu optimized 1", jax_worker.versions(), jax_worker.xla_flags(), program.text]
    text = artifacts.cached(key, produce).decode()
    try:
        module = hlo.parse(text, f"{program.kernel.name} (optimised HLO)")
    except InputError as error:
        raise Unsupported(f"cannot read XLA's own output: {error.message}", error.place) from None
    return dataclasses.replace(program, module=module, text=text)


def _call(function: str, *args: object, seconds: float) -> Any:
    name = f"kernvet.executors.xla_backend:{function}"
    return jax_worker.worker().call(name, *args, seconds=min(seconds, _LONGEST_SECONDS))


def _compile(program: HloProgram, variant: str, deadline: Deadline) -> Plan:
    """Uses the first of the program's plans that XLA accepts. The worker keeps the executable."""
    if program not in _plans:
        _plans[program] = plans_for(program)
    plans = _plans[program]
    while True:
        deadline.check("compiling with XLA")
        plan = dataclasses.replace(plans[0], options=tuple(VARIANTS[variant].items()))
        try:
            _call("prepare", plan, seconds=deadline.seconds_left)
        except (workers.Crashed, Rejected, InputError, Unsupported):
            if len(plans) == 1:
                raise
            del plans[0]
        else:
            return plan


def _crash(program: HloProgram, doing: str, failure: workers.Crashed | Rejected) -> Outcome:
    how = failure.signal if isinstance(failure, workers.Crashed) and failure.signal else failure.message
    fault = program.fault(Kind.CRASH, f"XLA:CPU failed while {doing} the module: {how}")
    fault.details.extend(line.strip() for line in failure.remedy.splitlines())
    return Outcome(faults=[fault])
