"""The layout check of one case of a kernel, of any kind."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast

from kernvet import executors, frontends
from kernvet.frontends.cc.program import CcProgram
from kernvet.frontends.program import Composite, Program
from kernvet.frontends.scalar_classes import Classes, class_of, classes_of
from kernvet.frontends.table import Runner, runner_of, runs_on_xla
from kernvet.fuzz import reproducer
from kernvet.fuzz.distributions import ORDINARY
from kernvet.fuzz.inputs import InputSource
from kernvet.layout import driver, pipeline
from kernvet.layout.driver import Inputs
from kernvet.layout.result import Failure, Result
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided, Unsupported
from kernvet.support.workers import scratch, tools
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_NATIVE_TOOLS = ("clang", "ld.lld", "llvm-readobj", "valgrind")
# Several calls on different inputs, so that neither the profile nor the branch predictor learns just one.
_MOST_CALLS = 8
_MOST_DRAWS = 64
_BYTES_A_WORKLOAD = 1 << 19
_PATIENCE_SECONDS = 5.0
_OF_THE_LAYOUT = (Kind.ORDER_NOT_APPLIED, Kind.INSUFFICIENT_GAIN)


def precompile(kernel: Kernel, case: Case) -> None:
    """Produces the artifacts that `check_case` will want, beyond those of the front end."""
    for part in _parts(frontends.load(kernel, case)):
        if isinstance(part, CcProgram):
            driver.target_of(part)


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    program = frontends.load(kernel, case)
    parts = _parts(program)
    for part in parts:
        _require_tools(part, settings.executor)
    profiled, held_out = _draw(program, settings.seed)
    if program.specialized_scalars():
        program = program.specialized(_classes_for_all(program, [*profiled, *held_out]))
        parts = _parts(program)
    folder = re.sub(r"[^\w=.-]+", "_", case.name)[:200]
    out = None if settings.out is None else settings.out / "layout" / folder
    result = Result()
    with result.recording():
        given = [_inputs_of_parts(program, sample, settings) for sample in (profiled, held_out)]
    if result.finding is None:
        steps = [
            _optimize(part, first, second, out / f"step_{number}" if out and parts[1:] else out, settings)
            for number, (part, first, second) in enumerate(zip(parts, given[0], given[1], strict=True), 1)
        ]
        result = _together(parts, steps)
    if result.finding is not None and result.finding.kind not in _OF_THE_LAYOUT:
        result.finding = _diagnosed(result.finding, program, [*profiled, *held_out], settings)
    if result.finding is not None and not result.finding.sites and isinstance(program, CcProgram):
        file = program.build.sources.names[program.signature.file]
        result.finding.sites.add(role="kernel", file=file, line=program.signature.line)
    return result.as_case(case.name)


def _classes_for_all(program: Program, samples: Sequence[Inputs]) -> Classes:
    """One build is laid out, so it must take every value that was drawn."""
    classes = {}
    for scalar in program.case.scalars:
        if scalar.name in program.specialized_scalars() and scalar.dtype.kind in "iu":
            values = [int(inputs[scalar.name]) for inputs in samples]
            fitting = (
                each for each in classes_of(scalar.dtype) if each.low <= min(values) and max(values) <= each.high
            )
            classes[scalar.name] = next(fitting, class_of(max(values) | 1, scalar.dtype))
    return classes


def _parts(program: Program) -> list[Program]:
    return [leaf for part in program.parts for leaf in _parts(part)] if isinstance(program, Composite) else [program]


def _require_tools(part: Program, executor: str) -> None:
    if runner_of(part.kernel) is Runner.VIRTUAL_GPU:
        raise Unsupported("a PyTorch function has no layout of its own", part.kernel.name, "Declare its kernel.")
    is_native = runner_of(part.kernel) in (Runner.NATIVE, Runner.XLA)
    if executor == "tpu" or (is_native and executor != "x86"):
        message = f"the {executor} compiler of a {part.kernel.language} kernel takes no block order"
        raise Unsupported(message, part.kernel.name, "Use the x86 executor.")
    for tool in _NATIVE_TOOLS if is_native else ():
        tools.find(tool)


def _optimize(
    part: Program, profiled: Sequence[Inputs], held_out: Sequence[Inputs], out: Path | None, settings: Settings
) -> Result:
    with scratch.folder() as folder:
        if isinstance(part, CcProgram):
            plan = pipeline.Plan(
                target=driver.target_of(part),
                profiled=[driver.workload_of(part, "the profiled inputs", profiled, folder / "profiled")],
                held_out=driver.workload_of(part, "the held-out inputs", held_out, folder / "held_out"),
                min_gain=part.kernel.min_gain,
                patience=_PATIENCE_SECONDS,
            )
            return pipeline.optimize(plan, folder, out, settings.deadline)
        # Each imports only what its kind of kernel needs.
        if runs_on_xla(part.kernel):
            from kernvet.layout.xla import check as xla_check

            return xla_check.optimize(part, profiled, held_out, folder, out, settings)
    from kernvet.layout.ptx import check as ptx_check

    return ptx_check.optimize(part, profiled, held_out, out, settings)


def _together(parts: Sequence[Program], steps: Sequence[Result]) -> Result:
    if len(steps) == 1:
        return steps[0]
    result = Result(finding=next((step.finding for step in steps if step.finding), None))
    for number, (part, step) in enumerate(zip(parts, steps, strict=True), 1):
        result.layout.steps.append(step.layout)
        result.layout.reordered |= step.layout.reordered
        result.layout.files.extend(step.layout.files)
        result.layout.summary.extend([f"step {number}, {part.kernel.name}:", *(f"  {x}" for x in step.layout.summary)])
    return result


def _draw(program: Program, seed: int) -> tuple[list[Inputs], list[Inputs]]:
    """Two samples of ordinary inputs. The profiled one starts with the corpus."""
    source = InputSource(program, seed)
    size = sum(buffer.extent * buffer.dtype.itemsize for buffer in program.case.buffers)
    most = _MOST_CALLS if isinstance(program, CcProgram) else 1
    calls = max(1, min(most, _BYTES_A_WORKLOAD // max(size, 1)))
    draws = (source.draw(ORDINARY, number) for number in range(_MOST_DRAWS))
    drawn: list[Inputs] = list(itertools.islice((inputs for inputs in draws if inputs is not None), 2 * calls))
    if len(drawn) < 2:
        remedy = "Provide the arguments that `assume` constrains with `inputs`."
        raise Undecided("found only one input that satisfies `assume`, so none can be held out", remedy=remedy)
    return [*(inputs for _, inputs in source.corpus()), *drawn[::2]], drawn[1::2]


def _inputs_of_parts(program: Program, sample: Sequence[Inputs], settings: Settings) -> list[list[Inputs]]:
    """For each part, what it is given in each call of the whole."""
    if not isinstance(program, Composite):
        return [list(sample)]
    given: list[Inputs] = []

    for inputs in sample:
        if (outcome := _record_launch(given, settings, program, inputs)).faults and not outcome.outputs:
            raise Failure(outcome.faults[0])
    count = len(_parts(program))
    return [given[number::count] for number in range(count)]


def _record_launch(given: list[Inputs], settings: Settings, part: Program, inputs: Mapping[str, Value]) -> Outcome:
    if isinstance(part, Composite):
        return part.run(EXACT, inputs, partial(_record_launch, given, settings))
    given.append(cast(Inputs, inputs))
    return executors.execute(part, given[-1], settings.deadline)


def _diagnosed(symptom: Finding, program: Program, calls: Sequence[Inputs], settings: Settings) -> Finding:
    """The executor finds the input and line at fault. Its limit is on CPU time, which load does not inflate."""
    for inputs in calls:
        faults = executors.execute(program, inputs, settings.deadline).faults
        if causes := [fault for fault in faults if fault.kind not in (Kind.UNWRITTEN_OUTPUT, Kind.INPUT_MODIFIED)]:
            reproducer.save(settings.out, program, inputs, causes[0])
            return causes[0]
    if symptom.kind == Kind.TIMEOUT:
        raise Undecided(f"{symptom.message}, which is too slow to simulate", remedy="Use smaller sizes.")
    return symptom
