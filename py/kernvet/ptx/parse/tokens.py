"""PTX text as a stream of tokens."""

import re

import numpy as np

from kernvet.support.errors import InputError
from kernvet.support.text import LineCounter

_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*|/\*.*?\*/)*+
        ( [A-Za-z_$%](?:[\w$.]|::)*+ | \.(?:\w|::)++
        | \d+\.\d*(?:[eE][-+]?\d+)? | \d+[eE][-+]?\d+ | \d\w*
        | "(?:[^"\\\n]|\\.)*+"? | /\* | << | >> | \S | \Z )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Tokens:
    """The last token is the empty string."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self.text = text
        self._matches = _TOKEN.finditer(text)
        self._lines = LineCounter(text)
        self._advance()

    def _advance(self) -> None:
        match = next(self._matches)
        self.next: str = match[1]
        self.offset = match.start(1)
        if self.next == "/*":
            raise self.error("this comment is never closed", "Check that the file was not cut short.")

    @property
    def line(self) -> int:
        return self._lines.line_at(self.offset)

    def error(self, message: str, remedy: str = "Check the PTX here, or compile it again.") -> InputError:
        return InputError(message, f"{self.path}:{self.line}", remedy)

    def unexpected(self, wanted: str) -> InputError:
        return self.error(
            f"expected {wanted}, but found {repr(self.next[:40]) if self.next else 'the end of the file'}"
        )

    def take(self) -> str:
        word = self.next
        if not word:
            raise self.error("the file ends too early", "Check that it was not cut short.")
        self._advance()
        return word

    def accept(self, word: str) -> bool:
        if self.next != word:
            return False
        self.take()
        return True

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected(repr(word))

    def at_name(self) -> bool:
        return self.next[:1].isalpha() or self.next[:1] in ("_", "$", "%")

    def name(self) -> str:
        if not self.at_name():
            raise self.unexpected("a name")
        return self.take()

    def number(self) -> int | float | np.floating:
        word = self.next.lower()
        try:
            value = _number(word)
        except (ValueError, OverflowError):
            raise self.unexpected("a number") from None
        self.take()
        return value

    def integer(self) -> int:
        if not self.next.isascii() or not self.next[:1].isdigit() or not isinstance(value := self.number(), int):
            raise self.unexpected("an integer")
        return value

    def skip_past(self, word: str) -> None:
        while self.take() != word:
            pass

    def rest_of_line(self) -> list[str]:
        """Takes the next token and all others on its line."""
        line, words = self.line, []
        while self.next and self.line == line:
            words.append(self.take())
        return words


def _number(word: str) -> int | float | np.floating:
    if not word[:1].isdigit() or not word.isascii():
        raise ValueError(word)
    if word.startswith("0f") and len(word) == 10:
        return np.uint32(int(word[2:], 16)).view(np.float32)
    if word.startswith("0d") and len(word) == 18:
        return np.uint64(int(word[2:], 16)).view(np.float64)
    if not word.startswith("0x") and ("." in word or "e" in word):
        return float(word)
    digits = word.removesuffix("u")
    value = int(digits, 8) if digits.startswith("0") and digits.isdigit() else int(digits, 0)
    if value >= 2**64:
        raise OverflowError(word)
    return value
