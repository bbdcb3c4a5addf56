"""Runs HLO through XLA, in a worker: on the CPU, or on the device of the target in force."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

from kernvet import hlo
from kernvet.executors import targets
from kernvet.executors.devices import dialects
from kernvet.executors.xla_plan import Plan, Rejected, plans_for
from kernvet.executors.xla_variants import (
    ADVISORY,
    BRIEFLY_REPEATED,
    DISABLE_PASSES,
    OF_CODE_GENERATION,
    REPEATED,
    VARIANTS,
    options_of,
)
from kernvet.frontends import artifacts
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.jax import worker as jax_worker
from kernvet.frontends.program import Program
from kernvet.hlo import survey, tensors
from kernvet.hlo.module import TRIP_COUNT
from kernvet.spec.dtypes import Array
from kernvet.spec.verdicts import Kind
from kernvet.support import budget, workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.text import abridged
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_LAST_WORDS = re.compile(r"[\w.]+:\d+\] Check failed.*|LLVM ERROR.*|what\(\):.*|(?<= )[\w.]+:\d+\] (?=.*nreachable).*")
_KNOWN_TRIP_COUNT = re.compile(r'"known_trip_count":\{(?:"n":"(\d+)")?\}')
_MOST_KERNELS = 3000
_FEW_RUNS = 12
_LARGE_ENOUGH_TO_SHARE = 1 << 14
_WORK_FOR_REPEATS = 400_000_000
# A loop that is still running after this long, when the time is up, is reported as a hang.
_LONG_FOR_A_LOOP = 5.0
_RUN_WITH_NO_DEADLINE = 60.0

_plans: WeakKeyDictionary[HloProgram, list[Plan]] = WeakKeyDictionary()
_prepared: WeakKeyDictionary[HloProgram, dict[tuple[str, str, str], Plan]] = WeakKeyDictionary()
_refused: WeakKeyDictionary[HloProgram, set[tuple[str, str]]] = WeakKeyDictionary()


@dataclasses.dataclass
class Stage:
    """The module as a pass left it. The first stage is named `import`: it is what the passes start from."""

    name: str
    text: str
    original: HloProgram

    @cached_property
    def program(self) -> HloProgram:
        """Raises Unsupported if the text cannot be read."""
        return rewritten(self.original, self.text, f"after {self.name}")


def variants(program: Program) -> tuple[str, ...]:
    """Those that this jaxlib has and that can change how this program is compiled, the default first."""
    assert isinstance(program, HloProgram)
    if targets.current().device != "x86":
        return ("", *targets.current().variants)
    names = [name for name in _available(jax_worker.versions()) if name not in ("", ADVISORY)]
    if runs_as_written(program):
        names = [name for name in names if name in (*OF_CODE_GENERATION, REPEATED)]
    return ("", *(name for name in names if is_affordable(program, name)))


def is_affordable(program: HloProgram, variant: str) -> bool:
    """With no fusion each instruction is a kernel, and thousands take minutes and gigabytes to compile."""
    is_unfused = "fusion" in str(dict(options_of(variant)).get(DISABLE_PASSES, "")).split(",")
    return not is_unfused or sum(1 for _ in program.module.instructions) <= _MOST_KERNELS


def compiles(program: HloProgram, variant: str, deadline: Deadline) -> bool:
    """Later passes rely on earlier ones, so a failure under a variant is no fault: the default runs in its place."""
    refused = _refused.setdefault(program, set())
    options_of(variant)
    if (key := (f"{targets.current().name} {jax_worker.versions()}", variant)) not in refused:
        try:
            compiled_plan(program, variant, deadline)
        except (workers.Crashed, Rejected, Unsupported):
            refused.add(key)
    return key not in refused


def execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline, variant: str = "") -> Outcome:
    assert isinstance(program, HloProgram)
    if variant and not compiles(program, variant, deadline):
        variant = ""
    try:
        plan = compiled_plan(program, variant, deadline)
    except (workers.Crashed, Rejected) as failure:
        return _crash(program, "compiling", failure)
    loop = next((instruction for instruction in program.module.instructions if instruction.opcode == "while"), None)
    seconds = deadline.seconds_left
    if math.isinf(seconds):
        seconds = _RUN_WITH_NO_DEADLINE if loop else budget.SLOW_TOOL_SECONDS
    seconds = min(seconds, deadline.patience if loop else math.inf, budget.SLOW_TOOL_SECONDS)
    try:
        results = call("run", plan, program.arrays(inputs), _runs(program, variant), seconds=seconds)
    except (workers.Crashed, Rejected) as failure:
        return _crash(program, "running", failure)
    except workers.TimedOut:
        if seconds < (_LONG_FOR_A_LOOP if loop else _RUN_WITH_NO_DEADLINE):
            raise
        return Outcome(
            faults=[
                program.fault(
                    Kind.TIMEOUT, f"{targets.current().compiler} was still running after {seconds:.0f} s", loop
                )
            ]
        )
    return program.outcome(EXACT, [tensors.from_array(result) for result in results])


def optimized(program: Program, deadline: Deadline, variant: str = "") -> HloProgram:
    """What XLA:CPU's passes make of the program. One that they have already run on stays as it is."""
    assert isinstance(program, HloProgram)

    def produce() -> bytes:
        with _failure_undecided(program):
            plan = compiled_plan(program, variant, deadline)
            return str(call("optimized_text", plan, seconds=deadline.seconds_left)).encode()

    compiler = targets.current().name
    key = ["optimized 2", compiler, jax_worker.versions(), jax_worker.xla_flags(), variant, program.text]
    return rewritten(program, artifacts.cached(key, produce).decode(), "optimised HLO")


