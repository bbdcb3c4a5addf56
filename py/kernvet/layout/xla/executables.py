"""Reads and replaces the machine code in a serialised XLA:CPU executable.

It is a header after its length, and then a message whose field 1 is XLA's CompilationResultProto.
"""

from collections.abc import Iterator, Sequence

from kernvet.support.errors import Unsupported

_RESULT, _SYMBOLS, _OBJECTS = 1, 7, 8
_SYMBOL_TYPE, _SYMBOL_NAME, _KERNEL = 1, 2, b"\x01"
_CONTENTS = 1
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}

# A number, a wire type and the value's bytes.
_Field = tuple[int, int, bytes]


class Executable:
    def __init__(self, serialized: bytes) -> None:
        try:
            length, start = _read_varint(serialized, 0)
            self._header, self._outer = serialized[: start + length], list(_fields(serialized[start + length :]))
            self._result = list(_fields(_values(self._outer, _RESULT)[0]))
            self.objects = [_values(list(_fields(each)), _CONTENTS)[0] for each in _values(self._result, _OBJECTS)]
            symbols = [list(_fields(each)) for each in _values(self._result, _SYMBOLS)]
            # The others are the comparators of sorts.
            self.kernels = [
                _values(each, _SYMBOL_NAME)[0].decode() for each in symbols if _values(each, _SYMBOL_TYPE) == [_KERNEL]
            ]
        except (IndexError, KeyError, ValueError):
            raise Unsupported("this jaxlib stores executables in a form that kernvet cannot read") from None

    def with_object(self, code: bytes) -> bytes:
        """Serialised, with one object file that defines all the symbols."""
        kept = [field for field in self._result if field[0] != _OBJECTS]
        first = [field for field in _fields(_values(self._result, _OBJECTS)[0]) if field[0] != _CONTENTS]
        result = _message([*kept, (_OBJECTS, _BYTES, _message([(_CONTENTS, _BYTES, code), *first]))])
        return self._header + _message([(n, kind, result if n == _RESULT else old) for n, kind, old in self._outer])


def _values(fields: Sequence[_Field], number: int) -> list[bytes]:
    return [value for found, _, value in fields if found == number]


def _fields(data: bytes) -> Iterator[_Field]:
    position = 0
    while position < len(data):
        key, start = _read_varint(data, position)
        if key & 7 == _VARINT:
            position = _read_varint(data, start)[1]
        elif key & 7 == _BYTES:
            length, start = _read_varint(data, start)
            position = start + length
        else:
            position = start + _FIXED_SIZES[key & 7]
        yield key >> 3, key & 7, data[start:position]


def _message(fields: Sequence[_Field]) -> bytes:
    return b"".join(
        _varint(number << 3 | kind) + (_varint(len(value)) if kind == _BYTES else b"") + value
        for number, kind, value in fields
    )


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        shift, position = shift + 7, position + 1
    return value | data[position] << shift, position + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
