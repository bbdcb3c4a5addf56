"""Reads what XLA:GPU dumps about a compilation: its kernels, their launches, and where each value lies."""

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any, TypedDict

from kernvet.executors.xla_plan import Plan

_THUNK = re.compile(r"^[ \t]*(\d+): (\w+)(?:\s*\[.*?\])? *(.*)$", re.MULTILINE)
# The wording differs between releases, but the kernel's name, grid, block and shared bytes come in this order.
_LAUNCH = re.compile(
    r"(?:kernel=)?([\w$]+).*(?:grid|blocks): .(\d+), (\d+), (\d+).*threads\S*: .(\d+), (\d+), (\d+)"
    r".*(?:shared_memory: |shmem_bytes=)(\d+)"
)
_OWNER = re.compile(r'profile_annotation: "(.*)"\s+thunk_id: (\d+)')
_ALLOCATION = re.compile(r"^allocation (\d+):.*\n((?: value: .*\n)*)", re.MULTILINE)
_ASSIGNED = re.compile(r"<(\d+) .*?> \(size=(\d+),offset=(\d+)\)")
_POSITIONS = re.compile(r"^<(\d+) .*>\n positions:\n((?:  .*\n)*)", re.MULTILINE)


class Launch(TypedDict):
    entry: str
    grid: list[int]
    block: list[int]
    shared_bytes: int


class Emitted(TypedDict):
    hlo: str
    ptx: list[str]
    # By instruction, for those that are a single launch and nothing else.
    launches: dict[str, Launch]
    # By instruction, with ` {i}` added for part of a tuple. Values in the same memory have the same text.
    slices: dict[str, str]


def emit(plan: Plan) -> Emitted:
    """Runs in the worker."""
    from kernvet.executors import xla_backend

    with tempfile.TemporaryDirectory(prefix="kernvet-kernels-") as folder:
        options = (*plan.options, ("xla_dump_to", folder), ("xla_dump_emitter_re", "ptx"))
        text = xla_backend.optimized_text(dataclasses.replace(plan, options=options))

        def read(ending: str) -> list[str]:
            return [path.read_text(errors="replace") for path in sorted(Path(folder).glob(f"*{ending}"))]

        thunks, owners, allocations, values = (
            "".join(read(f"{name}.txt"))
            for name in ("thunk_sequence", "thunk_metadata", "buffer-assignment", "buffer-assignment-values")
        )
        return Emitted(
            hlo=text, ptx=read(".ptx"), launches=launches_in(thunks, owners), slices=slices_in(allocations, values)
        )


def launches_in(thunks: str, owners: str) -> dict[str, Launch]:
    names = {int(number): name for name, number in _OWNER.findall(owners)}
    by_owner: dict[str, list[Any]] = {}
    for number, kind, details in _THUNK.findall(thunks):
        by_owner.setdefault(names.get(int(number), ""), []).append(kind.endswith("Kernel") and _LAUNCH.match(details))
    launches = {}
    for owner, (match, *others) in by_owner.items():
        if owner and match and not others:
            numbers = list(map(int, match.groups()[1:]))
            launches[owner] = Launch(entry=match[1], grid=numbers[:3], block=numbers[3:6], shared_bytes=numbers[6])
    return launches


def slices_in(allocations: str, values: str) -> dict[str, str]:
    places = {
        value: f"{allocation}+{offset}:{size}"
        for allocation, lines in _ALLOCATION.findall(allocations)
        for value, size, offset in _ASSIGNED.findall(lines)
    }
    return {
        position.strip(): places[value]
        for value, positions in _POSITIONS.findall(values)
        for position in positions.splitlines()
        if value in places
    }
