"""A cursor over HLO text, which knows its names, brackets and shapes."""

import math
import re

from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.support.errors import InputError
from kernvet.support.text import LineCounter

# These two take in the rest of the text if they are never closed. Otherwise each opening would be a new search.
COMMENT = re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_OPEN_STRING = r'"(?:[^"\\]++|\\.?)*+"?'

NAME = re.compile(r"%?([A-Za-z_][\w.\-]*)")
STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
BLANK = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
MAX_RANK, MAX_CELLS, MAX_TUPLE_DEPTH = 64, 2**63 - 1, 100

_LONG_NUMBER = re.compile(r"\d(?<!\d\d)\d{999}")
_BRACKET = re.compile(rf"{_OPEN_STRING}|{COMMENT.pattern}|[(){{}}\[\]]", re.DOTALL)
_WORDS_IN_QUOTES = re.compile(rf'(?!"-?\d+"){_OPEN_STRING}', re.DOTALL)
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_BARE = re.compile(r'(?:[^\s,(){}\[\]"/]|/(?![/*]))++')
_CONTINUATION = re.compile(r"[ \t]+(?=\{)|(?<=\])[ \t]+(?=[-\d]|true\b|false\b|inf\b|nan\b)")
_ARRAY = re.compile(r"([a-z]\w*)\s*\[([^\]]*)\](?:\s*\{([\d,\s]*)(?::([^}]*))?\})?")
_ELEMENT = re.compile(r"pred|token|opaque|[su](1|2|4|8|16|32|64)|bf16|f(16|32|64)|f[468]e\dm\d\w*|c64|c128")
_DIMENSION = re.compile(r"(<=)?\s*(\d+)|\?")


class Scanner:
    def __init__(self, text: str, path: str) -> None:
        self.text = text
        self.path = path
        self.position = 0
        self._lines = LineCounter(text)
        self._arrays: dict[str, ArrayShape] = {}
        self.move_to(0)

    @property
    def line(self) -> int:
        return self.line_at(self.position)

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def line_at(self, position: int) -> int:
        return self._lines.line_at(max(0, min(position, len(self.text) - 1)))

    def move_to(self, position: int) -> None:
        """Rests on the first thing from there that is neither blank nor a comment."""
        blank = BLANK.match(self.text, position)
        self.position = blank.end() if blank else position

    def error(self, message: str, remedy: str = "") -> InputError:
        return InputError(message, f"{self.path}:{self.line}", remedy)

    def expected(self, what: str) -> InputError:
        rest = self.text[self.position : self.position + 30].partition("\n")[0]
        found = f"`{rest if rest.isprintable() else ascii(rest)[1:-1]}`" if rest else "the end of the file"
        return self.error(f"expected {what}, found {found}")

    def sees(self, symbol: str) -> bool:
        return self.text.startswith(symbol, self.position)

    def sees_pattern(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self.text, self.position) is not None

    def take(self, symbol: str) -> bool:
        found = self.sees(symbol)
        if found:
            self.move_to(self.position + len(symbol))
        return found

    def take_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self._check_numbers(match[0])
            self.move_to(match.end())
        return match

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self.expected(f"`{symbol}`")

    def name(self, what: str) -> str:
        match = self.take_pattern(NAME)
        if not match:
            raise self.expected(what)
        return match[1]

    def bracketed(self) -> str:
        """The text inside the bracket that opens here."""
        start, end = self.position, self._after_bracket(self.position)
        self.move_to(end)
        return self.text[start + 1 : end - 1]

    def attribute_value(self) -> str:
        start = end = self.position
        while True:
            if self.text[end : end + 1] in _CLOSERS:
                end = self._after_bracket(end)
            elif part := (
                _BARE.match(self.text, end) or STRING.match(self.text, end) or _CONTINUATION.match(self.text, end)
            ):
                end = part.end()
            else:
                break
        if end == start:
            raise self.expected("the attribute's value")
        value = self.text[start:end]
        self._check_numbers(value)
        self.move_to(end)
        return value if '"' in value else COMMENT.sub("", value)

    def sees_shape(self) -> bool:
        return self.sees("(") or self.sees_pattern(_ARRAY)

    def shape(self, depth: int = 0) -> Shape:
        if self.take("("):
            if depth >= MAX_TUPLE_DEPTH:
                raise self.error(f"tuples are nested too deeply: the limit is {MAX_TUPLE_DEPTH}")
            parts: list[Shape] = []
            while not self.take(")"):
                if parts:
                    self.expect(",")
                parts.append(self.shape(depth + 1))
            return tuple(parts)
        match = _ARRAY.match(self.text, self.position)
        if not match:
            raise self.expected("a shape such as f32[2,3]")
        if match[0] not in self._arrays:
            self._arrays[match[0]] = self._array(match)
        self.move_to(match.end())
        return self._arrays[match[0]]

    def _array(self, match: re.Match[str]) -> ArrayShape:
        self._check_numbers(match[0])
        element, sizes, order, details = match.groups()
        if not _ELEMENT.fullmatch(element):
            raise self.error(f"`{element}` is not an element type", "Types are spelt like f32, bf16, s32, u8 and pred.")
        dims = []
        for size in COMMENT.sub("", sizes).split(",") if sizes.strip() else ():
            if not (dimension := _DIMENSION.fullmatch(size.strip())):
                raise self.error(f"`{size.strip()}` is not the size of a dimension, in {element}[{sizes}]")
            dims.append(int(dimension[2] or 0))
        layout = None if order is None else tuple(map(int, re.findall(r"\d+", order)))
        if layout is not None and sorted(layout) != list(range(len(dims))):
            raise self.error(f"the layout of {match[0]} must name each dimension once")
        return self.checked(ArrayShape(element, tuple(dims), layout, details or "", "<=" in sizes or "?" in sizes))

    def checked(self, array: ArrayShape) -> ArrayShape:
        if array.rank > MAX_RANK or (extent := math.prod(filter(None, array.dims))) > MAX_CELLS:
            raise self.error(f"the shape is larger than the limit of 2**63 - 1 elements in {MAX_RANK} dimensions")
        # An empty array passes every later check of size, yet numpy must count the bytes of its other dimensions.
        if 0 in array.dims and extent >= 2**59:
            raise self.error("the other dimensions of an empty array must multiply to less than 2**59")
        return array

    def _check_numbers(self, text: str) -> None:
        """Python refuses to convert very long ones. Those within a string are mostly not numbers at all."""
        if _LONG_NUMBER.search(text) and _LONG_NUMBER.search(_WORDS_IN_QUOTES.sub("", text)):
            raise self.error("a number has 1,000 digits or more")

    def _after_bracket(self, start: int) -> int:
        closers = []
        for match in _BRACKET.finditer(self.text, start):
            symbol = match[0]
            if symbol in _CLOSERS:
                closers.append(_CLOSERS[symbol])
            elif len(symbol) == 1:
                if symbol != closers.pop():
                    break
                if not closers:
                    return match.end()
        self.position = start
        raise self.error(f"the `{self.text[start]}` here is never closed")