def scheduled(program: HloProgram, deadline: Deadline, variant: str = "") -> HloProgram:
    """As `optimized`, but with no code generated, so that it works for a module too large to run."""
    if runs_as_written(program):
        return program
    with _failure_undecided(program):
        return rewritten(program, _with_first_plan("after_passes", program, variant, deadline)[1], "optimised HLO")


def text_of(program: HloProgram) -> str:
    """What XLA is given."""
    return _plans_of(program)[0].text


def runs_as_written(program: HloProgram) -> bool:
    """Whether XLA:CPU's passes have already run on it."""
    return bool(_plans_of(program)[0].stub)


def after_each_pass(program: Program, deadline: Deadline, variant: str = "") -> list[Stage]:
    """The module before XLA:CPU's passes, and after each one that changed it. No code is generated.

    A module that the passes have already run on has no stages.
    """
    assert isinstance(program, HloProgram)
    if runs_as_written(program):
        return []
    with _failure_undecided(program):
        _, stages = _with_first_plan("after_each_pass", program, variant, deadline)
    return [Stage(name, text, program) for name, text in stages]


def call(function: str, *args: object, seconds: float) -> Any:
    """A function of `xla_backend`, in the worker."""
    return targets.current().call(
        f"kernvet.executors.xla_backend:{function}", *args, seconds=min(seconds, budget.SLOW_TOOL_SECONDS)
    )


def _runs(program: HloProgram, variant: str) -> int:
    """Threads share only large arrays, but independent steps may run at once whatever their size."""
    if REPEATED not in variant.split():
        return _FEW_RUNS if BRIEFLY_REPEATED in variant.split() else 1
    most = 256 if survey.largest_array(program.module) >= _LARGE_ENOUGH_TO_SHARE else 16
    return 3 if survey.has_loop(program.module) else max(3, min(most, _WORK_FOR_REPEATS // survey.cost(program.module)))


@cache
def _available(versions: str) -> list[str]:
    return [name for name, options in VARIANTS.items() if call("accepts", options, seconds=budget.SLOW_TOOL_SECONDS)]


def rewritten(program: HloProgram, text: str, label: str) -> HloProgram:
    try:
        text = dialects.as_plain_hlo(text, name := f"{program.kernel.name} ({label})")
        module = hlo.parse(text, name)
    except InputError as error:
        raise Unsupported(f"cannot read XLA's own output: {error.message}", error.place) from None
    for loop in (each for each in module.instructions if each.opcode == "while"):
        if count := _KNOWN_TRIP_COUNT.search(loop.attributes.get("backend_config", "")):
            loop.attributes[TRIP_COUNT] = count[1] or "0"
    return dataclasses.replace(program, module=module, text=text, is_rewritten=True)


@contextlib.contextmanager
def _failure_undecided(program: HloProgram) -> Iterator[None]:
    try:
        yield
    except (workers.Crashed, Rejected) as failure:
        remedy = "The fuzz test reports this as a crash."
        raise Undecided(
            f"{targets.current().compiler} failed to compile it: {failure.message}", program.kernel.name, remedy
        ) from None


def _plans_of(program: HloProgram) -> list[Plan]:
    if program not in _plans:
        _plans[program] = plans_for(program)
    for each in program.module.instructions if targets.current().device == "tpu" else ():
        if each.attributes.get("algorithm") == "rng_default":
            raise each.unsupported("a TPU's own generator of random bits")
    if targets.current().device != "x86":
        # Only XLA:CPU takes a module that its passes have already run on.
        _plans[program] = [plan for plan in _plans[program] if not plan.stub]
    return _plans[program]


def compiled_plan(program: HloProgram, variant: str, deadline: Deadline) -> Plan:
    """The worker keeps the executable, or else compiles the plan again when it is run."""
    prepared, key = _prepared.setdefault(program, {}), (targets.current().name, jax_worker.versions(), variant)
    if key not in prepared:
        prepared[key] = _with_first_plan("prepare", program, variant, deadline)[0]
    deadline.check("compiling with XLA")
    return prepared[key]


def _with_first_plan(function: str, program: HloProgram, variant: str, deadline: Deadline) -> tuple[Plan, Any]:
    """Uses the first of the program's plans that XLA accepts."""
    plans = _plans_of(program)
    while True:
        deadline.check("compiling with XLA")
        plan = dataclasses.replace(
            plans[0], options=tuple(dict((*targets.current().options, *options_of(variant))).items())
        )
        try:
            result = call(function, plan, seconds=deadline.seconds_left)
        except (workers.Crashed, Rejected, InputError, Unsupported):
            if len(plans) == 1:
                raise
            del plans[0]
        else:
            del plans[1:]
            return plan, result


def _crash(program: HloProgram, doing: str, failure: workers.Crashed | Rejected) -> Outcome:
    how = failure.signal if isinstance(failure, workers.Crashed) and failure.signal else failure.message
    fault = program.fault(Kind.CRASH, f"{targets.current().compiler} failed while {doing} the module: {how}")
    printed = failure.stderr.splitlines() if isinstance(failure, workers.Crashed) else []
    telling = [match[0] for line in printed if (match := _LAST_WORDS.search(line))]
    fault.details.extend(abridged(line, 300) for line in telling[-3:] or failure.remedy.splitlines())
    return Outcome(faults=[fault])
