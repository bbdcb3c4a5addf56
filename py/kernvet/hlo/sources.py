"""The lines of the traced program that instructions came from, as metadata records them."""

import codecs
import re
from pathlib import Path

from kernvet.hlo.module import Module
from kernvet.hlo.scanner import STRING, Scanner

_HEADING = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)\b(?!\s*[({])")
_ROW = re.compile(rf"\b(\d+)\s+({STRING.pattern}|\{{[^}}]*\}})")
_FIELD = re.compile(rf"\b(\w+)=({STRING.pattern}|\d+)")


def unquote(text: str) -> str:
    """XLA escapes strings as C does, a byte at a time."""
    escaped = text[1:-1].encode(errors="replace")
    return codecs.decode(escaped, "unicode_escape", "replace").encode("latin-1", "replace").decode(errors="replace")


class SourceTables:
    """The tables of files and stack frames that follow a module's first line."""

    def __init__(self, scanner: Scanner) -> None:
        self._rows: dict[tuple[str, str], str] = {}
        while heading := scanner.take_pattern(_HEADING):
            while row := scanner.take_pattern(_ROW):
                self._rows[heading[1], row[1]] = row[2]

    def source_of(self, metadata: str) -> tuple[str, int] | None:
        fields = dict(_FIELD.findall(metadata))
        file, line = fields.get("source_file"), fields.get("source_line", "")
        if file is None:
            frame = self._fields("StackFrames", fields.get("stack_frame_id", ""))
            location = self._fields("FileLocations", frame.get("file_location_id", ""))
            file, line = self._rows.get(("FileNames", location.get("file_name_id", ""))), location.get("line", "")
        return (unquote(file), int(line)) if file and line.isdigit() else None

    def _fields(self, table: str, row: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._rows.get((table, row), "")))


def place_at_sources(module: Module, folder: Path, fallback: tuple[str, int]) -> None:
    """Makes places name the traced program, for HLO text that the user never sees.

    Relative file names start from `folder`. A library function's instructions take the line of its first call.
    """
    inherited = {module.entry: fallback}
    for computation in reversed(module.computations):
        for instruction in computation.instructions:
            source = instruction.source
            file, line = (str(folder / source[0]), source[1]) if source else inherited.get(computation, fallback)
            instruction.place = instruction.place._replace(file=file, line=line)
            for callee in instruction.callees:
                inherited.setdefault(callee, (file, line))
