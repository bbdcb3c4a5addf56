"""Turns what nvcc and the host's preprocessor print into an error with a place and a remedy."""

import os
import re

from kernvet.frontends.cuda import libraries
from kernvet.frontends.sources import Sources
from kernvet.support.errors import InputError
from kernvet.support.text import shown

_ERROR = re.compile(
    r"^(?:(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<host_line>\d+)(?::\d+)?): |\S.*?)??"
    r"(?:(?:catastrophic |fatal |command-line )?[eE]rror(?: #[\w-]+)?|nvcc (?:fatal|error)) *: (?P<message>.*)",
    re.MULTILINE,
)
_MISSING = re.compile(r"(?P<gcc>.*): No such file or directory|'(?P<clang>.*)' file not found.*")
_SETTINGS = "Check `arch`, `copts`, `defines` and the template arguments."


class EpilogueError(InputError):
    """The fault lies in the text that was put after the user's file."""


def error_from(log: str, sources: Sources, own_file: str) -> InputError:
    error = _ERROR.search(log)
    if error is None:
        return InputError(f"nvcc failed: {log.strip()[:300] or 'it gave no reason'}", sources.names[0], _SETTINGS)
    file, line, message = error["file"] or "", int(error["line"] or error["host_line"] or 0), error["message"].strip()
    numbers = {os.path.realpath(path): number for number, path in enumerate(sources.paths)}
    number = numbers.get(os.path.realpath(file))
    if error[0].startswith("At end of source"):
        number, line, message = 0, sources.texts[0].rstrip("\n").count("\n") + 1, f"{message} at the end of the file"
    elif file == own_file:
        return EpilogueError(message, sources.names[0], _SETTINGS)
    if number is None:
        place, remedy = f"{shown(file)}:{line}" if os.path.isfile(file) else sources.names[0], _SETTINGS
    else:
        place = f"{sources.names[number]}:{line}"
        remedy = "".join(sources.texts[number].split("\n")[line - 1 : line]).strip()[:200]
    if missing := _MISSING.fullmatch(message):
        header = missing["gcc"] or missing["clang"]
        return InputError(f"the header `{header}` is missing", place, libraries.remedy_for_missing(header))
    return InputError(message, place, remedy)
