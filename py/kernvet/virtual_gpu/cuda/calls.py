"""What the functions of the C interfaces are written with. An annotation gives a parameter's C type."""

import ctypes
import itertools
import struct
import threading
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeAlias, TypeVar

# A plain `int` is 64 bits with no sign: a pointer, a handle or a size.
Int: TypeAlias = Annotated[int, ctypes.c_int32]
Unsigned: TypeAlias = Annotated[int, ctypes.c_uint32]
Long: TypeAlias = Annotated[int, ctypes.c_int64]
Text: TypeAlias = Annotated[bytes, ctypes.c_char_p]

FUNCTIONS: dict[str, Callable[..., int | None]] = {}
_Function = TypeVar("_Function", bound=Callable[..., int | None])
_Item = TypeVar("_Item")
_handles = itertools.count(0x7000_0000, 16)


class Dim3(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_uint32) for axis in "xyz"]

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z


class Failure(Exception):
    """A call fails as it would on a GPU. `name` is that of the error, less `cudaError`."""

    def __init__(self, name: str, reason: str = "") -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason


class _Call(threading.local):
    """The one that this thread is making."""

    name = ""
    # Whether the program was compiled for a default stream per thread.
    has_own_default = False


CALL = _Call()


def exports(*names: str) -> Callable[[_Function], _Function]:
    """Names leave out endings such as `_v2` and `_ptsz`. A function that returns None succeeds.

    It may leave out parameters at the end.
    """

    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def require(condition: object, error: str = "InvalidValue", reason: str = "") -> None:
    if not condition:
        raise Failure(error, reason)


def read(address: int, layout: str) -> tuple[Any, ...]:
    """`layout` is as for `struct`, with C's alignment."""
    require(address)
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def words(address: int, count: int) -> tuple[int, ...]:
    return read(address, f"{count}Q") if count else ()


def write(address: int, layout: str, *values: object) -> None:
    require(address)
    ctypes.memmove(address, data := struct.pack(layout, *values), len(data))


def write_if_asked(address: int, layout: str, *values: object) -> None:
    if address:
        write(address, layout, *values)


_texts: dict[str, bytes] = {}


def text_address(text: str) -> int:
    """Of a C string that lasts."""
    return ctypes.cast(ctypes.c_char_p(_texts.setdefault(text, text.encode())), ctypes.c_void_p).value or 0


class Handles(Generic[_Item]):
    """Objects that a program holds by a number. No number is used twice, so a stale one is an error."""

    def __init__(self, error: str = "InvalidResourceHandle") -> None:
        self.items: dict[int, _Item] = {}
        self._error = error

    def add(self, item: _Item) -> int:
        self.items[handle := next(_handles)] = item
        return handle

    def __getitem__(self, handle: int) -> _Item:
        require(handle in self.items, self._error, "the handle is not one, or was destroyed")
        return self.items[handle]

    def remove(self, handle: int) -> _Item:
        item = self[handle]
        del self.items[handle]
        return item
