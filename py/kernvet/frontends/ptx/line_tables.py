"""Rewrites the line tables of compiled PTX, so that every instruction points into the user's files."""

import re
from collections.abc import Sequence

from kernvet.frontends.sources import number_of

_FILE = re.compile(r'^[ \t]*\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?.*\n', re.MULTILINE)
_LOC = re.compile(r"^[ \t]*\.loc\s+(\d+\s+\d+\s+\d++)(?:.*inlined_at\s+(\d+\s+\d+\s+\d+))?+.*\n", re.MULTILINE)
_DEBUG_SECTION = re.compile(r"^[ \t]*\.section\s+\.debug_\w+\s*\{[^}]*\}", re.MULTILINE)


def localize(ptx: str) -> str:
    """Drops the file table, and numbers the user's files as `Sources` does.

    An instruction from any other file, such as a library's header, takes the line that called it.
    """
    numbers = {int(index): number_of(name or path) for index, path, name in _FILE.findall(ptx)}
    callers: dict[tuple[int, ...], str] = {}

    def own_line(position: tuple[int, ...]) -> str:
        file, line, column = position
        number = numbers.get(file)
        return "" if number is None or line == 0 else f"\t.loc\t{number + 1} {line} {column}\n"

    def rewrite(match: re.Match[str]) -> str:
        position = tuple(map(int, match[1].split()))
        directive = own_line(position)
        if not directive and match[2]:
            caller = tuple(map(int, match[2].split()))
            directive = callers[position] = own_line(caller) or callers.get(caller, "")
        return directive

    return _LOC.sub(rewrite, _FILE.sub("", _DEBUG_SECTION.sub("", ptx)))


def with_files(ptx: str, names: Sequence[str]) -> str:
    """Gives localized PTX a file table again."""
    escaped = (re.sub(r'["\\\n]', lambda match: f"\\{ord(match[0]):03o}", name) for name in names)
    return ptx + "".join(f'\n.file {number} "{path}"' for number, path in enumerate(escaped, 1)) + "\n"
