"""An HLO module, with names for the arrays that it takes and returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kernvet import hlo
from kernvet.frontends.program import Program
from kernvet.hlo import promises, tensors
from kernvet.hlo.interpreter import HANDLERS
from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.ops.control import EndlessLoop
from kernvet.hlo.shapes import ArrayShape, arrays_in
from kernvet.hlo.tensors import Complex, Tensor, Tree
from kernvet.spec.case import Case
from kernvet.spec.dtypes import F64, PRED, Array
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard, Outcome
from kernvet.values.terms import Terms

# Larger constants are weights or tables, not thresholds.
_LARGEST_TELLING_CONSTANT = 16
_KEEP_THE_VALUES = frozenset({"reshape", "copy", "bitcast"})


def parameter_arrays(module: hlo.Module) -> list[ArrayShape]:
    return _without_tokens(arrays_in(tuple(parameter.shape for parameter in module.entry.parameters)))


def result_arrays(module: hlo.Module) -> list[ArrayShape]:
    return _without_tokens(arrays_in(module.entry.root.shape))


def _without_tokens(arrays: Iterable[ArrayShape]) -> list[ArrayShape]:
    return [array for array in arrays if array.element != "token"]


@dataclass(eq=False)
class HloProgram(Program):
    """A complex array may be declared as a real one whose last dimension holds the two parts."""

    kernel: Kernel
    case: Case
    module: hlo.Module
    text: str = field(repr=False)
    # One for each array among the module's parameters, and in its result.
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    # For instructions that are to run in some other way.
    overrides: Mapping[hlo.Instruction, Handler] = field(default_factory=dict, repr=False)
    # Whether a compiler made it, and may have added promises of its own.
    is_rewritten: bool = False
    ideal_form: tuple[hlo.Module, str] | None = field(default=None, repr=False, init=False)

    @property
    def idealised(self) -> "HloProgram":
        """With functions that JAX approximates written as what they stand for. It is for proofs, and is never run."""
        return replace(self, module=self.ideal_form[0], text=self.ideal_form[1]) if self.ideal_form else self

    @cached_property
    def promises(self) -> Mapping[hlo.Instruction, list[str]]:
        """Those that the inputs must keep. A module with no reference is a test of XLA, which answers for none."""
        answers = self.kernel.language == Language.JAX or self.kernel.reference is not None
        return promises.promises_in(self.module) if answers and not self.is_rewritten else {}

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if not isinstance(domain, Terms):
            return self._evaluate(domain, inputs, deadline, self.overrides)
        outcome, breaches = self._watching_promises(domain, inputs, deadline)
        outcome.hazards += [Hazard(Abstract(domain.cells(when), PRED), fault) for when, fault in breaches]
        return outcome

    def broken_promise(self, inputs: Mapping[str, Array], deadline: Deadline) -> Finding | None:
        breaches = self._watching_promises(EXACT, inputs, deadline)[1] if self.promises else []
        return breaches[0][1] if breaches else None

    def _watching_promises(
        self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline
    ) -> tuple[Outcome, list[tuple[Value, Finding]]]:
        found = []

        def watched(machine: Machine, instruction: hlo.Instruction, *operands: Tensor) -> Tree:
            for promise, when in promises.breaches(machine, instruction, self.promises[instruction], operands):
                for taken in machine.path:
                    when = domain.apply(Op.AND, when, taken)
                if (possible := machine.possibly(when)).any():
                    fault = self.fault(Kind.UNDEFINED_VALUE, promises.BREACHES[promise], instruction)
                    fault.details.append("Mend it, or rule such inputs out with `assume` or `inputs`.")
                    found.append((when[possible], fault))
            return HANDLERS[instruction.opcode](machine, instruction, *operands)

        overrides = {**dict.fromkeys(self.promises, watched), **self.overrides}
        return self._evaluate(domain, inputs, deadline, overrides), found

    def _evaluate(
        self,
        domain: Domain,
        inputs: Mapping[str, Value],
        deadline: Deadline,
        overrides: Mapping[hlo.Instruction, Handler],
    ) -> Outcome:
        values = iter(inputs[name] for name in self.input_names)
        arguments = [
            tensors.build(parameter.shape, lambda shape: self._argument(next(values), shape))
            for parameter in self.module.entry.parameters
        ]
        try:
            result = hlo.evaluate(self.module, domain, arguments, deadline, overrides)
        except EndlessLoop as endless:
            return Outcome(faults=[self.fault(Kind.TIMEOUT, endless.message, endless.instruction)])
        return self.outcome(domain, list(tensors.leaves(result)))

    def constants(self) -> tuple[float, ...]:
        numbers: dict[float, None] = {}
        for instruction in self.module.instructions:
            for literal in instruction.literals:
                if literal.size <= _LARGEST_TELLING_CONSTANT and literal.dtype != PRED and literal.dtype.kind != "c":
                    flat = literal.astype(F64).ravel()
                    numbers.update(dict.fromkeys(flat[np.isfinite(flat)].tolist()))
        return tuple(numbers)

    def complex_pairs(self) -> frozenset[str]:
        shapes = (*parameter_arrays(self.module), *result_arrays(self.module))
        named = zip((*self.input_names, *self.output_names), shapes, strict=True)
        real = {buffer.name for buffer in self.case.buffers if buffer.dtype.kind != "c"}
        return frozenset(name for name, shape in named if shape.is_complex and name in real)

    def arrays(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The inputs as XLA takes them."""
        return [
            np.array(inputs[name], order="C").reshape(-1).view(shape.dtype).reshape(shape.dims)
            for name, shape in zip(self.input_names, parameter_arrays(self.module), strict=True)
        ]

    def results(self, outputs: Mapping[str, Array]) -> list[Array]:
        """The outputs as XLA gives them."""
        return [
            outputs[name].reshape(-1).view(shape.dtype).reshape(shape.dims)
            for name, shape in zip(self.output_names, result_arrays(self.module), strict=True)
        ]

    def outcome(self, domain: Domain, results: list[Tensor]) -> Outcome:
        declared = {output.name: output for output in self.case.outputs}
        outputs = {}
        for name, result in zip(self.output_names, results, strict=True):
            is_complex = declared[name].dtype.kind == "c"
            if isinstance(result, Complex):
                pairs = domain.rearrange(lambda *parts: np.stack(parts, -1), result.real, result.imag)
                result = self._known(domain.settle(pairs)).reshape(-1).view(result.dtype) if is_complex else pairs
            # A copy, since a result may be a view of an input or a broadcast.
            whole = result if isinstance(result, Abstract) else np.array(result, order="C")
            outputs[name] = whole.reshape(declared[name].shape)
        return Outcome(outputs, writer=self._writer)

    def fault(self, kind: Kind, message: str, instruction: hlo.Instruction | None = None) -> Finding:
        return Finding(kind=kind, message=message, sites=[self.site(instruction or self.module.entry.root, "in")])

    def _argument(self, value: Value, shape: ArrayShape) -> Tensor:
        if not shape.is_complex:
            return value.reshape(shape.dims)
        if value.dtype.kind == "c":
            return tensors.from_array(self._known(value).reshape(shape.dims))
        pairs = value.reshape((*shape.dims, 2))
        return Complex(pairs[..., 0], pairs[..., 1])

    def _known(self, value: Value) -> Array:
        if isinstance(value, Abstract):
            remedy = "Take and return the real and imaginary parts as separate arrays."
            raise Unsupported("complex arguments are not modelled", self.kernel.name, remedy)
        return value

    def _writer(self, buffer: str, flat_index: int) -> Site | None:
        if buffer not in self.output_names:
            return None
        writer, position = self.module.entry.root, self.output_names.index(buffer)
        while writer.opcode == "tuple":
            for operand in writer.operands:
                count = len(_without_tokens(arrays_in(operand.shape)))
                if position < count:
                    writer = operand
                    break
                position -= count
        while writer.opcode in _KEEP_THE_VALUES and writer.operands[0].opcode != "parameter":
            writer = writer.operands[0]
        return self.site(writer, "write")

    def site(self, instruction: hlo.Instruction, role: str) -> Site:
        file, line, text, name = instruction.place
        if instruction.source and self.kernel.language == Language.HLO:
            text += "  // from {}:{}".format(*instruction.source)
        return Site(role=role, file=file, line=line, text=text, instruction=name)
