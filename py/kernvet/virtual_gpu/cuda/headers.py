"""CUDA's constants and plain structs, read from the toolkit's headers so that they are those of the program."""

import ctypes
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from kernvet.frontends import cuda_toolkit
from kernvet.support.errors import InputError

_FIELD_TYPES: dict[str, Any] = {"char": ctypes.c_char, "size_t": ctypes.c_size_t, "cudaUUID_t": ctypes.c_char * 16}


@cache
def _text(header: str) -> str:
    home = os.environ.get("KERNVET_CUDA_HOME")
    paths = [Path(home, "include", header)] if home else cuda_toolkit.installed(f"nvidia/cu13/include/{header}")
    if not paths or not paths[0].is_file():
        raise InputError("this header of CUDA is not installed", header, 'Run `pip install "kernvet[cuda]"`.')
    return re.sub(r"(?s)/\*.*?\*/", "", paths[0].read_text(errors="replace"))


@cache
def constants(header: str, prefix: str) -> dict[str, int]:
    """The enumerators that begin with `prefix`, by the rest of their names."""
    found = re.findall(rf"\b{prefix}(\w+)\s*=\s*(0x[\da-fA-F]+|\d+)\s*[,}}]", _text(header))
    return {name: int(number, 16 if "x" in number else 10) for name, number in found}


def name_of(number: int, header: str, prefix: str) -> str:
    """Without the prefix. The number itself, if no enumerator has it."""
    return next((name for name, each in constants(header, prefix).items() if each == number), str(number))


@cache
def version() -> int:
    return int(re.findall(r"#define\s+CUDART_VERSION\s+(\d+)", _text("cuda_runtime_api.h"))[0])


@cache
def struct(name: str) -> type[ctypes.Structure]:
    """One of the runtime's that has no pointer, union or struct in it. Each enum is an int."""
    body = re.findall(rf"struct\s+__device_builtin__\s+{name}\s*\{{([^}}]*)\}}", _text("driver_types.h"))[0]
    fields = []
    for kind, field, length in re.findall(r"(\w+)\s+(\w+)(?:\[(\d+)\])?\s*;", body):
        cell = _FIELD_TYPES.get(kind, ctypes.c_int)
        fields.append((field, cell * int(length) if length else cell))
    return type(name, (ctypes.Structure,), {"_fields_": fields})
