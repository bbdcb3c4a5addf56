"""A module with its inputs, and the test of whether it still shows a fault."""

import dataclasses
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernvet import hlo
from kernvet.executors import xla
from kernvet.executors.xla_variants import REPEATED
from kernvet.frontends.hlo.modules import from_module
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.supplied import shape_of
from kernvet.fuzz.trial import Trial
from kernvet.hlo import building, editing, printer, tensors
from kernvet.hlo.tensors import Complex, Tensor, Tree
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError
from kernvet.values.exact import EXACT

_TRIES_AT_A_RACE = 2


@dataclass(frozen=True)
class Failure:
    program: HloProgram
    inputs: Mapping[str, Array]
    variant: str
    finding: Finding
    is_warning: bool = False


def portable(module: hlo.Module) -> HloProgram:
    return from_module(module, printer.portable_text(module))


@dataclass(frozen=True, eq=False)
class Example:
    """The module takes and returns plain arrays. `build` says in what form XLA gets it."""

    module: hlo.Module
    arrays: Sequence[Array]
    build: Callable[[hlo.Module], HloProgram] = portable

    @staticmethod
    def of(module: hlo.Module, arrays: Sequence[Array], deadline: Deadline) -> "Example":
        """Any module, with its calls and fusions inlined."""
        flat = editing.inlined(module)
        return Example(flat, arrays).part([flat.entry.root], set(flat.entry.instructions), deadline)

    @cached_property
    def program(self) -> HloProgram:
        return self.build(self.module)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return named(self.program, self.arrays)

    @cached_property
    def steps(self) -> list[hlo.Instruction]:
        return editing.busy_steps(self.module.entry)

    @cached_property
    def results(self) -> list[hlo.Instruction]:
        return list(building.arrays_of(self.module.entry.root))

    @cached_property
    def _arguments(self) -> dict[hlo.Instruction, Tree]:
        arrays, parameters = iter(self.arrays), self.module.entry.parameters
        return {each: tensors.build(each.shape, lambda _: tensors.from_array(next(arrays))) for each in parameters}

    def values(self, instructions: Sequence[hlo.Instruction], deadline: Deadline) -> list[Array]:
        """The reference's arrays for these instructions, from left to right."""
        root = building.result("wanted", instructions)
        needed = tuple(building.in_order([root]))
        parameters = tuple(each for each in needed if each.opcode == "parameter")
        probe = hlo.Module("values", {}, (), hlo.Computation("values", needed, parameters, root))
        arguments = [self._arguments[parameter] for parameter in parameters]
        return [as_array(leaf) for leaf in tensors.leaves(hlo.evaluate(probe, EXACT, arguments, deadline))]

    def part(
        self, outputs: Iterable[hlo.Instruction], kept: Container[hlo.Instruction], deadline: Deadline
    ) -> "Example":
        """What is not kept is replaced by the reference's value for it."""
        cut = editing.cut(self.module.name, outputs, kept)
        return dataclasses.replace(self, module=cut.module, arrays=self.values(cut.sources, deadline))


def as_array(tensor: Tensor) -> Array:
    if isinstance(tensor, Complex):
        return np.stack([as_array(tensor.real), as_array(tensor.imag)], -1).view(tensor.dtype).reshape(tensor.shape)
    return np.asarray(tensor)


def named(program: HloProgram, arrays: Sequence[Array]) -> dict[str, Array]:
    """Undoes `program.arrays`."""
    declared = {argument.name: argument for argument in program.case.inputs}
    return {
        name: np.array(array, order="C").reshape(-1).view(declared[name].dtype).reshape(shape_of(declared[name]))
        for name, array in zip(program.input_names, arrays, strict=True)
    }


class Probe:
    """Runs a module for real, and looks for a finding of the same sort as a known one."""

    def __init__(self, failure: Failure, deadline: Deadline) -> None:
        self.deadline, self.variant = deadline, failure.variant.replace(REPEATED, "").strip()
        self.is_crash = failure.finding.kind == Kind.CRASH
        self._warning = failure.finding.kind if failure.is_warning else ""
        self.attempts = 0
        self.is_race = not self.is_crash and _varies(failure, f"{self.variant} {REPEATED}", deadline)

    def __call__(self, example: Example) -> Finding | None:
        try:
            return self.shows(example.program, example.inputs)
        except KernvetError:
            return None

    def shows(self, program: HloProgram, inputs: Mapping[str, Array], variant: str | None = None) -> Finding | None:
        return next(filter(self._is_alike, self._findings(program, inputs, variant)), None)

    def is_cured(self, program: HloProgram, inputs: Mapping[str, Array], variant: str) -> bool:
        """To hang or crash instead is no cure."""
        findings = self._findings(program, inputs, variant)
        return not any(self._is_alike(each) or each.kind in (Kind.CRASH, Kind.TIMEOUT) for each in findings)

    def _findings(self, program: HloProgram, inputs: Mapping[str, Array], variant: str | None) -> Iterator[Finding]:
        self.attempts += 1
        trial = Trial(program, None, self.deadline)
        variant = self.variant if variant is None else variant
        for each in (variant, *[f"{variant} {REPEATED}".strip()] * (_TRIES_AT_A_RACE * self.is_race)):
            judgement = trial.check(inputs, each)
            if self._warning:
                yield from judgement.warnings
                yield from (found for found in judgement.findings if found.kind in (Kind.CRASH, Kind.TIMEOUT))
            else:
                yield from judgement.findings

    def _is_alike(self, finding: Finding) -> bool:
        if self._warning:
            return finding.kind == self._warning
        return finding.kind == Kind.CRASH if self.is_crash else finding.kind in (Kind.WRONG_VALUE, Kind.SPECIAL_VALUE)


def _varies(failure: Failure, variant: str, deadline: Deadline) -> bool:
    if REPEATED in failure.variant:
        return True
    runs = (xla.execute(failure.program, failure.inputs, deadline, each) for each in (failure.variant, variant) * 2)
    return len({tuple(np.asarray(array).tobytes() for array in run.outputs.values()) for run in runs}) > 1
