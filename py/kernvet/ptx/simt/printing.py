"""A kernel's `printf`."""

import re

import numpy as np

from kernvet.ptx.memory.access import load
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import Array

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(\.\*|\.\d*)?(hh|h|ll|l|z|j|t|L|)([diouxXcpeEfFgGaAs%])")
# A GPU's buffer for it is 1 MB, and what does not fit is lost.
_MOST_LINES = 1 << 14


def printed(lanes: Lanes, instruction: Instruction, formats: Array, arguments: Array, lines: list[bytes]) -> Array:
    """Adds a line for each lane. Returns how many arguments each has taken."""
    formats, arguments = (np.broadcast_to(each.view(np.int64), lanes.count) for each in (formats, arguments))
    counts, texts = np.zeros(lanes.count, np.int32), dict[int, bytes]()
    for address in np.unique(formats).tolist():
        chosen = np.flatnonzero(formats == address)
        call = _Call(lanes.subset(chosen), instruction, arguments[chosen])
        pieces = call.pieces(_string(lanes, address), max(0, _MOST_LINES - len(lines)))
        texts.update(zip(chosen.tolist(), map(b"".join, zip(*pieces, strict=True)), strict=False))
        counts[chosen] = call.count
    lines.extend(texts[lane] for lane in sorted(texts))
    return counts


def _string(lanes: Lanes, address: int) -> bytes:
    region = lanes.machine.addresses.find(address)
    if region is None or not 0 <= address - region.base < region.size:
        return b"(null)"
    known = region.contents.known_bytes
    return bytes(known[address - region.base : region.size][: 1 << 16]).partition(b"\0")[0]


class _Call:
    """Lanes that share a format."""

    def __init__(self, lanes: Lanes, instruction: Instruction, arguments: Array) -> None:
        self._lanes, self._instruction, self._arguments = lanes, instruction, arguments
        self._offset = self.count = 0

    def pieces(self, text: bytes, most: int) -> list[list[bytes]]:
        """Each is a list by lane."""
        count, pieces, end = min(most, self._lanes.count), [], 0
        for match in _CONVERSION.finditer(text):
            pieces += [[text[end : match.start()]] * count, self._converted(match, count)]
            end = match.end()
        return [*pieces, [text[end:]] * count]

    def _converted(self, match: re.Match[bytes], count: int) -> list[bytes]:
        flags, width, precision, length, letter = match.groups(b"")
        if letter == b"%":
            return [b"%"] * count
        stars = [self._next("i4")[:count].tolist() for each in (width, precision) if b"*" in each]
        values: list[object]
        if letter == b"s":
            values = [_string(self._lanes, each) for each in self._next("i8")[:count].tolist()]
        elif letter in b"aA":
            values, letter = [each.hex().encode() for each in self._next("f8")[:count].tolist()], b"s"
        elif letter in b"eEfFgG":
            values = self._next("f8")[:count].tolist()
        elif letter == b"p":
            values, letter, flags = self._next("u8")[:count].tolist(), b"x", flags + b"#"
        else:
            kind = "i" if letter in b"di" else "u"
            words = self._next(f"{kind}{4 if length in (b'', b'h', b'hh') else 8}")[:count]
            narrow = 1 if letter == b"c" else {b"h": 2, b"hh": 1}.get(length, words.itemsize)
            values = words.astype(f"{kind}{narrow}").tolist()
        pattern = b"%" + flags + width + precision + letter
        return [(pattern % each).replace(b"0o", b"0", letter == b"o") for each in zip(*stars, values, strict=True)]

    def _next(self, dtype: str) -> Array:
        size = np.dtype(dtype).itemsize
        self._offset += -self._offset % size
        words = load(self._lanes, Access(self._instruction, "", size), self._arguments, self._offset)
        self._offset += size
        self.count += 1
        return np.broadcast_to(np.asarray(words)[0].view(dtype), self._lanes.count)
