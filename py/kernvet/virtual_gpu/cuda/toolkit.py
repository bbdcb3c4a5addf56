"""A CUDA_HOME whose compiler and headers are NVIDIA's, and whose libraries are the virtual GPU's."""

import contextlib
import ctypes
import hashlib
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from kernvet.frontends import cuda_toolkit
from kernvet.support import disk_cache
from kernvet.support.errors import InputError
from kernvet.virtual_gpu.cuda import libraries
from kernvet.virtual_gpu.settings import Settings

_HERE = Path(__file__).parent
_PARTS = ("bin", "include", "nvvm")
_REAL_NVCC = "nvcc.real"


def environment(settings: Settings) -> dict[str, str]:
    """The variables under which builds and programs use the virtual GPU. There are none without nvcc or g++."""
    if not cuda_toolkit.find("nvcc") or not libraries.compiler():
        return {}
    home = _home(settings.capability)
    lists = {"PATH": home / "bin", "LD_LIBRARY_PATH": home / "lib64", "LIBRARY_PATH": home / "lib64"}
    lists["CPLUS_INCLUDE_PATH"] = home / "include"  # conda's PyTorch does not look in CUDA_HOME for headers.
    return {
        **{name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)])) for name, first in lists.items()},
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "KERNVET_CUDA_HOME"), str(home)),
        "CUDACXX": str(home / "bin" / "nvcc"),
        "TORCH_CUDA_ARCH_LIST": f"{settings.capability // 10}.{settings.capability % 10}",
        # PyTorch would otherwise mix these builds with those for a real GPU.
        "TORCH_EXTENSIONS_DIR": os.environ.get("TORCH_EXTENSIONS_DIR") or f"{home}.extensions",
        "KERNVET_PYTHON": sys.executable,
        "KERNVET_PYTHON_HOME": f"{sys.base_prefix}:{sys.base_exec_prefix}",
        "KERNVET_PYTHON_PATH": os.pathsep.join(_import_path()),
        "KERNVET_LIBPYTHON": _libpython(),
    }


def preload(*_: object) -> None:
    """Makes this process use our libraries, once `environment` is applied. It read LD_LIBRARY_PATH as it started."""
    if home := os.environ.get("KERNVET_CUDA_HOME"):
        # PyTorch's CUDA build needs all of NVIDIA's libraries by those names, so there ours only come first.
        names = ("libcuda.so.1",) if cuda_toolkit.installed("torch/lib/libtorch_cuda.so") else libraries.SONAMES
        for name in (libraries.FOR_TORCH, *names):
            ctypes.CDLL(os.path.join(home, "lib64", name), ctypes.RTLD_GLOBAL)


def reclaim_allocator() -> None:
    """Once PyTorch is loaded."""
    if home := os.environ.get("KERNVET_CUDA_HOME"):
        ctypes.CDLL(os.path.join(home, "lib64", libraries.FOR_TORCH)).kernvet_reclaim_allocator()


def _import_path() -> list[str]:
    # Less the working directory, where a project's `random.py` would hide Python's.
    return [*(os.path.abspath(each) for each in sys.path if each and each != os.getcwd()), str(_HERE.parents[2])]


def _libpython() -> str:
    """Empty if there is none. A Python that was moved after it was built has the wrong LIBDIR."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folders = (Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR") or "/usr/lib"))
    return next((str(folder / name) for folder in folders if (folder / name).is_file()), "")


def _home(capability: int) -> Path:
    roots = list(dict.fromkeys(cuda_toolkit.installed("nvidia/cu13")))
    # Installing a package of headers changes the time of their folder.
    parts = [(str(part), part.stat().st_mtime_ns) for root in roots for name in _PARTS for part in root.glob(name)]
    digest = hashlib.sha256(repr((parts, sys.executable)).encode())
    own = [_HERE / "toolkit.py", _HERE / "libraries.py", _HERE / "nvcc.py", *libraries.NATIVE.iterdir()]
    for path in sorted([*own, *(_HERE / "include").rglob("*.h")]):
        digest.update(path.read_bytes())
    name = f"sm_{capability}-{digest.hexdigest()[:12]}"
    folders = [disk_cache.users_folder("cuda")]
    if scratch := os.environ.get("TEST_TMPDIR"):
        folders.append(Path(scratch, "cuda"))
    for folder in map(Path.absolute, folders):
        if (folder / name).is_dir():
            return folder / name
        if disk_cache.is_writable(folder):
            with disk_cache.claim(folder, name, waits=True):
                if not (folder / name).is_dir():
                    _make(folder / name, roots, capability)
            return folder / name
    raise InputError("the CUDA toolkit cannot be laid out here", str(folders[0]), "Set XDG_CACHE_HOME to a folder.")


def _make(home: Path, roots: list[Path], capability: int) -> None:
    """Nobody sees half of it."""
    draft = Path(tempfile.mkdtemp(prefix=".draft", dir=home.parent))
    try:
        for root in roots:
            for part in _PARTS:
                _link_files(root / part, draft / part)
            _link_files(root / "cccl" / "lib" / "cmake", draft / "lib64" / "cmake")
            for path in [
                *root.glob("lib/libnvrtc-builtins*"),
                *root.glob("lib/libnvJitLink*"),
                *root.glob("lib/*devrt.a"),
            ]:
                for name in (path.name, *([path.name.partition(".so")[0] + ".so"] if ".so" in path.name else [])):
                    _link(path, draft / "lib64" / name)
        # Only those that no installed package has. They are copies, since the toolkit may outlive this kernvet.
        for path in (_HERE / "include").rglob("*.h"):
            if not (copy := draft / path.relative_to(_HERE)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        (draft / "lib").symlink_to("lib64")
        (draft / "lib64" / "stubs").mkdir(parents=True)
        (draft / "lib64" / "stubs" / "libcuda.so").symlink_to("../libcuda.so")
        libraries.build(draft / "include", draft / "lib64")
        _write_tools(draft / "bin", home / "bin", capability)
        # Another process may have won, where files cannot be locked.
        with contextlib.suppress(OSError):
            draft.rename(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _link_files(source: Path, folder: Path) -> None:
    """Folders are merged, since each package may have a root of its own."""
    for parent, _, names in os.walk(source, followlinks=True):
        for name in names:
            _link(Path(parent, name), folder / Path(parent).relative_to(source) / name)


def _link(path: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(path.resolve())


def _write_tools(folder: Path, final: Path, capability: int) -> None:
    # nvcc takes the toolkit to be where the link that it is called by lies.
    (folder / "nvcc").rename(folder / _REAL_NVCC)
    shutil.copyfile(_HERE / "nvcc.py", folder / "nvcc.py")
    nvcc = shlex.join([sys.executable, "-IS", str(final / "nvcc.py"), str(final / _REAL_NVCC), str(capability)])
    for name, command in {"nvcc": f'exec {nvcc} "$@"', "__nvcc_device_query": f"printf {capability}"}.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{command}\n")
        (folder / name).chmod(0o755)
