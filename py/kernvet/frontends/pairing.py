"""Pairs a kernel's arguments with those of a reference that declares its own."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernvet.frontends.program import Program
from kernvet.frontends.scalar_classes import Classes, passed_on
from kernvet.spec import dtypes
from kernvet.spec.arguments import parse_arguments, walk
from kernvet.spec.case import Buffer, Case, Null, Parameter, Role, Scalar, Sizes, Struct, leaves
from kernvet.spec.dtypes import Array
from kernvet.spec.expressions import names_in, parse
from kernvet.spec.folding import folded
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.sizes import case_at
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

Leaf = Buffer | Scalar | Null


@dataclass(frozen=True)
class Pairing:
    # The reference's own launch and parameters, at the kernel's sizes and scalars.
    case: Case
    # The kernel's argument for each input of the reference.
    inputs: Mapping[str, Buffer | Scalar]
    # The reference's buffer for each output of the kernel.
    outputs: Mapping[str, Buffer]


def pair(kernel: Kernel, case: Case, reference: Kernel) -> Pairing:
    return _Pairer(kernel, case, reference).pairing()


def sizes_for(reference: Kernel, sizes: Sizes) -> Sizes:
    """The kernel's sizes. A name that only the reference has takes its first value."""
    groups = reference.sizes or ({},)
    closest = max(groups, key=lambda group: sum(name in sizes and sizes[name] in group[name] for name in group))
    merged = {name: choices[0] for name, choices in closest.items()} | dict(sizes)
    return {name: value for name, value in merged.items() if name not in reference.let}


