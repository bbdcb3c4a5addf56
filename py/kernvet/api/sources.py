"""Quoting the user's source in findings."""

import os
from collections.abc import Iterator
from pathlib import Path

from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.errors import InputError
from kernvet.support.text import read_source, shown


class Sources:
    """Compilers are given short names for files, so that their output holds no absolute path. This finds the files."""

    def __init__(self, kernel: Kernel) -> None:
        self._files = list(_declared_files(kernel))
        self._folders = [*(file.parent for file in self._files), *kernel.includes, Path()]
        self._lines: dict[Path, list[str]] = {}

    def annotate(self, finding: Finding) -> None:
        for site in finding.sites:
            path = self._find(Path(site.file)) if site.file else None
            if path is None:
                continue
            site.file = shown(path)
            lines = self._read(path)
            if 0 < site.line <= len(lines):
                site.text = lines[site.line - 1].strip()

    def _find(self, name: Path) -> Path | None:
        declared = (file for file in self._files if file.parts[-len(name.parts) :] == name.parts)
        nearby = (folder / name for folder in self._folders if os.path.isfile(folder / name))
        return next(declared, None) or next(nearby, None)

    def _read(self, path: Path) -> list[str]:
        if path not in self._lines:
            try:
                text = read_source(path)
            except InputError:
                text = ""
            self._lines[path] = text.split("\n") if text and "\0" not in text else []
        return self._lines[path]


def _declared_files(kernel: Kernel) -> Iterator[Path]:
    if kernel.src is not None:
        yield kernel.src
    yield from (*kernel.srcs, *kernel.hdrs, *kernel.deps)
    for step in kernel.steps:
        yield from _declared_files(step.kernel)
    if kernel.reference is not None:
        yield from _declared_files(kernel.reference)
