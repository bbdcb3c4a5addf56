"""The ways in which a check or a run ends early. Each is shown as a message, never a traceback."""

from typing import Self

_LONGEST_PART = 4000


class KernvetError(Exception):
    """`place` is `file:line`, an attribute or a name; `remedy` says what to do next."""

    def __init__(self, message: str, place: str = "", remedy: str = "") -> None:
        super().__init__(message, place, remedy)
        self.message = message
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        place, message, remedy = map(_clipped, (self.place, self.message, self.remedy))
        text = f"{place}: {message}" if place else message
        return f"{text}\n  {remedy}" if remedy else text

    def detached(self) -> Self:
        """To be kept as a value. Its traceback would keep every frame alive, with its arrays, in a reference cycle."""
        self.__context__ = self.__cause__ = None
        return self.with_traceback(None)


def _clipped(text: str) -> str:
    """Messages quote the input, in which one word may be of any length."""
    return text if len(text) <= _LONGEST_PART else f"{text[: _LONGEST_PART // 2]} ... {text[-_LONGEST_PART // 2 :]}"


class InputError(KernvetError):
    """The user's declaration, file or set-up is wrong. Exit status 2."""


class NoDevice(InputError):
    """The executor's device or driver is missing. No `allow_unknown` excuses it."""


class Unsupported(KernvetError):
    """A valid construct that kernvet does not model. The verdict is `unsupported`."""


class Undecided(KernvetError):
    """A budget ran out, or a value had to be known and was not. The verdict is `unknown`."""


class InternalError(KernvetError):
    """A bug in kernvet. Exit status 4."""
