"""Saves one launch, with the memory that it found, as a folder for `kernvet replay`."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from google.protobuf import json_format

from kernvet.spec.dtypes import PRED, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.reproducer_pb2 import SavedAllocation, SavedLaunch
from kernvet.support import archives
from kernvet.support.errors import Undecided
from kernvet.support.files import move_to_free_name, write_atomically
from kernvet.virtual_gpu.bindings import Binding
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Launch

FORMAT_VERSION = 1
MANIFEST, PTX, MEMORY = "launch.json", "kernel.ptx", "memory.npz"
_MOST_BYTES = 1 << 30

Saver: TypeAlias = Callable[[Path, Finding], None]


class Snapshot:
    """Unless it `is_copied`, it must be saved before the launch is committed."""

    def __init__(self, launch: Launch, binding: Binding, memory: Memory, is_copied: bool) -> None:
        self.launch = launch
        self.allocations: list[tuple[int, int, tuple[int, int], str, bool, str]] = []
        self.arrays: dict[str, Array] = {}
        for number, each in enumerate(binding.allocations.values()):
            self.allocations.append(
                (each.address, each.size, each.slot, each.label, bool(each.freed), memory.symbol_of(each))
            )
            self.arrays[f"data{number}"] = each.data.copy() if is_copied else each.data
            if each.validity:
                defined = each.validity.defined
                self.arrays[f"defined{number}"] = np.zeros(0, PRED) if defined is None else defined.copy()


def save(snapshot: Snapshot, out: Path, finding: Finding) -> None:
    """Sets `finding.reproducer`."""
    if sum(array.nbytes for array in snapshot.arrays.values()) > _MOST_BYTES:
        raise Undecided(f"the launch has more than {_MOST_BYTES >> 30} GiB of memory")
    launch = snapshot.launch
    manifest = SavedLaunch(
        format_version=FORMAT_VERSION,
        entry=launch.entry,
        grid=launch.grid,
        block=launch.block,
        shared_bytes=launch.shared_bytes,
        parameters=launch.parameters,
        names=launch.names,
        element_bytes=launch.element_bytes,
        allocations=[
            SavedAllocation(address=address, size=size, slot=slot, label=label, is_freed=is_freed, variable=variable)
            for address, size, slot, label, is_freed, variable in snapshot.allocations
        ],
        finding=finding,
        lacks_grid_barrier=not launch.is_cooperative,
    )
    draft = out / f".{uuid.uuid4().hex}.draft"
    try:
        write_atomically(draft / MEMORY, archives.packed(snapshot.arrays))
        write_atomically(draft / PTX, launch.module.text)
        write_atomically(draft / MANIFEST, json_format.MessageToJson(manifest, preserving_proto_field_name=True) + "\n")
        finding.reproducer = str(move_to_free_name(draft, out / finding.kind))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
