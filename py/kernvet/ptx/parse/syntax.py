"""A parsed PTX module, with every name resolved to its declaration."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.support.errors import InputError
from kernvet.values.domain import Place

# Packed types map to the word that holds them.
TYPES: dict[str, DType] = {
    **{
        f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
        for letter, kind in ("bu", "uu", "si")
        for bits in (8, 16, 32, 64)
    },
    **{name: dtypes.BY_NAME[name] for name in ("pred", "f16", "bf16", "f32", "f64")},
    **dict.fromkeys(("f16x2", "bf16x2", "s16x2", "u16x2"), dtypes.U32),
    **dict.fromkeys(("e4m3x2", "e5m2x2"), dtypes.U16),
    "tf32": dtypes.F32,
    "f32x2": dtypes.U64,
}
_LONGEST_NAME = 300


@dataclass(frozen=True)
class Register:
    """`number` is unique in its function; 0 is the carry flag."""

    number: int
    name: str
    dtype: DType


CARRY = Register(0, "the carry flag", dtypes.U32)


@dataclass(frozen=True)
class Immediate:
    """A float written in hexadecimal keeps its bits, as a numpy scalar."""

    value: int | float | np.floating


def encode(immediate: Immediate, dtype: DType) -> Array:
    """One element of `dtype`. A float is converted to another float type, and gives any other type its bits."""
    value = immediate.value
    with np.errstate(all="ignore"):
        if dtype == dtypes.PRED:
            return np.array([value != 0])
        if isinstance(value, int):
            if dtype in (dtypes.F32, dtypes.F64) and abs(value) < 1 << 24:
                return np.array([value], dtype)
            return np.array([value % 2**64], dtypes.U64).astype(dtypes.unsigned_of(dtype)).view(dtype)
        if dtypes.is_float(dtype):
            return np.array([value]).astype(dtype)
        return np.array([value]).astype(f"f{max(2, dtype.itemsize)}").view(dtype)[:1]


@dataclass(eq=False)
class Variable:
    """Storage in a state space. An extern shared array has no size of its own."""

    name: str
    space: str
    dtype: DType
    size: int | None
    align: int
    place: Place
    initial: list["Immediate | Symbol | Name"] | None = None

    @property
    def source_name(self) -> str:
        """`_ZZ6matmulE4tile` is the variable `tile`."""
        if self.name.startswith("_Z"):
            tail = self.name[-_LONGEST_NAME:]
            for match in reversed(list(re.finditer(r"(?=([1-9]\d*)([A-Za-z_]\w*))", tail))):
                length, rest = int(match[1]), match[2]
                if len(rest) >= length and re.fullmatch(r"E?(_+\d+_?)?", rest[length:]):
                    return rest[:length]
        return self.name


@dataclass(frozen=True)
class Symbol:
    """The address of a variable, plus an offset in bytes."""

    variable: Variable
    offset: int = 0


@dataclass(frozen=True)
class Name:
    """A label, a function or a special register."""

    text: str


@dataclass(frozen=True)
class Sink:
    """`_`, a result that is thrown away."""


@dataclass(frozen=True)
class Negated:
    register: Register


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int


@dataclass(frozen=True)
class Group:
    """`{a, b}`, `(a, b)` or `a|b`."""

    items: tuple["Operand", ...]


Operand: TypeAlias = Register | Immediate | Symbol | Name | Sink | Negated | Address | Group
# A parameter or result of a function. A group is a vector register.
Formal: TypeAlias = Variable | Register | Group


def parts_of(operand: Operand) -> Iterator[Operand]:
    """The registers, numbers and names in an operand."""
    if isinstance(operand, Group):
        for item in operand.items:
            yield from parts_of(item)
    elif isinstance(operand, Address):
        yield from parts_of(operand.base)
    else:
        yield operand.register if isinstance(operand, Negated) else operand


@dataclass(eq=False)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Register | Negated | None
    place: Place
    # Where it lies in the module's text, from its guard to just past its semicolon.
    span: tuple[int, int] = (0, 0)

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


class Call(NamedTuple):
    """The operands of `call (results), target, (arguments)`."""

    results: tuple[Operand, ...]
    target: Name | Register
    arguments: tuple[Operand, ...]

    @staticmethod
    def of(instruction: Instruction) -> "Call":
        operands = list(instruction.operands)
        results = first.items if operands and isinstance(first := operands[0], Group) else None
        target, *rest = operands[results is not None :] or [Sink()]
        if not isinstance(target, Name | Register):
            raise InputError("this call names no function", str(instruction.place), "Check the PTX.")
        return Call(results or (), target, rest[0].items if rest and isinstance(rest[0], Group) else ())


@dataclass(eq=False)
class Function:
    """A declaration has no body. `labels` gives positions in the body, and `tables` those for `brx`."""

    name: str
    is_entry: bool
    place: Place
    parameters: list[Formal] = field(default_factory=list)
    results: list[Formal] = field(default_factory=list)
    body: list[Instruction] | None = None
    labels: dict[str, int] = field(default_factory=dict)
    tables: dict[str, list[str]] = field(default_factory=dict)
    registers: list[Register] = field(default_factory=lambda: [CARRY])
    # Such as reqntid and maxntid.
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The executor's decoded form, kept from one run to the next.
    prepared: object = None


class Inventory(NamedTuple):
    """What a kernel and its callees use: each opcode with its first instruction, and each variable."""

    opcodes: dict[str, Instruction]
    variables: list[Variable]


@dataclass(eq=False)
class Module:
    path: str
    text: str = field(default="", repr=False)
    functions: dict[str, Function] = field(default_factory=dict)
    # Those in global and constant memory that the host can name.
    variables: list[Variable] = field(default_factory=list)
    target: str = "sm_80"
    _inventories: dict[str, Inventory] = field(default_factory=dict)

    @property
    def capability(self) -> int:
        """90 for sm_90a."""
        return int(re.sub(r"\D", "", self.target))

    def with_functions(self, changed: dict[str, Function]) -> "Module":
        return replace(self, functions=self.functions | changed, _inventories={})

    def inventory(self, entry: str) -> Inventory:
        if entry not in self._inventories:
            steps = list(self.instructions(entry))
            parts = (part for step in steps for operand in step.operands for part in parts_of(operand))
            variables = {part.variable: None for part in parts if isinstance(part, Symbol)}
            self._inventories[entry] = Inventory({step.opcode: step for step in reversed(steps)}, list(variables))
        return self._inventories[entry]

    def reachable(self, entry: str) -> list[Function]:
        """The entry, and the functions that it may call."""
        found = {entry: self.functions[entry]}
        pending = [found[entry]]
        while pending:
            for instruction in pending.pop().body or ():
                for operand in instruction.operands:
                    if isinstance(operand, Name) and operand.text in self.functions and operand.text not in found:
                        found[operand.text] = self.functions[operand.text]
                        pending.append(found[operand.text])
        return list(found.values())

    def instructions(self, entry: str) -> Iterator[Instruction]:
        for function in self.reachable(entry):
            yield from function.body or ()

    def constants(self, entry: str) -> tuple[float, ...]:
        """Finite numbers that the kernel computes with: first those that it compares with."""
        compared: dict[float, None] = {}
        others: dict[float, None] = {}
        for instruction in self.instructions(entry):
            for operand in instruction.operands:
                if isinstance(operand, Immediate) and np.isfinite(float(operand.value)):
                    if instruction.opcode in ("setp", "set", "min", "max"):
                        compared[float(operand.value)] = None
                    elif not isinstance(operand.value, int):
                        others[float(operand.value)] = None
        return tuple(compared | others)
