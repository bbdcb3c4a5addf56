"""Takes a module's kernels apart. A library may have thousands, a test launches a few, and parsing takes time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_DECLARATION = re.compile(
    r"^(?=\.(?:visible|weak|extern|common|entry|func|global|const|shared)\s|[ \t]*\.file\s)", re.M
)
_ENTRY = re.compile(r"(?:\.\w+\s+)?\.entry\s+([\w$]+)")
_DEBUG_SECTION = re.compile(r"^[ \t]*\.section\s+\.debug_\w+\s*\{[^}]*\}", re.M)
_LINE_TABLES = re.compile(r"^[ \t]*\.(?:loc|file)\s.*", re.M)


class Split(NamedTuple):
    # Variables, functions and the table of files. With any one kernel after it, it is a module.
    common: str
    kernels: dict[str, str]


def declarations(text: str) -> Iterator[str]:
    """The text in parts, each from one variable or function to the next."""
    part = ""
    for piece in _DECLARATION.split(without_debug_sections(text)):
        part += piece
        # Inline assembly may declare something at the start of a line.
        if part.count("{") <= part.count("}"):
            yield part
            part = ""
    yield part


def split(text: str) -> Split:
    common, kernels = [], {}
    for part in declarations(text):
        if (entry := _ENTRY.match(part)) and part.count("{") == part.count("}") > 0:
            kernels[entry[1]] = part
        else:
            common.append(part)
    # A variable may hold the address of a kernel, and a kernel may launch another.
    if not kernels.keys().isdisjoint(re.findall(r"[\w$]+", _without_comments("".join(common)))):
        return Split(text, {})
    return Split("".join(common), kernels)


def _without_comments(text: str) -> str:
    return re.sub(r"//.*|\".*\"", "", text)


def without_debug_sections(text: str) -> str:
    return _DEBUG_SECTION.sub("", text)


def without_line_tables(text: str) -> str:
    """For ptxas, which would miss the debug sections that they refer to."""
    return _LINE_TABLES.sub("", without_debug_sections(text))
