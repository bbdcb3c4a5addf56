"""The line of host code that made a call. It is noted for every call, and looked at only for a finding."""

import linecache
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

from kernvet.spec.proto.finding_pb2 import Site
from kernvet.support.text import shown

# Gives files and lines, the innermost first.
Caller: TypeAlias = Callable[[], Sequence[tuple[str, int]]]

_LIBRARIES = frozenset({"kernvet", "torch", "triton", "contextlib", "functools", "ctypes", "importlib", "threading"})


def python_caller() -> Caller:
    frame = sys._getframe(1)
    while _is_library(frame.f_globals.get("__name__"), frame.f_code.co_filename):
        if frame.f_back is None:
            return tuple
        frame = frame.f_back
    return partial(tuple, ((frame.f_code.co_filename, frame.f_lineno),))


@cache
def _is_library(module: str | None, file: str) -> bool:
    # Inductor makes its launchers with `exec`, and a worker starts from a string.
    if module is None or file == "<string>":
        return file == "<string>"
    return module.partition(".")[0] in _LIBRARIES and not module.startswith(_GENERATED)


# The modules that Inductor writes are the nearest thing to a launcher that their kernels have.
_GENERATED = "torch._inductor.runtime.compile_tasks."


def sites_of(caller: Caller, role: str) -> list[Site]:
    return [with_source(Site(role=role, file=file, line=line)) for file, line in caller()]


def with_source(site: Site) -> Site:
    """Its file as reports name it, and the text of its line."""
    text = linecache.getline(site.file, site.line).strip() if os.path.isfile(site.file) else ""
    return Site(
        role=site.role,
        file=shown(site.file),
        line=site.line,
        text=text or site.text,
        block=site.block,
        thread=site.thread,
    )
