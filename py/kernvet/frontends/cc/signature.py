"""A C function's parameters, and whether the declared `args` fit them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Null, Parameter, Scalar, Struct, leaves
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError, Unsupported

WORD = 8
# The x86-64 ABI passes a struct of up to two words in registers, one word each.
MOST_IN_REGISTERS = 2 * WORD


class Sort(Enum):
    INTEGER = auto()
    FLOAT = auto()
    POINTER = auto()
    STRUCT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class CType:
    sort: Sort
    size: int
    spelling: str
    is_const: bool = False
    pointee: "CType | None" = None
    # A struct's scalars and pointers, however deeply nested, each after its offset.
    fields: tuple[tuple[int, "CType"], ...] = ()

    @property
    def slots(self) -> tuple[tuple[int, "CType"], ...]:
        return self.fields if self.sort is Sort.STRUCT else ((0, self),)


@dataclass(frozen=True)
class Signature:
    name: str
    symbol: str
    # A position in `Sources.paths`.
    file: int
    line: int
    parameters: tuple[CType, ...]
    result: CType
    is_variadic: bool
    # How many parameters the compiled function has: a struct in registers may take two.
    registers: int

    def __str__(self) -> str:
        return f"{self.name}({', '.join(parameter.spelling for parameter in self.parameters)})"


def check(signature: Signature, case: Case, place: str) -> None:
    if signature.is_variadic or signature.result.sort in (Sort.STRUCT, Sort.OTHER) and signature.result.size:
        what = "takes a variable number of arguments" if signature.is_variadic else "returns a struct or a vector"
        raise Unsupported(f"`{signature.name}` {what}", place, "Call it from a small function that does not.")
    remedy = f"`args` must follow {signature}."
    if len(case.parameters) != len(signature.parameters):
        counts = f"{len(case.parameters)}, but `{signature.name}` takes {len(signature.parameters)}"
        raise InputError(f"`args` lists {counts}", place, remedy)
    for parameter, ctype in zip(case.parameters, signature.parameters, strict=True):
        if any(slot.sort is Sort.OTHER for _, slot in ctype.slots):
            message = f"`{parameter.name}` has the type {ctype.spelling}, which cannot be passed"
            raise Unsupported(message, place, "Call it from a small function that takes scalars and pointers.")
        if isinstance(parameter, Struct) != (ctype.sort is Sort.STRUCT):
            raise InputError(f"`{parameter.name}` is {_described(parameter)}, not {ctype.spelling}", place, remedy)
        fields = list(leaves((parameter,)))
        if len(fields) != len(ctype.slots):
            members = ", ".join(slot.spelling for _, slot in ctype.slots)
            message = f"`{parameter.name}` has {len(fields)} fields, but {ctype.spelling} has {len(ctype.slots)}"
            raise InputError(message, place, f"List them in order: {members}.")
        for field, (_, slot) in zip(fields, ctype.slots, strict=True):
            if not _fits(field, slot):
                message = f"`{field.name}` is {_described(field)}, but the function takes {slot.spelling}"
                raise InputError(message, place, remedy)


def _described(parameter: Parameter) -> str:
    if isinstance(parameter, Buffer):
        return f"an `{parameter.role}` buffer of {dtypes.name_of(parameter.dtype)}"
    if isinstance(parameter, Scalar):
        return f"a scalar {dtypes.name_of(parameter.dtype)}"
    return "null" if isinstance(parameter, Null) else "a struct"


def _fits(field: Buffer | Scalar | Null, slot: CType) -> bool:
    if isinstance(field, Scalar):
        return _holds(slot, field)
    if slot.pointee is None or isinstance(field, Null):
        return slot.pointee is not None
    if field.is_output and slot.pointee.is_const:
        return False
    # Bytes on either side, void and structs say nothing of the elements.
    opaque = slot.pointee.sort in (Sort.STRUCT, Sort.OTHER) or slot.pointee.size == 1
    packed = field.dtype.itemsize == 1 and slot.pointee.sort is Sort.INTEGER
    return opaque or packed or _holds(slot.pointee, field)


def _holds(ctype: CType, value: Buffer | Scalar) -> bool:
    if value.dtype.kind == "c":
        return ctype.sort is Sort.FLOAT and 2 * ctype.size == value.dtype.itemsize and isinstance(value, Buffer)
    if ctype.size != value.dtype.itemsize:
        return False
    if dtypes.is_float(value.dtype):  # C code often keeps narrow floats in integers.
        return ctype.sort is Sort.FLOAT or (ctype.sort is Sort.INTEGER and ctype.size <= 2)
    return ctype.sort is Sort.INTEGER


def pack(parameter: Parameter, ctype: CType, addresses: Mapping[str, int], inputs: Mapping[str, Array]) -> bytes:
    """An argument's bytes, padded to whole words. A lone integer is extended, as a register holds it."""
    data = bytearray(-(-ctype.size // WORD) * WORD)
    for field, (offset, _) in zip(leaves((parameter,)), ctype.slots, strict=True):
        if isinstance(field, Scalar):
            value = np.asarray(inputs[field.name] if field.value is None else field.value).astype(field.dtype)
            if field is parameter and dtypes.is_signed(field.dtype):
                value = value.astype(dtypes.S64)
        else:
            value = np.array(addresses[field.name] if isinstance(field, Buffer) else 0, dtypes.U64)
        data[offset : offset + value.nbytes] = value.tobytes()
    return bytes(data)


def as_passed(signature: Signature, case: Case) -> tuple[Parameter, ...]:
    """The parameters as the compiled function has them."""
    pairs = list(zip(case.parameters, signature.parameters, strict=True))
    if signature.registers == len(pairs):
        return case.parameters
    passed = tuple(piece for parameter, ctype in pairs for piece in _words(parameter, ctype))
    if len(passed) != signature.registers:
        message = f"`{signature.name}` takes so many small structs that only some go in registers"
        raise Unsupported(message, remedy="Pass their fields one by one.")
    return passed


def _words(parameter: Parameter, ctype: CType) -> Iterator[Parameter]:
    if not WORD < ctype.size <= MOST_IN_REGISTERS:
        yield parameter
        return
    fields = list(zip(leaves((parameter,)), ctype.slots, strict=True))
    for word in (0, 1):
        yield Struct(parameter.name, tuple(field for field, (offset, _) in fields if offset // WORD == word))
