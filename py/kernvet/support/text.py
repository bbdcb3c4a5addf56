"""Reading users' text files, and wording messages about what is in them."""

import codecs
import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernvet.support.errors import InputError

MAX_FILE_BYTES = 1 << 30
# Text takes many times its size in memory once it is parsed, and what people write more than what programs do.
MAX_TEXT_BYTES, MAX_CODE_BYTES = 256 << 20, 16 << 20

_LONGEST_NAME = 200
_NOT_UNICODE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def require_file(path: Path, most: int | None = None) -> None:
    """Raises InputError, suggesting a neighbour, unless `path` is a regular file of at most so many bytes."""
    try:
        if path.is_file():
            if most is not None and path.stat().st_size > most:
                raise InputError(f"the file is larger than the limit of {most >> 20:,} MiB", shown(path))
            return
        if path.exists():
            raise InputError("not a regular file", shown(path), "Name a file, not a folder or a device.")
        neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", shown(path)) from None
    raise InputError("no such file", shown(path), did_you_mean(path.name, neighbours) or "Check the path.")


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    require_file(path, most)
    try:
        with fitting_in_memory(shown(path)):
            return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", shown(path)) from None


@contextlib.contextmanager
def fitting_in_memory(place: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError("the file is too large for the memory that there is", place) from None


def decode(data: bytes) -> str:
    """Text with plain newlines. Bytes that are not UTF-8, usually in comments, become U+FFFD."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def read_source(path: Path | str) -> str:
    with fitting_in_memory(shown(path)):
        return decode(read_bytes(Path(path), MAX_TEXT_BYTES))


def read_code(path: Path) -> str:
    """C, C++, CUDA or Python. A compiler would stop reading at a NUL, and blame something else."""
    text = decode(read_bytes(path, MAX_CODE_BYTES))
    if "\0" in text:
        place = f"{shown(path)}:{LineCounter(text).line_at(text.index(chr(0)))}"
        raise InputError("not a text file: it holds a NUL byte", place, "Name a source file, saved as UTF-8.")
    return text


class LineCounter:
    """The line of each position in a text. It is quick while positions come roughly in order."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._line = text, 0, 1

    def line_at(self, position: int) -> int:
        count = self._text.count
        self._line += count("\n", self._position, position) - count("\n", position, self._position)
        self._position = position
        return self._line


def below(folder: Path, path: Path) -> Path | None:
    """`path` from `folder`, if it is in it. `Path.relative_to` takes quadratic time on a path of many parts."""
    depth = len(folder.parts)
    return Path(*path.parts[depth:]) if path.parts[:depth] == folder.parts else None


def shown(path: Path | str) -> str:
    """A path as a message gives it: relative, if it is below the working directory."""
    with contextlib.suppress(OSError):
        path = below(Path.cwd(), Path(path)) or path
    return str(path).encode(errors="surrogateescape").decode(errors="replace")


def is_unicode(text: str) -> bool:
    return not _NOT_UNICODE.search(text)


def require_unicode(name: str) -> None:
    """For a path that a report or a reproducer must hold exactly."""
    if not is_unicode(name):
        raise InputError("the name is not valid UTF-8", shown(name), "Rename it, or use a UTF-8 locale.")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:_LONGEST_NAME].lower(), by_lower_case, n=1, cutoff=0.7)
    return f"Did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A remedy for a word that is not among `choices`."""
    choices = list(choices)
    listing = f"Choose from {', '.join(choices[:24])}." if choices else ""
    return did_you_mean(word, choices) or " ".join(filter(None, [listing, otherwise]))


def printable(text: str) -> str:
    """Quoted text must not drive the reader's terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def abridged(text: str, limit: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
