"""One native run, inside a worker. Each is forked, so it starts from the library's initial state."""

import ctypes
import mmap
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kernvet.executors.native.arena import Arena, to_bytes
from kernvet.frontends.cc.build import ENTRY_POINTER
from kernvet.frontends.cc.signature import MOST_IN_REGISTERS, WORD, CType, Signature, Sort, pack
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError

BAD_ACCESS = -1
# Of an array that is no argument.
OVERRUN = -2
AFTER_FREE = -3
# Undefined behaviour after which there is no code to run.
DEAD_END = -4
_NO_ADDRESS_SPACE = 97
_PROT_NONE = 0


class _Watch(ctypes.Structure):
    """`struct watch` of watch.c."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("arena", "arena_bytes", "allowed", "writers")),
        *((name, ctypes.c_int64) for name in ("stop", "signal_code", "is_write")),
        ("address", ctypes.c_uint64),
        ("frames", ctypes.c_int64 * 32),
        ("returned", ctypes.c_int64),
        ("poison", ctypes.c_int64),
        ("undefined", ctypes.c_char * 40),
        ("undefined_frames", ctypes.c_int64 * 32),
    )


@dataclass(frozen=True)
class Stop:
    """Why the function did not return."""

    # A signal, one of the reasons above, or 0 if it called `exit`.
    reason: int
    exit_status: int
    signal_code: int
    is_write: bool
    address: int
    # The address, in bytes from the start of the arena.
    position: int
    frames: tuple[int, ...]


@dataclass
class Run:
    stop: Stop | None = None
    # By buffer: the bytes of each cell afterwards, and (in the checked build) the last store to it, or 0.
    cells: dict[str, Array] = field(default_factory=dict)
    writers: dict[str, Array] = field(default_factory=dict)
    # The position of a byte outside every buffer that has changed.
    stray: int | None = None
    # The first check for undefined behaviour that failed, and where.
    undefined: str = ""
    undefined_frames: tuple[int, ...] = ()


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    # The first backtrace loads the unwinder, which a signal handler must not have to do.
    libc.backtrace((ctypes.c_void_p * 1)(), 1)
    return libc


def _shared(count: int, dtype: type[np.generic]) -> Array:
    """Zeros that a forked child writes for its parent to read."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize), dtype)


def run(
    library: Path,
    signature: Signature,
    case: Case,
    inputs: Mapping[str, Array],
    poison: int,
    cpu_seconds: float,
    calls: int = 1,
) -> Run:
    """Each call starts with the same buffers, but with the static variables that the one before has left."""
    arena = Arena(case)
    memory, writers = _shared(arena.size, np.uint8), _shared(arena.size, np.uint32)
    allowed = _shared(arena.size, np.uint8)
    for region in arena.regions.values():
        memory[region.start : region.end] = poison
    for buffer in case.buffers:
        arena.cells(buffer, allowed)[...] = 1
        if buffer.is_input or buffer.fill is not None:
            start = inputs[buffer.name] if buffer.is_input else np.array(buffer.fill)
            arena.cells(buffer, memory)[...] = to_bytes(start, buffer.dtype)
    watch = _Watch.from_buffer(_shared(ctypes.sizeof(_Watch), np.uint8))
    watch.arena, watch.arena_bytes = memory.ctypes.data, arena.size
    watch.allowed, watch.writers = allowed.ctypes.data, writers.ctypes.data
    watch.poison = poison
    addresses = {buffer.name: watch.arena + arena.first_cell(buffer) for buffer in case.buffers}
    arguments = [
        _argument(ctype, pack(parameter, ctype, addresses, inputs))
        for parameter, ctype in zip(case.parameters, signature.parameters, strict=True)
    ]
    spans = [memory[region.start : region.end] for region in arena.regions.values()]

    def work(function: Any) -> None:
        for _ in range(calls - 1):
            saved = [span.copy() for span in spans]
            function(*arguments)
            for span, contents in zip(spans, saved, strict=True):
                span[...] = contents
        function(*arguments)

    _guard(arena, watch.arena)
    status = _in_child(library, watch, ctypes.CFUNCTYPE(None, *map(type, arguments)), work, calls * cpu_seconds)
    result = Run(undefined=watch.undefined.decode(), undefined_frames=tuple(filter(None, watch.undefined_frames)))
    if not watch.returned:
        result.stop = _stop(watch, status)
        return result
    for buffer in case.buffers:
        result.cells[buffer.name] = arena.cells(buffer, memory).copy()
        result.writers[buffer.name] = np.asarray(arena.cells(buffer, writers).max(-1))
    for region in arena.regions.values():
        span = slice(region.start, region.end)
        if (changed := np.flatnonzero((memory[span] != poison) & (allowed[span] == 0))).size:
            result.stray = region.start + int(changed[0])
    return result


def _argument(ctype: CType, data: bytes) -> Any:
    """A value that the x86-64 ABI passes as it does `ctype`: a word of floats goes in a vector register."""
    words: list[Any] = [ctypes.c_uint64] * (len(data) // WORD)
    if len(data) <= MOST_IN_REGISTERS:
        for word in range(len(words)):
            if all(slot.sort is Sort.FLOAT for offset, slot in ctype.slots if offset // WORD == word):
                words[word] = ctypes.c_double
    return (words[0] if len(words) == 1 else _struct(tuple(words))).from_buffer_copy(data)


@cache
def _struct(words: tuple[Any, ...]) -> Any:
    return type("Words", (ctypes.Structure,), {"_fields_": [(f"word{n}", word) for n, word in enumerate(words)]})


def _guard(arena: Arena, base: int) -> None:
    edges = [0, *(edge for region in arena.regions.values() for edge in (region.start, region.end)), arena.size]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        _libc().mprotect(ctypes.c_void_p(base + start), ctypes.c_size_t(end - start), _PROT_NONE)


def _in_child(library: Path, watch: _Watch, prototype: Any, work: Callable[[Any], None], cpu_seconds: float) -> int:
    complaints, complain = os.pipe()
    child = os.fork()
    if child == 0:
        _call(library, watch, prototype, work, cpu_seconds, complain)
    os.close(complain)
    with open(complaints, "rb") as stream:
        complaint = stream.read().decode(errors="replace")
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == _NO_ADDRESS_SPACE:
        raise InputError(
            "the sanitizer cannot reserve its shadow memory", remedy="Lift the limit that `ulimit -v` sets."
        )
    if complaint:
        raise InputError(f"the compiled kernel cannot be loaded: {complaint}", remedy="Check the libraries in `copts`.")
    return status


def _call(
    library: Path, watch: _Watch, prototype: Any, work: Callable[[Any], None], cpu_seconds: float, complain: int
) -> NoReturn:
    try:
        try:
            loaded = ctypes.CDLL(str(library))
        except OSError as error:
            os.write(complain, str(error).encode(errors="replace"))
            raise
        os.close(complain)
        function = prototype(ctypes.c_uint64.in_dll(loaded, ENTRY_POINTER).value)
        loaded.kernvet_watch(ctypes.byref(watch), ctypes.c_int64(max(1, int(cpu_seconds * 1e6))))
        work(function)
        watch.returned = 1
    finally:
        os._exit(0)


def _stop(watch: _Watch, status: int) -> Stop:
    return Stop(
        reason=watch.stop or max(0, -status),
        exit_status=status,
        signal_code=watch.signal_code,
        is_write=bool(watch.is_write),
        address=watch.address,
        position=watch.address - watch.arena,
        frames=tuple(frame for frame in watch.frames if frame),
    )
