"""The tools with which an instruction's modifiers and operands become a step that lanes can run."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from kernvet.ptx.cfg.analyses import Analyses
from kernvet.ptx.cfg.flow import results
from kernvet.ptx.instructions.registers import CLOCKS, read_special
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.parse.syntax import (
    TYPES,
    Address,
    Group,
    Immediate,
    Instruction,
    Name,
    Negated,
    Operand,
    Register,
    Sink,
    Symbol,
    encode,
)
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, S64, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import Exact
from kernvet.values.ops import NEAREST, Mode, Op, Rounding

Step: TypeAlias = Callable[[Lanes], None]
Reader: TypeAlias = Callable[[Lanes], Value]
Writer: TypeAlias = Callable[[Lanes, Value], None]
Function: TypeAlias = Callable[..., Value]
_T = TypeVar("_T")

DECODERS: dict[str, Callable[["Decoder"], Step]] = {}
# The opcodes whose steps only do arithmetic on registers, and so can run on a `Trace`.
PURE: set[str] = set()

ROUNDINGS = {
    "rn": Rounding.NEAREST_EVEN,
    "rna": Rounding.NEAREST_AWAY,
    "rz": Rounding.ZERO,
    "rm": Rounding.DOWN,
    "rp": Rounding.UP,
}

_OTHER_REGISTERS = re.compile(r"%(aggr_|clock|n?clus|current_|envreg|globaltimer|gridid|is_|n?sm|nwarp|pm|res|total_)")


def decodes(
    *opcodes: str, is_pure: bool = False
) -> Callable[[Callable[["Decoder"], Step]], Callable[["Decoder"], Step]]:
    def register(decode: Callable[["Decoder"], Step]) -> Callable[["Decoder"], Step]:
        DECODERS.update(dict.fromkeys(opcodes, decode))
        PURE.update(opcodes if is_pure else ())
        return decode

    return register


class Lowered(ABC):
    """A step that does more than arithmetic, and that the compiled loop has a handler for."""

    @abstractmethod
    def __call__(self, lanes: Lanes) -> None: ...

    @abstractmethod
    def lower(self, trace: Trace, registers: Lanes) -> None:
        """`registers` serves the decoder's readers and writers, and nothing else."""


class Bound(NamedTuple):
    """An operand that Python works out for the compiled loop: a variable's address, or a special register."""

    operand: Symbol | Name
    dtype: DType


def do_nothing(lanes: Lanes) -> None:
    pass


def predicate(domain: Domain, lanes: Lanes, operand: Register | Negated) -> Value:
    register = operand.register if isinstance(operand, Negated) else operand
    if register.dtype != PRED:
        raise InputError(f"{register.name} is not a predicate", str(domain.place), "Check the PTX.")
    value = domain.settle(lanes[register.number])
    if isinstance(operand, Register):
        return value
    return domain.apply(Op.NOT, value) if isinstance(value, Abstract) else ~value


def known(lanes: Lanes, value: Value, what: str) -> Array:
    domain = lanes.machine.domain
    if isinstance(value, Abstract) and isinstance(value := domain.settle(value), Abstract):
        remedy = "Fix the values that it comes from with `inputs`."
        raise Undecided(f"{what} depends on data", str(domain.place), remedy)
    return value


def check_size(lanes: Lanes, register: Register, *sizes: int) -> None:
    """For jumps and calls, which have no decoder."""
    if register.dtype.itemsize not in sizes:
        raise InputError(f"{register.name} has the wrong type", str(lanes.machine.domain.place), "Check the PTX.")


def constant(value: int | float, dtype: DType) -> Array:
    return np.array([value], dtype) if dtypes.is_float(dtype) else encode(Immediate(value), dtype)


