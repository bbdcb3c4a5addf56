"""Finds the pieces of the CUDA toolkit that the `cuda` extra installs."""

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


def include_folders() -> list[Path]:
    # `nvidia` is a namespace package, whose parts may lie under several entries of the path.
    roots = [Path(entry, "nvidia", "cu13", "include").absolute() for entry in sys.path]
    return [folder for root in roots for folder in (root, root / "cccl") if folder.is_dir()]
