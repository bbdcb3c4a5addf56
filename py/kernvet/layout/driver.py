"""Makes a program of a C or C++ kernel, and workloads of its inputs."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernvet.executors.native.arena import Arena, Region, from_bytes, to_bytes
from kernvet.frontends.cc.build import ENTRY_POINTER
from kernvet.frontends.cc.program import CcProgram
from kernvet.frontends.cc.signature import MOST_IN_REGISTERS, WORD, CType, Signature, Sort, pack
from kernvet.layout.build import CODE_FLAGS, Target, helper
from kernvet.layout.workload import ROUNDS, Workload, first_difference
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind

Inputs = Mapping[str, Array]

CALL = "kernvet_call"
OUTPUTS = "outputs"
_POISON = 0xFF
# Buffers have fixed addresses, clear of the program, its heap and valgrind, so that both builds see the same.
FIRST_ADDRESS = 1 << 33
_LINK_OPTIONS = ("-l", "-L", "-fopenmp", "-pthread", "-fsanitize")


class Memory(NamedTuple):
    address: int
    contents: bytes
    # Whether it must be restored before the kernel runs again.
    is_initialized: bool
    is_output: bool


def target_of(program: CcProgram) -> Target:
    """The driver reaches the kernel through a pointer in another file, so nothing is inlined into it."""
    build = program.build
    options = build.sources.options
    language = ["--driver-mode=g++"] if build.is_cpp else []
    libraries = [option for option in options if option.startswith(_LINK_OPTIONS)]
    return Target(
        name=program.signature.name,
        modules=(build.compile((*CODE_FLAGS, "-fno-lto", "-g0", "-emit-llvm", "-c")),),
        objects=(helper("driver.c", "-fno-inline", epilogue=_call_text(program.signature)),),
        backend_flags=("-O2", "-fdata-sections", *(option for option in options if option.startswith("-O"))),
        # What the entry does not reach is dropped, and may call anything.
        link_flags=(*language, "-Wl,--wrap=main", "-Wl,--gc-sections", *libraries, "-lm"),
    )


def _call_text(signature: Signature) -> str:
    """Each argument is a struct of words, which the x86-64 ABI passes just as it does the real type."""
    numbers = range(len(signature.parameters))
    lines = [f"struct p{number} {{ {_words(ctype)} }};" for number, ctype in enumerate(signature.parameters)]
    lines += [
        f"struct arguments {{ {' '.join(f'struct p{n} p{n};' for n in numbers)} }};",
        f"extern void (*const {ENTRY_POINTER})({', '.join(f'struct p{n}' for n in numbers)});",
        f"void {CALL}(const void *bytes) {{",
        "  const struct arguments *arguments = bytes;",
        f"  {ENTRY_POINTER}({', '.join(f'arguments->p{n}' for n in numbers)});",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _words(ctype: CType) -> str:
    members = []
    for word in range(-(-ctype.size // WORD)):
        floats = all(slot.sort is Sort.FLOAT for offset, slot in ctype.slots if offset // WORD == word)
        members.append(f"{'double' if floats and ctype.size <= MOST_IN_REGISTERS else 'uint64_t'} word{word};")
    return " ".join(members)


@dataclass(frozen=True, kw_only=True)
class KernelWorkload(Workload):
    case: Case = field(compare=False)

    def difference(self, output: str, before: bytes, after: bytes) -> Finding:
        arena = Arena(self.case)
        regions = _output_regions(self.case, arena)
        per_call = sum(map(_bytes_used, regions))
        start = first_difference(before, after) // per_call * per_call
        memories = [np.zeros(arena.size, np.uint8) for _ in range(2)]
        for region in regions:
            size = _bytes_used(region)
            for memory, data in zip(memories, (before, after), strict=True):
                memory[region.start : region.start + size] = np.frombuffer(data, np.uint8, size, start)
            start += size
        for buffer in self.case.outputs:
            one, two = (arena.cells(buffer, memory) for memory in memories)
            unequal = np.any(one != two, axis=-1)
            if unequal.any():
                index = tuple(map(int, np.unravel_index(np.argmax(unequal), buffer.shape)))
                values = [from_bytes(cells[index], buffer.dtype) for cells in (one, two)]
                message = f"{buffer.name}[{', '.join(map(str, index))}] was {values[0]}, then {values[1]}"
                return Finding(kind=Kind.WRONG_VALUE, message=message, buffer=buffer.name, index=index)
        return Finding(kind=Kind.WRONG_VALUE, message="bytes in the gaps of a view differ")


def workload_of(program: CcProgram, name: str, calls: Sequence[Inputs], file: Path) -> KernelWorkload:
    case, arena = program.case, Arena(program.case)
    outputs = _output_regions(case, arena)
    given = [buffer for buffer in case.buffers if buffer.is_input or buffer.fill is not None]
    initialized = [arena.region_of(buffer) for buffer in given]
    written = []
    for number, inputs in enumerate(calls):
        base = FIRST_ADDRESS + number * arena.size
        addresses = {buffer.name: base + arena.first_cell(buffer) for buffer in case.buffers}
        parameters = zip(case.parameters, program.signature.parameters, strict=True)
        arguments = b"".join(pack(parameter, ctype, addresses, inputs) for parameter, ctype in parameters)
        memory = np.full(arena.size, _POISON, np.uint8)
        for buffer in given:
            contents = inputs[buffer.name] if buffer.is_input else np.array(buffer.fill)
            arena.cells(buffer, memory)[...] = to_bytes(contents, buffer.dtype)
        regions = [
            Memory(
                base + each.start,
                memory[each.start :][: _bytes_used(each)].tobytes(),
                each in initialized,
                each in outputs,
            )
            for each in arena.regions.values()
        ]
        written.append((arguments, regions))
    write_calls(file, written)
    return KernelWorkload(name, (str(file), OUTPUTS, ROUNDS), (OUTPUTS,), CALL, case=case)


def write_calls(file: Path, calls: Sequence[tuple[bytes, Sequence[Memory]]]) -> None:
    """In the form that driver.c reads. Each call has as many bytes of arguments, and as many regions."""
    with file.open("wb") as stream:
        stream.write(struct.pack("<3Q", len(calls), *map(len, calls[0])))
        for arguments, regions in calls:
            stream.write(arguments)
            for each in regions:
                stream.write(struct.pack("<4Q", each.address, len(each.contents), each.is_initialized, each.is_output))
            stream.writelines(each.contents for each in regions)


def _output_regions(case: Case, arena: Arena) -> list[Region]:
    holding_outputs = [arena.region_of(buffer) for buffer in case.outputs]
    return [region for region in arena.regions.values() if region in holding_outputs]


def _bytes_used(region: Region) -> int:
    return region.buffer.extent * region.buffer.dtype.itemsize
