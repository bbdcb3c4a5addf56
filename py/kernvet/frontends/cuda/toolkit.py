"""Finds the pieces of the CUDA toolkit that the `cuda` extra installs."""

import ctypes
import importlib.metadata
import sys
from functools import cache
from pathlib import Path

from kernvet.spec.errors import InputError


def not_installed() -> InputError:
    return InputError("compiling CUDA needs NVRTC, which is not installed", remedy='Run `pip install "kernvet[cuda]"`.')


@cache
def version() -> str:
    try:
        return " ".join(importlib.metadata.version(f"nvidia-cuda-{part}") for part in ("nvrtc", "runtime", "cccl"))
    except importlib.metadata.PackageNotFoundError:
        raise not_installed() from None


def _parts(name: str) -> list[Path]:
    # `nvidia` is a namespace package, whose parts may lie under several entries of the path.
    return [Path(entry, "nvidia", "cu13", name).absolute() for entry in sys.path]


def include_folders() -> list[Path]:
    return [folder for root in _parts("include") for folder in (root, root / "cccl") if folder.is_dir()]


@cache
def load_nvrtc() -> None:
    """cuda.bindings looks only in site-packages, so on PYTHONPATH it would miss ours or take the machine's own."""
    for folder in _parts("lib"):
        if (folder / "libnvrtc.so.13").is_file():
            for library in (*folder.glob("libnvrtc-builtins.so.*"), folder / "libnvrtc.so.13"):
                ctypes.CDLL(str(library))
            return
