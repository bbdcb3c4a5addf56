"""Turns optimised bitcode into a program, in the compiler's block order or in a given one.

Every build starts from the same bitcode, so the blocks keep their numbers and only their order differs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.layout import binary, propeller
from kernvet.layout.binary import Binary
from kernvet.layout.graph import Order
from kernvet.spec.errors import InputError
from kernvet.spec.settings import Deadline
from kernvet.workers import run_tool, tools

# For the compiler that makes the bitcode, too.
CODE_FLAGS = ("-ffunction-sections", "-fno-pie", "-fno-pic")
_BACKEND_FLAGS = (*CODE_FLAGS, "-fno-lto", "-w", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes")
# Lazy binding would put the dynamic linker into the profile.
_LINK_FLAGS = ("-no-pie", "-Qunused-arguments", "-Wl,-z,now", "-Wl,--no-warn-symbol-ordering")


@dataclass(frozen=True)
class Target:
    """A program to lay out: `modules` are bitcode, and `objects` are linked in as they are."""

    name: str
    modules: tuple[bytes, ...]
    objects: tuple[bytes, ...] = ()
    backend_flags: tuple[str, ...] = ("-O2",)
    link_flags: tuple[str, ...] = ()


def build(target: Target, order: Order | None, folder: Path, deadline: Deadline) -> Binary:
    folder.mkdir(parents=True, exist_ok=True)
    backend = [*target.backend_flags, *_BACKEND_FLAGS, "-fbasic-block-address-map"]
    link = [*target.link_flags, *_LINK_FLAGS, f"--ld-path={tools.find('ld.lld')}"]
    if order is not None:
        clusters, symbols = propeller.write(order, folder)
        backend.append(f"-fbasic-block-sections=list={clusters.name}")
        link.append(f"-Wl,--symbol-ordering-file={symbols.name}")
    modules = _write(target.modules, folder, "module", ".bc")
    objects = _write(target.objects, folder, "object", ".o") + [Path(module).stem + ".o" for module in modules]
    _clang([*backend, "-c", *modules], f"generate code for {target.name}", folder, deadline)
    _clang([*objects, *link, "-o", "program"], f"link {target.name}", folder, deadline)
    return binary.read(folder / "program", deadline)


def _write(contents: Sequence[bytes], folder: Path, stem: str, suffix: str) -> list[str]:
    names = [f"{stem}{number}{suffix}" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (folder / name).write_bytes(content)
    return names


def _clang(arguments: Sequence[str], purpose: str, folder: Path, deadline: Deadline) -> None:
    done = run_tool([tools.find("clang"), *arguments], deadline.seconds_left, cwd=folder)
    if done.returncode:
        raise InputError(f"clang cannot {purpose}", remedy="\n  ".join(done.stderr.strip().splitlines()[:6]))
