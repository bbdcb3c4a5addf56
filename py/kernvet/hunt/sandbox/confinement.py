"""The ways to confine a process, and what a confined one is shown of this machine."""

import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path

import kernvet
from kernvet.support import budget, cores, disk_cache
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.text import abridged
from kernvet.support.workers import run_tool
from kernvet.values.compiled import store

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/sys/devices/system/cpu"),
)
_PACKAGE = Path(kernvet.__file__).parent
_MOST_LINKS = 8
# Compiled loops are found again only under the processor's name that they were compiled for.
_INHERITED = ("PATH", "NVCC_CCBIN", "XLA_FLAGS", "OMP_NUM_THREADS", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


class Confinement(StrEnum):
    BUBBLEWRAP = "bubblewrap"
    NAMESPACES = "namespaces"
    NONE = "none"


def choose_confinement(may_do_without: bool) -> Confinement:
    obstacles = []
    for confinement in (Confinement.BUBBLEWRAP, Confinement.NAMESPACES):
        if not (obstacle := obstacle_to(confinement)):
            return confinement
        obstacles.append(f"{confinement}: {obstacle}")
    if may_do_without:
        return Confinement.NONE
    raise InputError(
        f"a model's code needs a sandbox, and none can be made here ({'; '.join(obstacles)})",
        remedy="Install bubblewrap or allow user namespaces. With --allow-unsandboxed it runs with your rights.",
    )


@cache
def obstacle_to(confinement: Confinement) -> str:
    """Why it does not work on this machine, or nothing."""
    if confinement is Confinement.BUBBLEWRAP and not shutil.which("bwrap"):
        return "bwrap is not on PATH"
    with tempfile.TemporaryDirectory(prefix="kernvet-") as scratch:
        try:
            done = run_tool(confined(confinement, [sys.executable, "-S", "-c", ""], Path(scratch)), budget.TOOL_SECONDS)
        except KernvetError as error:
            return error.message
    return (abridged(done.stderr, 200) or f"exit status {done.returncode}") if done.returncode else ""


def confined(confinement: Confinement, command: Sequence[str], scratch: Path, shown: Iterable[Path] = ()) -> list[str]:
    """The command that runs `command` in `scratch`. Even with no confinement, it inherits no secret variable."""
    clean = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in _environment(scratch).items())]
    if confinement is Confinement.NONE:
        return [*clean, *command]
    readable = _outermost([*map(Path, _SYSTEM), *_installation(), *shown])
    if confinement is Confinement.NAMESPACES:
        script = Path(__file__).with_name("namespaces.py")
        return [*clean, sys.executable, "-I", "-S", str(script), str(scratch), *readable, "--", *command]
    return [
        *(*clean, shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
        *("--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"),
        *(word for path in readable for word in ("--ro-bind", path, path)),
        *("--bind", str(scratch), str(scratch), "--chdir", str(scratch)),
        *(word for path in ("/dev", "/proc", "/") for word in ("--remount-ro", path)),
        *("--", *command),
    ]


def _environment(scratch: Path) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        store.SHARED_CACHE: str(scratch / "loops"),
        **{name: str(path) for name, path in _tools().items()},
        **dict.fromkeys(("HOME", "TMPDIR"), str(scratch)),
        "LANG": "C.UTF-8",
        "JAX_PLATFORMS": "cpu",
        cores.VARIABLE: "1",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(map(str, dict.fromkeys([_PACKAGE.parent, *_libraries()]))),
    }


def share_compiled_loops(scratch: Path) -> None:
    """The sandbox cannot read the user's cache, and would compile every loop again."""
    (scratch / "loops").mkdir(exist_ok=True)
    for entry in (entry for folder in store.folders() for entry in disk_cache.entries(folder)):
        shutil.copyfile(entry, scratch / "loops" / entry.name)


def _tools() -> dict[str, Path]:
    """kernvet's variables that name folders, which its checks need."""
    ours = {name: value for name, value in os.environ.items() if name.startswith("KERNVET_") and value}
    unwanted = ("KERNVET_ARTIFACTS", "KERNVET_PUBLIC_DATA")
    return {
        name: Path(value).absolute() for name, value in ours.items() if os.path.isdir(value) and name not in unwanted
    }


def _libraries() -> list[Path]:
    """Folders of installed packages. The others on the path, such as the working directory, may hold anything."""
    folders = [Path(entry).absolute() for entry in (*sys.path, *site.getsitepackages()) if os.path.isdir(entry)]
    return [folder for folder in folders if any(folder.glob("*.dist-info"))]


def _installation() -> Iterator[Path]:
    for folder in (Path(sys.prefix), Path(sys.base_prefix), _PACKAGE, *_libraries(), *_tools().values()):
        yield folder
        yield from _mirrored_by(folder)
    yield from _links_from(Path(sys.executable))


def _mirrored_by(folder: Path) -> Iterator[Path]:
    """Bazel's folders hold only links, each to the same place in another folder."""
    sample = next((Path(root, names[0]) for root, _, names in os.walk(folder) if names), None)
    if sample is not None:
        inside = sample.relative_to(folder).parts
        for target in _links_from(sample):
            if target.parts[-len(inside) - 1 :] == (folder.name, *inside):
                yield target.parents[len(inside) - 1]


def _links_from(path: Path) -> Iterator[Path]:
    for _ in range(_MOST_LINKS):
        if not path.is_symlink():
            break
        path = Path(os.path.normpath(path.parent / path.readlink()))
        yield path
    yield path.resolve()


def _outermost(paths: Iterable[Path]) -> list[str]:
    present = {each for path in paths if path.exists() for each in (Path(os.path.abspath(path)), path.resolve())}
    present.discard(Path("/"))
    return sorted(str(path) for path in present if present.isdisjoint(path.parents))
