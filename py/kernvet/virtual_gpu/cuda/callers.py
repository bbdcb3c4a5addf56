"""The C++ line that made a call. Return addresses are noted each time, and looked up only for a finding."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from kernvet.frontends import symbols
from kernvet.support import budget, workers
from kernvet.support.errors import KernvetError
from kernvet.virtual_gpu.callers import Caller, python_caller

_MOST_FRAMES = 48
_FIXED_ADDRESS = b"\x02\x00"
_NOT_THE_USERS = re.compile(r"/(lib(python|ffi|c[.-]|torch|c10|cud|cublas|stdc\+\+)|_ctypes|ld-)[^/]*$")
_LIBRARY_SOURCE = re.compile(r"/(sm_\d+-[0-9a-f]+|site-packages/(torch|nvidia)|usr)/(.*/)?include/|\.stub\.c$")
_backtrace = ctypes.PyDLL(None).backtrace


def here(kernel: str = "") -> Caller:
    """With the Python line that called the C++, if any did. `kernel` is the symbol of one that is being launched."""
    frames = (ctypes.c_uint64 * _MOST_FRAMES)()
    _backtrace(frames, _MOST_FRAMES)
    return partial(_lines, bytes(frames), kernel, python_caller())


def _lines(frames: bytes, kernel: str, outer: Caller) -> Sequence[tuple[str, int]]:
    return [*_native_line(frames, kernel), *outer()]


@cache
def _native_line(frames: bytes, kernel: str) -> list[tuple[str, int]]:
    # nvcc gives a kernel a host function of the same name, which calls a stub, which launches.
    wrapper, is_after_stub = _stem(kernel), False
    for function, file, line in _frames(memoryview(frames).cast("Q")):
        if "__device_stub_" in function:
            is_after_stub = True
        elif is_after_stub and _stem(function) == wrapper:
            is_after_stub = False
        elif line and not _LIBRARY_SOURCE.search(file):
            return [(file, line)]
    return []


def _stem(symbol: str) -> str:
    return symbols.source_name(symbol).partition("<")[0].rpartition("::")[2]


def _frames(addresses: Sequence[int]) -> Iterator[tuple[str, str, int]]:
    """Inlined ones too, the innermost first."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    rows = [line.replace("-", " ", 1).split(maxsplit=6) for line in lines]
    mappings = [(int(row[0], 16), int(row[1], 16), row[6]) for row in rows if row[6:]]
    for address in addresses:
        file = next((name for low, high, name in mappings if low <= address < high), "")
        if file.startswith("/") and not _NOT_THE_USERS.search(file) and file != str(Path(sys.executable).resolve()):
            base = min(low for low, _, name in mappings if name == file)
            # A return address is that of the instruction after the call.
            yield from _looked_up(file, address - 1 - (0 if ctypes.string_at(base + 16, 2) == _FIXED_ADDRESS else base))


@cache
def _looked_up(file: str, offset: int) -> list[tuple[str, str, int]]:
    # GNU's gives the wrong name to a function that clang has inlined.
    tool = shutil.which("llvm-addr2line") or "addr2line"
    try:
        text = workers.run_tool([tool, "-fie", file, hex(offset)], budget.SLOW_TOOL_SECONDS).stdout
    except KernvetError:
        return []
    return [(name, source, int(line or 0)) for name, source, line in re.findall(r"(.*)\n(.*):(?:(\d+)|\?).*\n", text)]