class _Pairer:
    def __init__(self, kernel: Kernel, case: Case, reference: Kernel) -> None:
        self._kernel, self._case, self._reference = kernel, case, reference
        self._ours = {leaf.name: leaf for leaf in leaves(case.parameters)}

    def pairing(self) -> Pairing:
        declared = case_at(self._reference, sizes_for(self._reference, self._case.sizes))
        if any(buffer.whole for buffer in self._case.buffers):
            declared = folded(declared)
        self._check_bind([leaf.name for leaf in leaves(declared.parameters)])
        case = dataclasses.replace(declared, parameters=tuple(map(self._adopt, declared.parameters)))
        return Pairing(case, {theirs.name: self._source(theirs) for theirs in case.inputs}, self._outputs(case))

    def _error(self, message: str, remedy: str) -> InputError:
        return InputError(message, f"{self._kernel.name}: reference {self._reference.name}", remedy)

    def _check_bind(self, their_names: list[str]) -> None:
        for theirs, ours in self._kernel.bind.items():
            if theirs not in their_names or ours not in self._ours:
                raise self._error(
                    f"`bind` maps `{theirs}` to `{ours}`, but the "
                    + (f"reference has no `{theirs}`" if theirs not in their_names else f"kernel has no `{ours}`"),
                    f"Keys are the reference's names ({', '.join(their_names)}), "
                    f"and values the kernel's ({', '.join(self._ours)}).",
                )

    def _partner(self, name: str) -> Leaf | None:
        name = self._kernel.bind.get(name, name)
        if name in self._ours:
            return self._ours[name]
        # One side may gather in a struct what the other passes loose.
        field = name.rpartition(".")[2]
        alike = [
            leaf
            for ours, leaf in self._ours.items()
            if ours.rpartition(".")[2] == field and ("." in ours) != ("." in name)
        ]
        return alike[0] if len(alike) == 1 else None

    def _adopt(self, theirs: Parameter) -> Parameter:
        """The reference's parameter, with the kernel's scalar or null pointer in it."""
        if isinstance(theirs, Struct):
            return Struct(theirs.name, tuple(map(self._adopt, theirs.fields)))
        ours = self._partner(theirs.name)
        if isinstance(theirs, Buffer) and isinstance(ours, Null):
            return Null(theirs.name)
        if not isinstance(theirs, Scalar):
            return theirs
        if not isinstance(ours, Scalar):
            size = self._case.sizes.get(theirs.name)
            if ours is None and theirs.value is None and isinstance(size, int | float):
                return dataclasses.replace(theirs, value=size)
            return theirs
        if ours.value is None:
            return dataclasses.replace(theirs, value=None)
        if self._describes_own_buffers(theirs):
            return theirs
        return dataclasses.replace(theirs, value=self._value_for(theirs, ours))

    def _describes_own_buffers(self, theirs: Scalar) -> bool:
        """Whether it is an integer like `ld: s32 = cols`, or one that the reference's shapes or launch use."""
        if theirs.value is None or dtypes.is_float(theirs.dtype):
            return False
        reference = self._reference
        arguments = {argument.name: argument for argument in walk(parse_arguments(reference.args or ()))}
        geometry = [parse(text) for text in (*reference.grid, *reference.block, reference.shared_bytes)]
        for argument in arguments.values():
            geometry += [*argument.shape, *(argument.strides or ()), argument.offset]
        written = arguments[theirs.name].value
        if written is not None and {*self._case.sizes, *reference.let} & set(names_in(written)):
            return True
        return any(theirs.name in names_in(tree) for tree in geometry)

    def _value_for(self, theirs: Scalar, ours: Scalar) -> int | float:
        # The kernel sees the value rounded to its type, and so must a wider reference.
        value: int | float = np.array(ours.value, ours.dtype).item()
        if dtypes.is_float(theirs.dtype):
            return float(value)
        converted = int(EXACT.convert(np.array(value, ours.dtype), theirs.dtype).item())
        if converted != value:
            raise self._error(
                f"`{ours.name}` is {value}, which the reference's {dtypes.name_of(theirs.dtype)} cannot hold",
                f"Give the reference's `{theirs.name}` the kernel's type, or another name.",
            )
        return converted

    def _source(self, theirs: Buffer | Scalar) -> Buffer | Scalar:
        ours = self._partner(theirs.name)
        if ours is None or isinstance(ours, Null):
            inputs = ", ".join(source.name for source in self._case.inputs) or "none"
            raise self._error(
                f"the reference's input `{theirs.name}` has no partner among the kernel's inputs ({inputs})",
                f'Name them alike, or write bind = {{"{theirs.name}": "THE_KERNELS_NAME"}}'
                + (", or give the scalar a value." if isinstance(theirs, Scalar) else "."),
            )
        if isinstance(ours, Buffer) and not ours.is_input and ours.fill is None:
            raise self._error(
                f"the reference reads `{theirs.name}`, but the kernel's `{ours.name}` starts uninitialised",
                f"Declare the kernel's `{ours.name}` as `inout`, or fill it with `= 0`.",
            )
        self._check_counts(ours, theirs)
        return ours

    def _outputs(self, case: Case) -> dict[str, Buffer]:
        paired: dict[str, Buffer] = {}
        spare = []
        for theirs in case.outputs:
            ours = self._partner(theirs.name)
            if isinstance(ours, Buffer) and ours.is_output:
                if ours.name in paired:
                    raise self._error(
                        f"both `{paired[ours.name].name}` and `{theirs.name}` pair with the output `{ours.name}`",
                        "Change `bind` so that each output has one partner.",
                    )
                self._check_counts(ours, theirs)
                self._check_comparable(ours, theirs)
                paired[ours.name] = theirs
            elif not (isinstance(ours, Buffer) and ours.role == Role.SCRATCH):
                spare.append(theirs.name)
        for output in self._case.outputs:
            if output.name not in paired:
                raise self._error(
                    f"the kernel's output `{output.name}` has no partner among the reference's outputs "
                    f"({', '.join(theirs.name for theirs in case.outputs) or 'none'})",
                    f'Write bind = {{"{spare[0] if spare else "THE_REFERENCES_NAME"}": "{output.name}"}}, '
                    "or declare it `scratch` if it is not to be compared.",
                )
        if spare:
            raise self._error(
                f"the reference's output `{spare[0]}` has no partner among the kernel's outputs",
                "Pair it with `bind`, or declare it `scratch` if it is not to be compared.",
            )
        return paired

    def _check_counts(self, ours: Buffer | Scalar, theirs: Buffer | Scalar) -> None:
        here, there = ((side.whole or side).size if isinstance(side, Buffer) else 1 for side in (ours, theirs))
        if here != there:
            raise self._error(
                f"`{ours.name}` has {here} elements, but the reference's `{theirs.name}` has {there}",
                "Buffers pair by flat index: write both shapes with the same size names.",
            )
        if isinstance(ours, Buffer) and isinstance(theirs, Buffer) and ours.size != theirs.size:
            raise Undecided(
                f"`{ours.name}` is huge, and the two sides declare it differently", remedy="Make them alike."
            )

    def _check_comparable(self, ours: Buffer, theirs: Buffer) -> None:
        if dtypes.is_float(ours.dtype) != dtypes.is_float(theirs.dtype):
            raise self._error(
                f"`{ours.name}` is {dtypes.name_of(ours.dtype)}, "
                f"but the reference's `{theirs.name}` is {dtypes.name_of(theirs.dtype)}",
                "Paired outputs must both be floats or both be integers.",
            )


