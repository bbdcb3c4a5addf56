"""Links a kernel's object file into a shared library, and finds the source lines of its addresses."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kernvet.frontends import artifacts
from kernvet.frontends.cc import native_objects
from kernvet.frontends.cc.build import Build
from kernvet.frontends.sources import number_of
from kernvet.spec.proto.finding_pb2 import Site
from kernvet.support import budget, workers
from kernvet.support.errors import InputError
from kernvet.support.workers import scratch

# Code that the entry does not reach may call what it likes: it is dropped before symbols are resolved.
_EXPORTS = "{ global: kernvet_entry; kernvet_watch; local: *; };"
_LINK_FLAGS = ("-shared", "-Qunused-arguments", "-Wl,--gc-sections", "-Wl,-z,defs", "-Wl,-z,now")
_WRAPPED = (
    "malloc",
    "calloc",
    "realloc",
    "aligned_alloc",
    "posix_memalign",
    "free",
    "memcmp",
    "bcmp",
    "memchr",
    "strlen",
)
_NEW_AND_DELETE = ("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm")


@cache
def _folder() -> Path:
    return scratch.new_folder()


def link(build: Build, code: bytes) -> Path:
    libraries = [option for option in build.sources.options if option.startswith(("-l", "-L", "-fopenmp", "-pthread"))]
    # A library of the user's may have been built again since the last check.
    age = str(artifacts.check_number()) if any(option.startswith(("-l", "-L")) for option in libraries) else ""
    folder = _folder() / artifacts.digest([code, age, *libraries])
    library = folder / "kernel.so"
    if library.exists():
        return library
    folder.mkdir(exist_ok=True)
    (folder / "kernel.o").write_bytes(code)
    (folder / "runtime.o").write_bytes(native_objects.runtime())
    (folder / "exports").write_text(_EXPORTS)
    linker = [f"--ld-path={workers.tools.find('ld.lld')}", "-Xlinker", f"--version-script={folder / 'exports'}"]
    # libstdc++ frees the blocks of strings itself, and would leave their red zones behind.
    linker += (f"-Wl,--wrap={name}" for name in _WRAPPED + (() if b"basic_string" in code else _NEW_AND_DELETE))
    inputs: list[Path | str] = [folder / "kernel.o", folder / "runtime.o", *libraries, "-lm", "-pthread"]
    done = workers.run_tool([build.compiler, *_LINK_FLAGS, *linker, *inputs, "-o", library], budget.TOOL_SECONDS)
    if done.returncode:
        if missing := re.search(r"undefined symbol: (.*)", done.stderr):
            remedy = "Define it in `src` or a file that `src` includes, or name its library in `copts`."
            raise InputError(f"`{missing[1]}` is used but not defined", build.place, remedy)
        raise InputError("cannot be linked", build.place, "\n  ".join(done.stderr.splitlines()[:3]))
    return library


def site(build: Build, library: Path, offsets: Sequence[int], role: str) -> Site:
    """The innermost line of the user's among these frames, or else the function's first."""
    number, line = _first_user_line(library, tuple(offsets)) or (build.signature.file, build.signature.line)
    return Site(role=role, file=build.sources.names[number], line=line)


@cache
def _first_user_line(library: Path, offsets: tuple[int, ...]) -> tuple[int, int] | None:
    if not offsets:
        return None
    try:
        symbolizer = workers.tools.find("llvm-symbolizer")
    except InputError:
        return None
    done = workers.run_tool(
        [symbolizer, "--no-debuginfod", f"--obj={library}", *map(hex, offsets)], budget.TOOL_SECONDS
    )
    for file, line in re.findall(r"^(.*):(\d+):\d+$", done.stdout, re.MULTILINE):
        if (number := number_of(file)) is not None and int(line):
            return number, int(line)
    return None
