"""A compiled kernel, once it is loaded."""

import re
from functools import cached_property, lru_cache
from pathlib import Path

import triton

from kernvet import ptx
from kernvet.frontends.ptx import line_tables, ptxas
from kernvet.frontends.triton import source_lines
from kernvet.frontends.triton.build import assembler
from kernvet.support.errors import InputError

_TRITON = Path(triton.__file__).parent
# Triton keeps every config that it has tried, and a large one takes tens of megabytes once it has run.
_MOST_PARSED = 128
_START_OF_FUNCTION = "// %bb.0:\n"
_GUARDED_LOAD = re.compile(r"@%p\d+\s+ld\.shared\S*\s+([^\[;]*)\[")
_REGISTER_TYPES = {"rs": "b16", "r": "b32", "rd": "b64"}


class Binary:
    def __init__(self, name: str, text: str) -> None:
        self.name, self._text = name, text

    @property
    def module(self) -> ptx.Module:
        return _parsed(self.name, self._text)

    @cached_property
    def usage(self) -> ptxas.Usage:
        if (tool := assembler(self.module.capability)) is None:
            raise InputError("Triton's ptxas is missing, which counts a kernel's registers", self.name, "Reinstall it.")
        return ptxas.usage_of(tool, self.module, self.name)


@lru_cache(maxsize=_MOST_PARSED)
def _parsed(name: str, text: str) -> ptx.Module:
    """An instruction from Triton's own library takes the line that called it."""
    files = [file for file in source_lines.files_in(text) if not file.is_relative_to(_TRITON)]
    text = source_lines.localized(_with_idle_lanes_set(text), files)
    return ptx.parse(line_tables.with_files(text, list(map(str, files))), f"{name}.ptx")


def _with_idle_lanes_set(text: str) -> str:
    """In Triton's reductions only some lanes load a partial result, all shuffle it, and the others' sums are dropped.

    The executor would run each launch three more times to see that they are. With NaN in those lanes, once shows it.
    """
    head, *functions = text.split(_START_OF_FUNCTION)
    for function in functions:
        registers = sorted(set(re.findall(r"%(r[sd]?)(\d+)", " ".join(_GUARDED_LOAD.findall(function)))))
        moves = "".join(f"mov.{_REGISTER_TYPES[kind]} %{kind}{number}, -1;\n" for kind, number in registers)
        head += moves + function
    return head
