"""Points the line tables of Triton's PTX into the user's files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from kernvet.frontends.ptx import line_tables
from kernvet.frontends.sources import alias

_FILE = re.compile(r'^(\s*\.file\s+\d+\s+)"((?:[^"\\]|\\.)*)"(?:\s+"((?:[^"\\]|\\.)*)")?.*', re.MULTILINE)
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_LOC = re.compile(r"^[ \t]*\.loc\s.*\n", re.MULTILINE)


def files_in(ptx: str) -> list[Path]:
    return list(dict.fromkeys(map(_path, _FILE.finditer(ptx))))


def localized(ptx: str, files: Sequence[Path]) -> str:
    """As `line_tables.localize` leaves it, with `files` as the user's."""
    numbers = {os.path.realpath(file): number for number, file in enumerate(files)}

    def renamed(match: re.Match[str]) -> str:
        number = numbers.get(os.path.realpath(_path(match)))
        return f'{match[1]}"{"library" if number is None else alias(number)}"'

    # LLVM counts on from the source line through the lines of an inline asm, of which Triton's loads are made.
    ptx = _INLINE_ASM.sub(lambda block: _LOC.sub("", block[0]), ptx)
    # Comments quote paths, which an artifact must not hold.
    return re.sub(r"[ \t]*//.*", "", line_tables.localize(_FILE.sub(renamed, ptx)))


def _path(match: re.Match[str]) -> Path:
    parts = (part.encode().decode("unicode_escape").encode("latin-1") for part in match.groups("")[1:])
    return Path(*map(os.fsdecode, parts))
