"""Builds backend.cc against the PyTorch that is being imported, and loads it."""

import ctypes
import hashlib
import os
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

from kernvet.support import budget, disk_cache, workers
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically

# Names a library that `build` has made already.
VARIABLE = "KERNVET_TORCH_BACKEND"
_SOURCE = Path(__file__).with_name("backend.cc")
_loaded: list[ctypes.CDLL] = []


def build(torch: Path, target: Path) -> None:
    """`torch` is the package's folder."""
    compiler = os.environ.get("CXX") or "c++"
    # conda keeps the headers in its environment's own folder.
    include = torch / ("include" if (torch / "include/ATen").is_dir() else "../../../../include")
    with workers.scratch.folder() as folder:
        flags = ["-std=c++20", "-O2", "-shared", "-fPIC", f"-I{include}", f"-L{torch / 'lib'}"]
        command = [*compiler.split(), *flags, str(_SOURCE), "-lc10", "-ltorch_cpu", "-o", "backend.so"]
        try:
            done = workers.run_tool(command, budget.SLOW_TOOL_SECONDS, cwd=folder)
        except InputError as error:
            remedy = "The virtual GPU needs a C++ compiler for PyTorch. Install g++, or set CXX."
            raise InputError(error.message, error.place, remedy) from None
        if done.returncode:
            first = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
            remedy = "It needs PyTorch 2.9 or later, and a compiler for C++20."
            raise InputError(f"cannot build the virtual GPU for this PyTorch: {first}", str(torch), remedy)
        write_atomically(target, (folder / "backend.so").read_bytes())


def _built(torch: Path) -> Path:
    name = hashlib.sha256(_SOURCE.read_bytes() + (torch / "version.py").read_bytes()).hexdigest()[:32]
    if not disk_cache.is_writable(folder := disk_cache.users_folder("pytorch")):
        folder = workers.scratch.new_folder()
    if not (target := folder / f"{name}.so").is_file():
        with disk_cache.claim(folder, name, waits=True):
            if not target.is_file():
                build(torch, target)
    return target


def load(spec: ModuleSpec) -> None:
    """Before `torch._C`, which keeps the first hooks for CUDA that it finds."""
    torch = Path(spec.origin or "").parent
    path = os.environ.get(VARIABLE) or _built(torch)
    # conda's is a link, and finds what it needs beside its target.
    ctypes.CDLL(str((torch / "lib/libtorch_cpu.so").resolve()))
    _loaded.append(ctypes.PyDLL(str(path)))


@cache
def library() -> ctypes.CDLL:
    loaded = _loaded[0]
    loaded.kernvet_current_stream.restype = loaded.kernvet_next_freed.restype = ctypes.c_int64
    loaded.kernvet_resize.restype, loaded.kernvet_resize.argtypes = ctypes.c_bool, (ctypes.c_void_p, ctypes.c_size_t)
    return loaded
