"""The little of an x86-64 ELF file that layout needs."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

ALLOCATED, EXECUTABLE = 2, 4
FUNCTION = 2
_SYMBOLS, _RELOCATIONS, _NO_BITS = 2, 4, 8
_LOADED = 1
_STUB_BYTES = 16


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    data: bytes
    link: int
    info: int
    alignment: int
    address: int = 0


class Symbol(NamedTuple):
    name: str
    type: int
    is_global: bool
    # 0 if it is not defined here.
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: Symbol
    addend: int


class Elf:
    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def sections(self) -> list[Section]:
        [start], (count, names) = struct.unpack_from("<Q", self._data, 40), struct.unpack_from("<HH", self._data, 60)
        headers = list(struct.iter_unpack("<IIQQQQIIQQ", self._data[start : start + 64 * count]))
        return [
            Section(
                _string(self._data, headers[names][4] + name),
                kind,
                flags,
                bytes(size) if kind == _NO_BITS else self._data[offset : offset + size],
                link,
                info,
                max(1, alignment),
                address,
            )
            for name, kind, flags, address, offset, size, link, info, alignment, _ in headers
        ]

    @cached_property
    def symbols(self) -> list[Symbol]:
        return [
            Symbol(_string(self.sections[table.link].data, name), info & 15, info >> 4 != 0, section, value, size)
            for table in self.sections
            if table.type == _SYMBOLS
            for name, info, _, section, value, size in struct.iter_unpack("<IBBHQQ", table.data)
        ]

    def relocations(self, section: int) -> Iterator[Relocation]:
        for table in self.sections:
            if table.type == _RELOCATIONS and table.info == section:
                for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", table.data):
                    yield Relocation(offset, kind, self.symbols[symbol], addend)

    @property
    def stubs(self) -> dict[int, str]:
        """The functions of shared libraries, by their addresses in the PLT as lld makes it."""
        named = {section.name: section for section in self.sections}
        if not named.keys() >= {".plt", ".rela.plt", ".dynsym"}:
            return {}
        first = named[".plt.sec"].address if ".plt.sec" in named else named[".plt"].address + _STUB_BYTES
        names = [name for (name,) in struct.iter_unpack("<I20x", named[".dynsym"].data)]
        strings = self.sections[named[".dynsym"].link].data
        return {
            first + _STUB_BYTES * number: _string(strings, names[symbol])
            for number, (symbol,) in enumerate(struct.iter_unpack("<12xI8x", named[".rela.plt"].data))
            if symbol
        }

    @property
    def build_id(self) -> bytes:
        """Empty if it has none."""
        return next((section.data[16:] for section in self.sections if section.name == ".note.gnu.build-id"), b"")

    @property
    def segments(self) -> list[tuple[range, int]]:
        """For each loaded one, its offsets in the file and its address."""
        [start], [count] = struct.unpack_from("<Q", self._data, 32), struct.unpack_from("<H", self._data, 56)
        headers = struct.iter_unpack("<IIQQQQQQ", self._data[start : start + 56 * count])
        return [(range(at, at + size), address) for kind, _, at, address, _, size, _, _ in headers if kind == _LOADED]


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.index(0, offset)].decode(errors="replace")