class PairedReference(Program):
    """A reference that takes and gives the kernel's names and shapes. Outputs keep its own types."""

    def __init__(self, inner: Program, case: Case, pairing: Pairing) -> None:
        self.inner = inner
        self.kernel = inner.kernel
        self.case = case
        self._pairing = pairing

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        outcome = self.inner.interpret(domain, self.inner_inputs(domain, inputs), deadline)
        if outcome.faults and domain is not EXACT and not any(isinstance(v, Abstract) for v in inputs.values()):
            self.interpret(EXACT, inputs, deadline)  # Raises if the fault is real.
        return self.outer_outcome(domain, inputs, outcome)

    def constants(self) -> tuple[float, ...]:
        return self.inner.constants()

    def specialized_scalars(self) -> frozenset[str]:
        return frozenset(self._pairing.inputs[name].name for name in self.inner.specialized_scalars())

    def specialized(self, classes: Classes) -> Program:
        free = (each for each in self._pairing.case.scalars if each.value is None)
        inner = self.inner.specialized(
            passed_on(classes, {s.name: (self._pairing.inputs[s.name].name, s) for s in free})
        )
        return self if inner is self.inner else PairedReference(inner, self.case, self._pairing)

    def precompile(self) -> None:
        self.inner.precompile()

    def inner_inputs(self, domain: Domain, inputs: Mapping[str, Value]) -> dict[str, Value]:
        translated = {}
        for theirs in self._pairing.case.inputs:
            value = _initial(self._pairing.inputs[theirs.name], inputs)
            if value.dtype != theirs.dtype:
                value = domain.convert(value, theirs.dtype)
            translated[theirs.name] = value.reshape(theirs.shape if isinstance(theirs, Buffer) else ())
        return translated

    def outer_outcome(self, domain: Domain, inputs: Mapping[str, Value], inner: Outcome) -> Outcome:
        if inner.faults and domain is EXACT:
            raise self._blame(inner.faults[0])

        def writer(buffer: str, flat_index: int) -> Site | None:
            return inner.writer(self._pairing.outputs[buffer].name, flat_index)

        outcome = Outcome(faults=inner.faults, hazards=inner.hazards, writer=writer, assumptions=inner.assumptions)
        for ours in self.case.outputs if inner.outputs else ():
            theirs = self._pairing.outputs[ours.name]
            value = inner.outputs[theirs.name].reshape(ours.shape)
            if theirs.name in inner.written:
                written: Array = inner.written[theirs.name].reshape(ours.shape)
                outcome.written[ours.name] = written
                if not _starts_defined(theirs) and _starts_defined(ours):
                    # Where the reference leaves a cell alone, the kernel's keeps what it started with.
                    value = domain.select(written, value, domain.convert(_initial(ours, inputs), value.dtype))
            outcome.outputs[ours.name] = value
        return outcome

    def _blame(self, fault: Finding) -> InputError | Undecided:
        place = f"{fault.sites[0].file}:{fault.sites[0].line}" if fault.sites else self.kernel.name
        error = Undecided if fault.kind == Kind.TIMEOUT else InputError
        return error(
            f"the reference `{self.kernel.name}` is itself at fault, not the kernel: {fault.kind}: {fault.message}",
            place,
            "Fix the reference or its launch at these sizes, or rule such inputs out with `assume` or `inputs`.",
        )


def _starts_defined(buffer: Buffer) -> bool:
    return buffer.is_input or buffer.fill is not None


def _initial(argument: Buffer | Scalar, inputs: Mapping[str, Value]) -> Value:
    """What the kernel finds in an argument when it starts."""
    if isinstance(argument, Scalar):
        return inputs[argument.name] if argument.value is None else np.array(argument.value, argument.dtype)
    return inputs[argument.name] if argument.is_input else np.full(argument.shape, argument.fill, argument.dtype)
