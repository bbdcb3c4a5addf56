"""Where the blocks of a linked program lie, from its block address map."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.workers import run_tool, tools


@dataclass(frozen=True, slots=True)
class PlacedBlock:
    id: int
    address: int
    size: int
    falls_through: bool = False
    returns: bool = False
    is_landing_pad: bool = False


@dataclass(frozen=True)
class PlacedFunction:
    """Each section is a run of adjacent blocks. The first begins with the entry."""

    name: str
    sections: tuple[tuple[PlacedBlock, ...], ...]

    @property
    def blocks(self) -> list[PlacedBlock]:
        return [block for section in self.sections for block in section]


@dataclass(frozen=True)
class Binary:
    """`functions` are those with an address map, by address."""

    path: Path
    functions: tuple[PlacedFunction, ...]


def read(path: Path, deadline: Deadline) -> Binary:
    done = run_tool(
        [tools.find("llvm-readobj"), "--bb-addr-map", "--elf-output-style=JSON", path], deadline.seconds_left
    )
    if done.returncode:
        raise InputError("cannot be read as a program", str(path), done.stderr.strip()[-300:])
    functions = [_function(entry["Function"]) for entry in json.loads(done.stdout)[0].get("BBAddrMap", [])]
    if not functions:
        raise InputError("has no block address map", str(path), "Compile it with -fbasic-block-address-map.")
    return Binary(path, tuple(sorted(functions, key=lambda function: function.sections[0][0].address)))


def _function(entry: dict[str, Any]) -> PlacedFunction:
    if "BB Ranges" not in entry:
        raise InputError("this llvm-readobj is too old", remedy="Use LLVM 22, and set KERNVET_LLVM to its prefix.")
    sections = (
        tuple(_block(block, section["Base Address"]) for block in section["BB Entries"])
        for section in entry["BB Ranges"]
    )
    return PlacedFunction(entry["Name"], tuple(sections))


def _block(entry: dict[str, Any], base: int) -> PlacedBlock:
    return PlacedBlock(
        id=entry["ID"],
        address=base + entry["Offset"],
        size=entry["Size"],
        falls_through=entry["CanFallThrough"],
        returns=entry["HasReturn"] and not entry["HasTailCall"],
        is_landing_pad=entry["IsEHPad"],
    )
