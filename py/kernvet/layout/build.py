"""Turns optimised bitcode into a program, in the compiler's block order or in a given one.

Every build starts from the same bitcode, so the blocks keep their numbers and only their order differs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kernvet.frontends import artifacts
from kernvet.frontends.cc.build import clang_version
from kernvet.layout import binary, propeller
from kernvet.layout.binary import Binary
from kernvet.layout.graph import Order
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.workers import run_tool, tools

# For the compiler that makes the bitcode, too.
CODE_FLAGS = ("-ffunction-sections", "-fno-pie", "-fno-pic")
_BACKEND_FLAGS = (*CODE_FLAGS, "-fno-lto", "-w", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes")
# Lazy binding would put the dynamic linker into the profile.
_LINK_FLAGS = ("-no-pie", "-Qunused-arguments", "-Wl,-z,now", "-Wl,--no-warn-symbol-ordering", "-Wl,--build-id")


class Buildable(Protocol):
    @property
    def name(self) -> str: ...

    def build(self, order: Order | None, folder: Path, deadline: Deadline) -> Binary: ...


@dataclass(frozen=True)
class Target:
    """A program to lay out: `modules` are bitcode, and `objects` are linked in as they are."""

    name: str
    modules: tuple[bytes, ...]
    objects: tuple[bytes, ...] = ()
    backend_flags: tuple[str, ...] = ("-O2",)
    link_flags: tuple[str, ...] = ()
    # Added to `backend_flags` when there is an order.
    ordering_flags: tuple[str, ...] = ()

    def build(self, order: Order | None, folder: Path, deadline: Deadline) -> Binary:
        folder.mkdir(parents=True, exist_ok=True)
        clusters, symbols = propeller.write(order, folder) if order else (None, None)
        flags = ["-c", *([f"-fbasic-block-sections=list={clusters.name}", *self.ordering_flags] if clusters else [])]
        code = [path.with_suffix(".o") for path in self.generate(flags, folder, deadline)]
        return binary.read(link(self.name, code, self.objects, self.link_flags, symbols, folder, deadline), deadline)

    def generate(self, flags: Sequence[str], folder: Path, deadline: Deadline) -> list[Path]:
        """Runs the back end. Its products lie beside the modules, whose paths are returned."""
        modules = _write(self.modules, folder, "module", ".bc")
        backend = [*self.backend_flags, *_BACKEND_FLAGS, "-fbasic-block-address-map", *flags]
        clang([*backend, *(path.name for path in modules)], f"generate code for {self.name}", deadline, folder)
        return modules


def link(
    name: str,
    code: Sequence[Path],
    objects: Sequence[bytes],
    flags: Sequence[str],
    symbols: Path | None,
    folder: Path,
    deadline: Deadline,
) -> Path:
    inputs = [*_write(objects, folder, "object", ".o"), *code]
    if symbols and (spacers := propeller.spacers(symbols)):
        inputs.insert(0, folder / propeller.SPACERS)
        inputs[0].write_text(spacers)
    order = [f"-Wl,--symbol-ordering-file={symbols}"] if symbols else []
    linker = [*flags, *_LINK_FLAGS, f"--ld-path={tools.find('ld.lld')}", *order]
    clang([*map(str, inputs), *linker, "-o", str(folder / "program")], f"link {name}", deadline)
    return folder / "program"


def clang(arguments: Sequence[str], purpose: str, deadline: Deadline, folder: Path | None = None) -> None:
    argv = [str(tools.find("clang")), *arguments, "-fno-crash-diagnostics", "-fno-color-diagnostics"]
    done = run_tool(argv, deadline.seconds_left, cwd=folder)
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        first = next((number for number, line in enumerate(lines) if "error" in line), 0)
        raise InputError(f"clang cannot {purpose}", remedy="\n  ".join(line[:300] for line in lines[first : first + 6]))


def helper(file: str, *flags: str, epilogue: str = "") -> bytes:
    """The object code of one of this package's C files."""
    source = Path(__file__).with_name(file).read_text() + epilogue

    def produce() -> bytes:
        argv = [str(tools.find("clang")), "-O2", "-w", *flags, "-c", "-x", "c", "-", "-o", "-"]
        done = run_tool(argv, budget.TOOL_SECONDS, input=source, text=False)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().splitlines()[:3]
            raise InputError(f"clang cannot compile kernvet's {file}", remedy="\n  ".join(reason))
        return bytes(done.stdout)

    return artifacts.cached(("layout helper", clang_version(), source, *flags), produce)


def _write(contents: Sequence[bytes], folder: Path, stem: str, suffix: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{stem}{number}{suffix}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths
