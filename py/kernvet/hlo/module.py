"""A parsed HLO module."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from kernvet.hlo.shapes import ArrayShape, Shape, arrays_in, spell
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.domain import Place

# The opcode of a constant whose values a dump left out.
ELIDED = "elided-constant"
# An attribute of a `while` in XLA's own output, which runs so many times whatever its condition says.
TRIP_COUNT = "kernvet_trip_count"
_INTEGER_LIST = re.compile(r"\{\s*(-?\d+\s*(,\s*-?\d+\s*)*)?\}")


@dataclass(eq=False, repr=False)
class Instruction:
    name: str
    opcode: str
    shape: Shape
    operands: tuple["Instruction", ...]
    place: Place
    # As written, without the attributes that name computations.
    attributes: dict[str, str] = field(default_factory=dict)
    called: dict[str, tuple["Computation", ...]] = field(default_factory=dict)
    # The text in the brackets of a constant or a parameter.
    argument: str = ""
    # One for each array in a constant's shape.
    literals: tuple[Array, ...] = ()
    # The file and line of the program that this was traced from.
    source: tuple[str, int] | None = None

    def __repr__(self) -> str:
        return f"<{self.opcode} {self.name}>"

    def invalid(self, problem: str, remedy: str = "") -> InputError:
        return InputError(f"{self.opcode} `{self.name}`: {problem}", str(self.place), remedy)

    def unsupported(self, what: str) -> Unsupported:
        return Unsupported(f"{what} is not modelled (instruction `{self.name}`)", str(self.place))

    @property
    def array(self) -> ArrayShape:
        """The shape, where it has to be an array."""
        if not isinstance(self.shape, ArrayShape):
            raise self.invalid(f"is the tuple {spell(self.shape)}, where an array is needed")
        return self.shape

    def text(self, name: str) -> str:
        if name not in self.attributes:
            raise self.invalid(f"needs the attribute `{name}`")
        return self.attributes[name].strip('"')

    def flag(self, name: str, default: bool = False) -> bool:
        return self.attributes[name].lower() == "true" if name in self.attributes else default

    def integer(self, name: str, default: int | None = None) -> int:
        if default is not None and name not in self.attributes:
            return default
        text = self.text(name)
        if not re.fullmatch(r"-?\d+", text):
            raise self.invalid(f"`{name}` must be an integer, not `{text}`")
        return int(text)

    def integers(self, name: str) -> tuple[int, ...]:
        """A list such as `{0,2}`. XLA leaves empty ones out."""
        text = self.attributes.get(name, "{}")
        if not _INTEGER_LIST.fullmatch(text):
            raise self.invalid(f"`{name}` must be a list such as {{0,1}}, not `{text}`")
        return tuple(map(int, re.findall(r"-?\d+", text)))

    def callee(self, name: str = "to_apply") -> "Computation":
        if len(self.called.get(name, ())) != 1:
            raise self.invalid(f"needs the attribute `{name}`, naming one computation")
        return self.called[name][0]

    @property
    def body(self) -> "Computation":
        """What a call or a fusion runs."""
        return self.callee("calls" if self.opcode == "fusion" else "to_apply")

    @property
    def branches(self) -> tuple["Computation", ...]:
        """A conditional's computations, in the order of their operands."""
        return self.called.get("branch_computations") or (
            self.callee("true_computation"),
            self.callee("false_computation"),
        )

    @property
    def callees(self) -> Iterator["Computation"]:
        for group in self.called.values():
            yield from group

    @cached_property
    def unmodelled_shape(self) -> ArrayShape | None:
        return next((array for array in arrays_in(self.shape) if not array.is_modelled), None)


@dataclass(eq=False, repr=False)
class Computation:
    name: str
    # Operands come before their users.
    instructions: tuple[Instruction, ...]
    parameters: tuple[Instruction, ...]
    root: Instruction

    @cached_property
    def steps(self) -> tuple[tuple[Instruction, tuple[Instruction, ...]], ...]:
        """The instructions that the root needs, each with the values that nothing reads after it."""
        needed, steps = {self.root}, []
        for instruction in reversed(self.instructions):
            if instruction in needed and instruction.opcode != "parameter":
                last_read = tuple(operand for operand in dict.fromkeys(instruction.operands) if operand not in needed)
                needed.update(last_read)
                steps.append((instruction, last_read))
        return tuple(reversed(steps))


@dataclass(eq=False, repr=False)
class Module:
    name: str
    attributes: dict[str, str]
    # Callees come before their callers.
    computations: tuple[Computation, ...]
    entry: Computation

    @property
    def instructions(self) -> Iterator[Instruction]:
        for computation in self.computations:
            yield from computation.instructions

    @property
    def is_scheduled(self) -> bool:
        return self.attributes.get("is_scheduled") == "true"
