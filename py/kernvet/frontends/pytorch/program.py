"""A PyTorch function at one choice of sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from kernvet.frontends import empirical, supplied
from kernvet.frontends.program import Program
from kernvet.frontends.pytorch import replay, worker
from kernvet.frontends.pytorch.request import (
    CONFIGS,
    GRAD,
    Answer,
    Request,
    Source,
    Ties,
    with_gradients,
)
from kernvet.frontends.pytorch.trace import HostRead, KernelLaunch, Operator, Random, Trace, may_refuse
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Null, Parameter, Scalar, with_leaves
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Undecided, Unsupported
from kernvet.values.bounds import Bounds
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import EXACT, Exact
from kernvet.values.outcome import Outcome

_MOST_PATHS = 16
# That are tried for a change in the outputs.
_SEEDS = 32
_IN_STEP = "the autotuners pick their configs in step, since there are too many combinations to try"
_NO_KERNEL = "no kernel was launched, so only PyTorch's own operators were checked"
_UNUSED = "no kernel's result reaches an output, so only PyTorch's own operators were checked"


class TorchProgram(Program):
    def __init__(self, kernel: Kernel, request: Request, arch: str) -> None:
        self.kernel, self.case = kernel, request.case
        self.request, self._arch = request, arch
        # The module's parameters that are no inputs.
        self.held: list[str] = []
        self._trace: Trace | None = None
        # For the inputs that a proof leaves open: those of the first run, which the function is known to take.
        self._usual: Mapping[str, Array] | None = None
        self._estimate, self._caveats = empirical.Estimate(), list[str]()

    def caveats(self) -> list[str]:
        return self._caveats

    def is_random(self, inputs: Mapping[str, Array], deadline: Deadline) -> bool:
        if not (first := self.ask(inputs, False, deadline)).has_drawn:
            return False
        usual = Outcome(dict(first.outputs)).contents()
        return any(self.seeded(seed).interpret(EXACT, inputs, deadline).contents() != usual for seed in range(_SEEDS))

    def seeded(self, seed: int) -> Program:
        return TorchProgram(self.kernel, replace(self.request, seed=seed), self._arch)

    def _outputs(self, deadline: Deadline, inputs: Mapping[str, Array], is_wide: bool) -> dict[str, Array]:
        if not is_wide:
            return self.ask(inputs, False, deadline).outputs
        wide = replace(self.request, case=with_leaves(self.case, _in_float64), is_wide=True)
        try:
            return TorchProgram(self.kernel, wide, self._arch).ask(inputs, False, deadline).outputs
        except InputError as error:
            raise Unsupported(
                f"the reference can neither be lowered nor run in float64: {error.message}", error.place
            ) from None

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if isinstance(domain, Exact):
            return self._for_real({name: np.asarray(value) for name, value in inputs.items()}, deadline)
        for _ in range(2):
            trace = self._trace = self._trace or self._traced(domain, inputs, deadline)
            assert trace is not None
            if isinstance(domain, Bounds) and self.request.is_reference and (reason := _why_only_run(trace)):
                self._caveats = [empirical.caveat(reason)]
                return self._estimate.outcome(domain, inputs, partial(self._outputs, deadline))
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
        outcome = run.run(self.case, inputs, not self.request.is_reference)
        for at in reversed(range(forced, len(run.branches))):
            branch, condition = run.branches[at]
            if condition is None or outcome.faults:
                continue
            if next(spare, None) is None:
                raise Undecided(
                    f"the host's code has more than {_MOST_PATHS} paths that depend on data", str(branch.place)
                )
            path = (*(each.is_taken for each, _ in run.branches[:at]), not branch.is_taken)
            if (turned := self._traced(domain, inputs, deadline, path)) is None:
                outcome.assumptions.append(may_refuse(branch.place))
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

    def ask(
        self, inputs: Mapping[str, Array], is_traced: bool, deadline: Deadline, path: tuple[bool, ...] = ()
    ) -> Answer:
        """A module keeps its own parameters, unless `inputs` has values for them."""
        request = self.request
        request = request if request.parameter_keys.keys() <= inputs.keys() else request.with_own_parameters()
        answer: Answer = worker.ask(
            self.kernel, "running:run", request, inputs, is_traced, path, deadline=deadline, arch=self._arch
        )
        return answer

    def _for_real(self, inputs: Mapping[str, Array], deadline: Deadline) -> Outcome:
        answer = self.ask(inputs, False, deadline)
        if self._usual is None and not answer.findings:
            self._usual = inputs
        outcome = Outcome(dict(answer.outputs), faults=answer.findings, writer=lambda name, _: answer.writers.get(name))
        outcome.assumptions += self._assumptions(answer)
        return outcome

    def _traced(
        self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline, path: tuple[bool, ...] = ()
    ) -> Trace | None:
        """None if the function refuses to take that path."""
        given = dict(self._usual or supplied.plain(self.case))
        for name, value in inputs.items():
            bits, certain = domain.known(value)
            given[name] = np.asarray(bits) if certain.all() else given[name]
        answer = self.ask(given, True, deadline, path)
        if answer.refuses:
            return None
        if answer.trace is None:
            raise Undecided(
                f"the run that was to be traced has a fault: {answer.findings[0].message}", self.kernel.name
            )
        answer.trace.assumptions += self._assumptions(answer)
        return answer.trace

    def _assumptions(self, answer: Answer) -> list[str]:
        if self.request.is_reference:
            return []
        if answer.config_cases[0] > int(self.case.sizes.get(CONFIGS, 1)):
            raise Undecided("an autotuner has configs that only some inputs reach", self.kernel.name, "Give `inputs`.")
        found, has_work = [_IN_STEP] * (not answer.config_cases[1]), all(each.size for each in self.case.buffers)
        if has_work and not answer.launches:
            found.append(_NO_KERNEL)
        elif has_work and answer.trace and not answer.trace.obstacle and not answer.trace.uses_a_kernel():
            found.append(_UNUSED)
        found += [f"`{name}` has its initial values" for name in self.held]
        found += [f"the module has no parameter for `{each.theirs}`" for each in self.request.ties if not each.ours]
        if (problem := self.request.source.problem) and problem.sizes:
            found.append(f"the problem is resized to {', '.join(f'{name}={value}' for name, value in problem.sizes)}")
        return found

    def constants(self) -> tuple[float, ...]:
        try:
            trace = self._trace or self.ask(self._usual or supplied.plain(self.case), True, Deadline()).trace
        except KernvetError:
            return ()
        return tuple(dict.fromkeys(_constants_in(trace))) if trace else ()


def _why_only_run(trace: Trace) -> str:
    """Empty if the trace shows all of its arithmetic."""
    if isinstance(trace.obstacle, Unsupported):
        return "" if isinstance(trace.obstacle, Random) else trace.obstacle.message
    reads = (each for each in trace.steps if isinstance(each, HostRead) and dtypes.is_float(each.tensor.dtype))
    return next(("it computes on the host" for each in reads), "")


def _in_float64(leaf: Buffer | Scalar | Null) -> Parameter:
    return replace(leaf, dtype=F64) if isinstance(leaf, Buffer) and dtypes.is_float(leaf.dtype) else leaf


def _constants_in(trace: Trace) -> Iterator[float]:
    for step in trace.steps:
        if isinstance(step, KernelLaunch):
            yield from replay.for_reasoning(step).constants(step.entry)
        elif isinstance(step, Operator):
            literals = (each for at in replay.module_of(step.hlo, step.place).instructions for each in at.literals)
            numbers = (each.astype(F64).item() for each in literals if each.size == 1)
            yield from filter(np.isfinite, numbers)


def load(kernel: Kernel, case: Case) -> TorchProgram:
    for buffer in case.buffers:
        if buffer.aliases or buffer.partial or buffer.fill is not None or not (buffer.is_input or buffer.is_output):
            remedy = "The function allocates its own outputs and scratch. Declare it plainly as `in`, `inout` or `out`."
            raise InputError("a PyTorch function has no such argument", f"`{buffer.name}`", remedy)
    source = worker.source_of(kernel, case.sizes)
    ties = _ties(kernel, source, case)
    case = replace(case, parameters=(*case.parameters, *(each.buffer for each in ties.free)))
    named = [name for name in kernel.grad if name not in ties.held]
    trained = [each.buffer.name for each in ties.free if each.has_gradient]
    wanted = tuple(dict.fromkeys([*named, *trained])) if kernel.grad and case.sizes.get(GRAD, 1) else ()
    program = TorchProgram(kernel, Request(source, with_gradients(case, wanted), ties=ties.free), kernel.arch)
    program.held, program.doubt = list(ties.held), ties.doubt(bool(kernel.grad and case.sizes.get(GRAD, 1)))
    return program


def _ties(kernel: Kernel, source: Source, case: Case) -> Ties:
    """A parameter goes by the reference's name for it, or by `self.name` if an argument has that."""
    if kernel.reference is None or kernel.reference.language is not Language.TORCH:
        return Ties()
    found: Ties = worker.ask(kernel, "functions:ties", source, worker.source_of(kernel.reference, case.sizes))
    taken = {each.name for each in case.parameters}
    renamed = (
        replace(each, buffer=replace(each.buffer, name=f"self.{each.theirs}")) if each.theirs in taken else each
        for each in found.free
    )
    return replace(found, free=tuple(renamed))


def load_as_reference(reference: Kernel, program: Program) -> TorchProgram:
    kernel = program.kernel
    request = Request(worker.source_of(reference, program.case.sizes), program.case, is_reference=True)
    if isinstance(program, TorchProgram):
        return TorchProgram(reference, replace(request, ties=program.request.ties), kernel.arch)
    return TorchProgram(reference, replace(request, bind=dict(kernel.bind)), "")
