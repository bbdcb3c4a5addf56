"""A compiled kernel, once it is loaded."""

from functools import cached_property
from pathlib import Path

import triton

from kernvet import ptx
from kernvet.frontends.ptx import line_tables, ptxas
from kernvet.frontends.triton import source_lines
from kernvet.frontends.triton.build import assembler
from kernvet.support.errors import InputError

_TRITON = Path(triton.__file__).parent


class Binary:
    def __init__(self, name: str, text: str) -> None:
        self.name, self._text = name, text

    @cached_property
    def module(self) -> ptx.Module:
        """An instruction from Triton's own library takes the line that called it."""
        files = [file for file in source_lines.files_in(self._text) if not file.is_relative_to(_TRITON)]
        text = line_tables.with_files(source_lines.localized(self._text, files), list(map(str, files)))
        return ptx.parse(text, f"{self.name}.ptx")

    @cached_property
    def usage(self) -> ptxas.Usage:
        if (tool := assembler(self.module.capability)) is None:
            raise InputError("Triton's ptxas is missing, which counts a kernel's registers", self.name, "Reinstall it.")
        return ptxas.usage_of(tool, self.module, self.name)
