"""Finds the CUDA toolkit that the `cuda` extra installs."""

import sys
from functools import cache
from pathlib import Path

from kernvet.support import workers
from kernvet.support.errors import InputError


def installed(name: str) -> list[Path]:
    """Each copy of a file or folder on the import path. NVIDIA's packages may lie under several of its entries."""
    return [path for entry in sys.path if (path := Path(entry, name).absolute()).exists()]


def find(tool: str) -> Path | None:
    return next(iter(installed(f"nvidia/cu13/bin/{tool}")), None)


def nvcc() -> Path:
    if path := find("nvcc"):
        return path
    raise InputError("compiling CUDA needs nvcc, which is not installed", remedy='Run `pip install "kernvet[cuda]"`.')


@cache
def version(tool: Path) -> str:
    return str(workers.run_tool([tool, "--version"], 60).stdout)
