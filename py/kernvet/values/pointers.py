"""Structs and pointers that Python and compiled code share.

Compiled code that takes only addresses costs nothing to call, and can call other such code through a table.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import intrinsic

# In a struct, Python sees such a field as an address, and compiled code indexes it.
Bytes: TypeAlias = Annotated[Any, "uint8"]
Halves: TypeAlias = Annotated[Any, "uint16"]
Words: TypeAlias = Annotated[Any, "int32"]
Longs: TypeAlias = Annotated[Any, "int64"]

_word_at = ctypes.c_int64.from_address
_Struct = TypeVar("_Struct", bound="Struct")


class Struct(ctypes.Structure):
    """Every field is an int64 or a pointer."""

    @property
    def address(self) -> int:
        return ctypes.addressof(self)

    def point(self, field: str, array: Array) -> Array:
        """Keeps the array alive for as long as the field points at it."""
        self.__dict__[field] = array
        setattr(self, field, address_of(array))
        return array

    def array(self, field: str) -> Array:
        return self.__dict__[field]  # type: ignore[no-any-return]

    def grow(self, field: str, length: int) -> int:
        """Makes the array at least this long, with zeros at its end. Returns its length."""
        if len(old := self.array(field)) < length:
            self.point(field, np.zeros(max(length, 4 * len(old)), old.dtype))[: len(old)] = old
        return len(self.array(field))


def struct(cls: type[_Struct]) -> type[_Struct]:
    """Lays out the annotated fields."""
    cls._fields_ = [(name, ctypes.c_int64) for name in cls.__annotations__]
    return cls


def address_of(array: Array) -> int:
    """The field after the object's header, which numpy's C interface fixes. `array.ctypes` is five times as slow."""
    return _word_at(id(array) + object.__basicsize__).value


class _Cast:
    """For compiled code: from an address to a pointer, by numba's name for a type, or to a struct."""

    def __init__(self, target: str | tuple[tuple[str, str], ...]) -> None:
        self._target = target

    def __fingerprint__(self) -> object:
        return self._target

    @cached_property
    def _numba_type_(self) -> Any:
        from numba import extending, types
        from numba.core.registry import cpu_target

        def pointer(name: str) -> Any:
            return types.CPointer(getattr(types, name)) if name else types.int64

        if isinstance(self._target, str):
            target = pointer(self._target)
        else:
            fields = [(name, {"type": pointer(kind), "offset": 8 * at}) for at, (name, kind) in enumerate(self._target)]
            # numba would ask numpy for its size, which knows no pointers.
            record = type("Struct", (types.Record,), {"dtype": np.dtype([(name, "i8") for name, _ in fields])})
            extending.register_model(record)(extending.models.RecordModel)
            target = record(fields, 8 * len(fields), True)

        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return builder.inttoptr(operands[0], context.get_value_type(target))

        self._kept = extending.intrinsic(lambda context, address: (target(types.int64), generate))
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(self._kept)


def viewer(cls: type[_Struct]) -> Callable[[int], _Struct]:
    """For compiled code: a function from an address to the struct that lies there."""
    fields = tuple((name, getattr(hint, "__metadata__", ("",))[0]) for name, hint in cls.__annotations__.items())
    return cast(Callable[[int], _Struct], _Cast(fields))


bytes_at, halves_at, words_at, longs_at = (
    cast(Callable[[int], Any], _Cast(name)) for name in ("uint8", "uint16", "int32", "int64")
)


@intrinsic("i8(i8, i8, i8, i8)")
def _call(builder: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """For compiled code: calls the function at an address."""
    from llvmlite import ir

    pointer = builder.inttoptr(function, ir.FunctionType(first.type, [first.type] * 3).as_pointer())
    return builder.call(pointer, (first, second, third))


call: Callable[[int, int, int, int], int] = _call
