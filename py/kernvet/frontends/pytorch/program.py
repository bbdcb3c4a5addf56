"""A PyTorch function at one choice of sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kernvet.frontends.program import Program
from kernvet.frontends.pytorch import replay, worker
from kernvet.frontends.pytorch.request import CONFIG, LAYOUT, Answer, Request, with_gradients
from kernvet.frontends.pytorch.trace import KernelLaunch, Operator, Trace
from kernvet.spec import dtypes, sizes
from kernvet.spec.case import ONLY_CASE, Buffer, Case
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import Exact
from kernvet.values.outcome import Outcome

_MOST_PATHS = 16
_CONFIGS = "configs"
_NO_KERNEL = "no kernel was launched, so only PyTorch's own operators were checked"


class TorchProgram(Program):
    def __init__(self, kernel: Kernel, request: Request, arch: str) -> None:
        self.kernel, self.case = kernel, request.case
        self._request, self._arch = request, arch
        self._trace: Trace | None = None
        # For the inputs that a proof leaves open: those of the first run, which the function is known to take.
        self._usual: Mapping[str, Array] | None = None

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if isinstance(domain, Exact):
            return self._for_real({name: np.asarray(value) for name, value in inputs.items()}, deadline)
        for _ in range(2):
            trace = self._trace = self._trace or self._traced(domain, inputs, deadline)
            try:
                return self._replayed(trace, 0, domain, inputs, deadline, iter(range(_MOST_PATHS - 1)))
            except replay.OtherPath:
                self._trace = None
        raise Undecided("the host reads a value that differs from run to run", self.kernel.name)

    def _replayed(
        self,
        trace: Trace,
        forced: int,
        domain: Domain,
        inputs: Mapping[str, Value],
        deadline: Deadline,
        spare: Iterator[int],
    ) -> Outcome:
        """Each open branch after the `forced` ones is also traced the other way, and chooses between the results."""
        if trace.obstacle:
            raise type(trace.obstacle)(*trace.obstacle.args)
        run = replay.Replay(trace, domain, deadline)
        outcome = run.run(self.case, inputs, not self._request.is_reference)
        for at in reversed(range(forced, len(run.branches))):
            branch, condition = run.branches[at]
            if condition is None or outcome.faults:
                continue
            if next(spare, None) is None:
                raise Undecided(
                    f"the host's code has more than {_MOST_PATHS} paths that depend on data", str(branch.place)
                )
            path = (*(each.is_taken for each, _ in run.branches[:at]), not branch.is_taken)
            try:
                turned = self._traced(domain, inputs, deadline, path)
            except InputError:
                outcome.assumptions.append(f"the function may refuse inputs, by its test at {branch.place}")
                continue
            other = self._replayed(turned, at + 1, domain, inputs, deadline, spare)
            outcome.faults += other.faults
            outcome.hazards += other.hazards
            outcome.assumptions += [
                *other.assumptions,
                f"the host branches on data at {branch.place}, and both ways are covered",
            ]
            for name, theirs in other.outputs.items():
                arms = (outcome.outputs[name], theirs)[:: 1 if branch.is_taken else -1]
                outcome.outputs[name] = domain.select(condition.reshape(()), *arms)
        return outcome

    def _ask(
        self, inputs: Mapping[str, Array], is_traced: bool, deadline: Deadline, path: tuple[bool, ...] = ()
    ) -> Answer:
        answer: Answer = worker.ask(
            self.kernel, "run", self._request, inputs, is_traced, path, deadline=deadline, arch=self._arch
        )
        return answer

    def _for_real(self, inputs: Mapping[str, Array], deadline: Deadline) -> Outcome:
        answer = self._ask(inputs, False, deadline)
        if self._usual is None and not answer.findings:
            self._usual = inputs
        outcome = Outcome(dict(answer.outputs), faults=answer.findings, writer=lambda name, _: answer.writers.get(name))
        outcome.assumptions += [_NO_KERNEL] * (not (answer.launches or self._request.is_reference))
        return outcome

    def _traced(
        self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline, path: tuple[bool, ...] = ()
    ) -> Trace:
        given = dict(self._usual or _plain_inputs(self.case))
        for name, value in inputs.items():
            bits, certain = domain.known(value)
            given[name] = np.asarray(bits) if certain.all() else given[name]
        answer = self._ask(given, True, deadline, path)
        if answer.trace is None:
            raise Undecided(
                f"the run that was to be traced has a fault: {answer.findings[0].message}", self.kernel.name
            )
        answer.trace.assumptions += [_NO_KERNEL] * (not (answer.launches or self._request.is_reference))
        return answer.trace

    def constants(self) -> tuple[float, ...]:
        try:
            trace = self._trace or self._ask(self._usual or _plain_inputs(self.case), True, Deadline()).trace
        except KernvetError:
            return ()
        return tuple(dict.fromkeys(_constants_in(trace))) if trace else ()


def _constants_in(trace: Trace) -> Iterator[float]:
    for step in trace.steps:
        if isinstance(step, KernelLaunch):
            yield from replay.for_reasoning(step).constants(step.entry)
        elif isinstance(step, Operator):
            literals = (each for at in replay.module_of(step.hlo, step.place).instructions for each in at.literals)
            numbers = (each.astype(F64).item() for each in literals if each.size == 1)
            yield from filter(np.isfinite, numbers)


def _plain_inputs(case: Case) -> dict[str, Array]:
    """Zeros make good indices, and ones good divisors."""
    return {
        each.name: np.full(each.shape if isinstance(each, Buffer) else (), dtypes.is_float(each.dtype), each.dtype)
        for each in case.inputs
    }


def load(kernel: Kernel, case: Case) -> TorchProgram:
    for buffer in case.buffers:
        if buffer.aliases or buffer.partial or buffer.fill is not None or not (buffer.is_input or buffer.is_output):
            remedy = "The function allocates its own outputs and scratch. Declare it plainly as `in`, `inout` or `out`."
            raise InputError("a PyTorch function has no such argument", f"`{buffer.name}`", remedy)
    request = Request(
        worker.source_of(kernel), with_gradients(case, kernel.grad), configs=int(case.sizes.get(_CONFIGS, 1))
    )
    return TorchProgram(kernel, request, kernel.arch)


def load_as_reference(reference: Kernel, program: Program) -> TorchProgram:
    kernel = program.kernel
    is_alike = kernel.language is Language.TORCH
    request = Request(worker.source_of(reference), program.case, True, None if is_alike else dict(kernel.bind))
    return TorchProgram(reference, request, kernel.arch if is_alike else "")


def cases(kernel: Kernel, seed: int) -> list[Case]:
    """One for each config of its autotuners. A layout that the function refuses has none."""
    found = []
    for case in sizes.cases(kernel, seed):
        program = load(kernel, case)
        try:
            count = program._ask(_plain_inputs(program.case), False, Deadline()).configs
        except KernvetError as error:
            if isinstance(error, InputError) and str(case.sizes.get(LAYOUT, "given")) != "given":
                continue
            count = 1
        for number in range(1, count + 1) if count > 1 else ():
            name = f"{'' if case.name == ONLY_CASE else case.name} {CONFIG}={number}".strip()
            found.append(replace(case, name=name, sizes={**case.sizes, CONFIG: number, _CONFIGS: count}))
        found += [case] * (count == 1)
    return found
