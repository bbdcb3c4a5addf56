"""An optimised module in which each fusion runs as the PTX kernel that XLA:GPU made of it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np

from kernvet import hlo, ptx
from kernvet.executors.devices.dumps import Emitted, Launch
from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.ptx.program import parse
from kernvet.hlo import tensors
from kernvet.hlo.machine import Machine
from kernvet.hlo.shapes import ArrayShape, arrays_in
from kernvet.hlo.tensors import Tree, real_only
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Hazard, Outcome

_ENTRY = re.compile(r"\.entry\s+([\w$]+)")
_ONLY_MOVE = frozenset({"bitcast", "constant", "copy", "get-tuple-element", "opt-barrier", "tuple"})


class _Fault(Exception):
    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings


@dataclass(frozen=True)
class _Kernel:
    module: ptx.Module
    entry: str
    case: Case
    # For each operand and then each result, the buffer that holds it.
    names: tuple[str, ...]

    def run(self, hazards: list[Hazard], machine: Machine, fusion: hlo.Instruction, *operands: Tree) -> Tree:
        buffers = {buffer.name: buffer for buffer in self.case.buffers}
        inputs = {
            name: real_only(machine.transpose(real_only(value), operand.array.major_to_minor)).reshape(-1)
            for name, operand, value in zip(self.names, fusion.operands, operands, strict=False)
        }
        inputs = {name: value.view(buffers[name].dtype) for name, value in inputs.items()}
        outcome = ptx.launch(self.module, self.entry, self.case, inputs, machine.domain, machine.deadline)
        hazards += outcome.hazards
        for fault in outcome.faults:
            fault.details.append(f"in the kernel that XLA:GPU made of `{fusion.name}`")
        if outcome.faults:
            raise _Fault(outcome.faults)
        results = iter(self.names[len(operands) :])

        def result(shape: ArrayShape) -> tensors.Tensor:
            stored = outcome.outputs[next(results)].view(shape.dtype)
            stored = stored.reshape(tuple(shape.dims[axis] for axis in shape.major_to_minor))
            return machine.transpose(stored, np.argsort(shape.major_to_minor).tolist())

        return tensors.build(fusion.shape, result)


@dataclass(eq=False)
class EmittedProgram(HloProgram):
    """Library calls, copies, and fusions that are not one plain launch keep their meaning as HLO."""

    kernels: Mapping[hlo.Instruction, _Kernel] = field(default_factory=dict)

    @property
    def left_as_hlo(self) -> str:
        """The names of the steps that compute something and are not run as PTX."""
        steps = self._steps(self.module.entry)
        return ", ".join(step.name for step in steps if step.opcode not in _ONLY_MOVE and step not in self.kernels)

    def _steps(self, computation: hlo.Computation) -> Iterator[hlo.Instruction]:
        for step, _ in computation.steps:
            if step.opcode in ("while", "conditional"):
                yield from (inner for callee in step.callees for inner in self._steps(callee))
            else:
                yield step

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        hazards: list[Hazard] = []
        overrides = {fusion: partial(kernel.run, hazards) for fusion, kernel in self.kernels.items()}
        try:
            outcome = HloProgram.interpret(replace(self, overrides=overrides), domain, inputs, deadline)
        except _Fault as fault:
            return Outcome(faults=fault.findings)
        outcome.hazards += hazards
        return outcome


def with_kernels(optimized: HloProgram, emitted: Emitted) -> EmittedProgram:
    texts = {entry: text for text in emitted["ptx"] for entry in _ENTRY.findall(text)}
    kernels = {}
    for fusion in optimized.module.instructions:
        launch = emitted["launches"].get(fusion.name)
        if fusion.opcode == "fusion" and launch and launch["entry"] in texts:
            module = parse(texts[launch["entry"]], f"{launch['entry']}.ptx")
            if kernel := _kernel(fusion, module, launch, emitted["slices"]):
                kernels[fusion] = kernel
    return EmittedProgram(
        **{each.name: getattr(optimized, each.name) for each in fields(optimized) if each.init}, kernels=kernels
    )


def _kernel(fusion: hlo.Instruction, module: ptx.Module, launch: Launch, slices: Mapping[str, str]) -> _Kernel | None:
    """Its parameters point to the operands and then the results. A result may lie where an operand did."""
    results = fusion.shape if isinstance(fusion.shape, tuple) else (fusion.shape,)
    shapes = [*(operand.shape for operand in fusion.operands), *results]
    positions = [operand.name for operand in fusion.operands]
    positions += [f"{fusion.name} {{{i}}}" for i in range(len(results))] if results is fusion.shape else [fusion.name]
    arrays = list(arrays_in(tuple(shapes)))
    is_plain = all(array.size and not array.is_complex and dtypes.width(array.dtype) != 4 for array in arrays)
    if arrays != shapes or not is_plain or not all(position in slices for position in positions):
        return None
    places, count = [slices[position] for position in positions], len(fusion.operands)
    owners = [places.index(place) for place in places]
    if any(arrays[owner].dtype.itemsize != array.dtype.itemsize for owner, array in zip(owners, arrays, strict=True)):
        return None
    buffers: list[Buffer] = []
    for position, (array, owner) in enumerate(zip(arrays, owners, strict=True)):
        role = Role.OUT if owner >= count else Role.INOUT if position in owners[count:] else Role.IN
        alias = buffers[owner].name if owner < position else None
        name = f"{positions[position]} (again, as parameter {position})" if alias else positions[position]
        buffers.append(Buffer(name, Role.SCRATCH if alias else role, array.dtype, (array.size,), aliases=alias))
    names = tuple(buffers[owner].name for owner in owners)
    parameters = len(module.functions[launch["entry"]].parameters)
    if parameters != len(buffers):
        buffers = [buffer for buffer in buffers if not buffer.aliases]
    if parameters != len(buffers):
        return None
    (gx, gy, gz), (bx, by, bz) = launch["grid"], launch["block"]
    case = Case(fusion.name, tuple(buffers), {}, (gx, gy, gz), (bx, by, bz), launch["shared_bytes"])
    return _Kernel(module, launch["entry"], case, names)