class Decoder:
    """Every modifier must be taken by the time of `finish`, so none is ever ignored by accident."""

    def __init__(self, instruction: Instruction, analyses: Analyses, domain: Domain) -> None:
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.analyses = analyses
        self.flow = analyses.flow
        self.domain = domain
        self.modifiers = list(instruction.modifiers)

    def unsupported(self, what: str = "") -> Unsupported:
        subject = f"{what} in `{self.instruction.name}`" if what else f"the instruction `{self.instruction.name}`"
        return Unsupported(f"{subject} is not modelled", str(self.instruction.place))

    def malformed(self, why: str) -> InputError:
        return InputError(f"{why} in `{self.instruction.place.text}`", str(self.instruction.place), "Check the PTX.")

    def refuse(self, lanes: Lanes, faulty: Array, kind: Kind, message: str) -> Undecided:
        """Ends the run with a finding. If the lanes run on some inputs only, returns the error to raise."""
        site = lanes.machine.site("executes", self.instruction, int(lanes.threads[np.argmax(faulty)]))
        lanes.fault(faulty, Finding(kind=kind, message=message, sites=[site]))
        return Undecided(f"on some data, {message}", str(self.instruction.place))

    def finish(self) -> None:
        if self.modifiers:
            raise self.unsupported(f"`.{self.modifiers[0]}`")

    def take(self, *choices: str) -> str:
        """The first modifier that is one of the choices, or the empty string."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return ""

    def require(self, *choices: str) -> str:
        if not (modifier := self.take(*choices)):
            raise self.unsupported()
        return modifier

    def choose(self, table: Mapping[str, _T]) -> _T:
        return table[self.require(*table)]

    def drop(self, is_hint: Callable[[str], object]) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if not is_hint(modifier)]

    def peek_type(self) -> str:
        return next((modifier for modifier in self.modifiers if modifier in TYPES), "")

    def mode(self) -> Mode:
        rounding = ROUNDINGS.get(self.take(*ROUNDINGS), Rounding.NEAREST_EVEN)
        return Mode(rounding, bool(self.take("ftz")), bool(self.take("approx", "full")))

    def operands(self, *counts: int) -> tuple[Operand, ...]:
        if len(self.instruction.operands) not in counts:
            raise self.malformed(f"expected {' or '.join(map(str, counts))} operands")
        return self.instruction.operands

    def items(self, operand: Operand, count: int) -> tuple[Operand, ...]:
        """The elements of a vector. One alone may be written with or without braces."""
        items = operand.items if isinstance(operand, Group) else (operand,)
        if len(items) != count:
            raise self.malformed(f"expected {count} elements")
        return items

    def integer(self, operand: Operand) -> int:
        if not isinstance(operand, Immediate) or not isinstance(operand.value, int):
            raise self.malformed("expected a number")
        return operand.value

    @property
    def result_is_used(self) -> bool:
        return bool(results(self.instruction) & self.flow.used)

    def function(self, op: Op, dtype: DType, mode: Mode = NEAREST) -> Function:
        """`op` on operands of `dtype`. Integers that are known need no domain, which keeps addresses cheap."""
        exact, general = Exact.function(op, dtype, mode), partial(self.domain.apply, op, mode=mode)
        if isinstance(self.domain, Exact):
            return exact
        if dtypes.is_float(dtype):
            return general
        return lambda *operands: general(*operands) if Abstract in map(type, operands) else exact(*operands)

    def apply(self, op: Op, first: Value, *others: Value | int) -> Value:
        """For steps made of several operations. A Python integer takes the type of the first operand."""
        operands = [constant(other, first.dtype) if isinstance(other, int) else other for other in others]
        return self.function(op, first.dtype)(first, *operands)

    def with_canonical_nans(self, value: Value) -> Value:
        """In a real run, every NaN that arithmetic of up to 32 bits makes has all bits set but the sign."""
        if isinstance(self.domain, Trace):
            return self.domain.with_canonical_nans(value)
        assert not isinstance(value, Abstract)
        if (value.dtype == dtypes.F32 and value.ndim == 1 and not math.isnan(value.dot(value))) or not np.isnan(
            value
        ).any():
            return value
        word = dtypes.unsigned_of(value.dtype)
        return np.where(np.isnan(value), word.type(np.iinfo(word).max >> 1), value.view(word)).view(value.dtype)

    def resize(self, value: Value, dtype: DType) -> Value:
        """Between integer types: truncates, or extends by the value's own sign."""
        if value.dtype.itemsize == dtype.itemsize and value.dtype != PRED:
            return value.view(dtype)
        return self.domain.convert(value, dtype) if isinstance(value, Abstract) else value.astype(dtype)

    def low_bits(self, value: Value, dtype: DType) -> Value:
        """Through `split`, which finds an abstract half again."""
        while isinstance(value, Abstract) and value.dtype.itemsize > dtype.itemsize:
            value = self.domain.split(value)[0]
        return self.resize(value.view(dtypes.unsigned_of(value.dtype)), dtypes.unsigned_of(dtype)).view(dtype)

    def unpack(self, value: Value, count: int) -> list[Value]:
        """Equal parts, the lowest first."""
        return (
            [value] if count == 1 else [p for half in self.domain.split(value) for p in self.unpack(half, count // 2)]
        )

    def pack(self, parts: Sequence[Value]) -> Value:
        half = len(parts) // 2
        return self.domain.join(self.pack(parts[:half]), self.pack(parts[half:])) if half else parts[0]

    def reader(self, operand: Operand, dtype: DType) -> Reader:
        if isinstance(operand, Group) and len(operand.items) == 1:
            return self.reader(operand.items[0], dtype)
        if isinstance(operand, Immediate):
            value = encode(operand, dtype)
            return lambda lanes: value
        if isinstance(operand, Register):
            return self._register_reader(operand, dtype)
        if isinstance(operand, Negated) and dtype == PRED:
            return partial(predicate, self.domain, operand=operand)
        if isinstance(operand, Symbol | Name) and dtypes.is_integer(dtype) and isinstance(self.domain, Trace):
            if isinstance(operand, Name) and operand.text in CLOCKS:
                raise NotLowered
            bound = self.domain.value(dtype, Bound(operand, dtype))
            return lambda lanes: bound
        if isinstance(operand, Symbol) and dtypes.is_integer(dtype):
            return self._symbol_reader(operand, dtype)
        if isinstance(operand, Name) and dtypes.is_integer(dtype):
            return self._name_reader(operand.text, dtype)
        raise self.malformed(f"{operand.text} is not declared" if isinstance(operand, Name) else "a bad operand")

    def _register_reader(self, register: Register, dtype: DType) -> Reader:
        number = register.number
        self._check_fit(register, dtype)
        if register.dtype.itemsize > dtype.itemsize:
            return lambda lanes: self.low_bits(lanes[number], dtype)

        def read(lanes: Lanes) -> Value:
            value = lanes[number]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _symbol_reader(self, symbol: Symbol, dtype: DType) -> Reader:
        def read(lanes: Lanes) -> Value:
            address = lanes.region(symbol.variable).base + symbol.offset
            if address >> 8 * dtype.itemsize - 1:
                raise self.unsupported(f"a {8 * dtype.itemsize}-bit address of {symbol.variable.space} memory")
            return np.array([address], dtype)

        return read

    def _name_reader(self, name: str, dtype: DType) -> Reader:
        def read(lanes: Lanes) -> Value:
            machine = lanes.machine
            if (value := read_special(lanes, name, self.instruction)) is not None:
                return value.astype(dtype)
            if name in machine.module.functions:
                return constant(machine.variables.function_address(name), dtype)
            if _OTHER_REGISTERS.match(name):
                raise self.unsupported(f"the register {name}")
            raise self.malformed(f"{name} is not declared")

        return read

    def _check_fit(self, register: Register, dtype: DType) -> None:
        if register.dtype.itemsize > 8:
            raise self.unsupported("a 128-bit register")
        if register.dtype.itemsize < dtype.itemsize or (register.dtype == PRED) != (dtype == PRED):
            raise self.malformed(f"{register.name} has the wrong type")

    def writer(self, operand: Operand, dtype: DType) -> Writer:
        if isinstance(operand, Group) and len(operand.items) == 1:
            return self.writer(operand.items[0], dtype)
        if isinstance(operand, Sink):
            return lambda lanes, value: None
        if not isinstance(operand, Register):
            raise self.malformed(f"{operand.text} is not declared" if isinstance(operand, Name) else "a bad result")
        self._check_fit(operand, dtype)
        number, size = operand.number, operand.dtype.itemsize
        if size == dtype.itemsize:
            return lambda lanes, value: lanes.__setitem__(number, value)
        narrow = dtype if dtypes.is_signed(dtype) else dtypes.unsigned_of(dtype)
        wide = np.dtype(f"{narrow.kind}{size}")
        return lambda lanes, value: lanes.__setitem__(number, self.resize(value.view(narrow), wide))

    def address(self, operand: Operand) -> tuple[Reader, int]:
        """A reader of 64-bit addresses, and the offset to add to them."""
        if not isinstance(operand, Address):
            raise self.malformed("expected an address in brackets")
        is_short = isinstance(operand.base, Register) and operand.base.dtype.itemsize == 4
        read = self.reader(operand.base, dtypes.S32 if is_short else S64)
        offset = (operand.offset + 2**31) % 2**32 - 2**31 if is_short else (operand.offset + 2**63) % 2**64 - 2**63
        return (lambda lanes: self.resize(read(lanes), S64)) if is_short else read, offset

    def addresses(self, operand: Operand) -> Callable[[Lanes], Array]:
        """A reader of one known address for each lane, offset included."""
        read, offset = self.address(operand)
        return lambda lanes: np.broadcast_to(known(lanes, read(lanes), "an address"), lanes.count) + offset

    def computes(self, function: Function, result: DType, *sources: DType) -> Step:
        """The step `d = function(a, b...)`, on operands of these types."""
        target, *operands = self.operands(1 + len(sources))
        write = self.writer(target, result)
        reads = [self.reader(operand, dtype) for operand, dtype in zip(operands, sources, strict=True)]
        if len(reads) == 2:
            first, second = reads
            return lambda lanes: write(lanes, function(first(lanes), second(lanes)))
        return lambda lanes: write(lanes, function(*[read(lanes) for read in reads]))
