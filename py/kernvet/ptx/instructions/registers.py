"""Special registers that come from the launch or the clock. Those that identify a thread are in `grid`."""

from collections.abc import Callable
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np

from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import SPECIAL_REGISTERS, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import Array

# A launch has no clusters, which is to say that each block is a cluster of its own.
_OF_CLUSTERS: dict[str, Callable[[Batch], Array | int]] = {
    **{f"%{n}clusterid.{axis}": SPECIAL_REGISTERS[f"%{n}ctaid.{axis}"] for n in ("", "n") for axis in "xyz"},
    **dict.fromkeys(("%cluster_ctarank", *(f"%cluster_ctaid.{axis}" for axis in "xyz")), lambda batch: 0),
    **dict.fromkeys(("%cluster_nctarank", *(f"%cluster_nctaid.{axis}" for axis in "xyz")), lambda batch: 1),
}
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_TICKS_PER_READING = 1 << 20
# The halves of a pointer to the counter that a cooperative launch gives `grid.sync()`.
_WORKSPACE_SHIFTS = {"%envreg1": 32, "%envreg2": 0}
_WORKSPACE_BYTES = 8
# Tiles of several warps synchronise and reduce in shared memory that the driver reserves.
_RESERVED_BYTES = 1024

_hidden_regions: WeakKeyDictionary[object, dict[str, tuple[Batch, Region]]] = WeakKeyDictionary()


def has_clusters(lanes: Lanes) -> bool:
    """Whether the kernel asks to be launched in clusters of several blocks."""
    frame = lanes.frame
    while frame.caller is not None:
        frame = frame.caller
    directives = frame.code.flow.function.directives
    return max(directives.get("reqnctapercluster") or (2 if "explicitcluster" in directives else 1,)) > 1


def _readings(batch: Batch) -> "count[int]":
    return count(_TICKS_PER_READING, _TICKS_PER_READING)


def _hidden_region(lanes: Lanes, name: str, space: str, size: int) -> Region:
    """Memory that the driver provides. Each batch gets a new one, at the same address."""
    machine = lanes.machine
    made = _hidden_regions.setdefault(machine, {})
    batch, old = made.get(name, (None, None))
    if old is not None and batch is machine.batch:
        return old
    owner, copies = (Owner.BLOCK, machine.batch.blocks) if space == "shared" else (Owner.LAUNCH, 1)
    region = Region(machine.domain, name, space, size, owner, copies)
    region.is_initialized = True
    if old is None:
        machine.addresses.place(region)
    else:
        machine.addresses.replace(old, region)
    made[name] = machine.batch, region
    return region


def read_special(lanes: Lanes, name: str, instruction: Instruction) -> Array | None:
    """None if there is no such register, or it is not modelled."""
    machine = lanes.machine
    by_lane = SPECIAL_REGISTERS.get(name) or (None if has_clusters(lanes) else _OF_CLUSTERS.get(name))
    if by_lane is not None:
        value = np.asarray(machine.state(by_lane))
        return value[lanes.index] if value.ndim else value.reshape(1)
    if name == "%dynamic_smem_size":
        return np.array([machine.case.shared_bytes])
    if name in _WORKSPACE_SHIFTS:
        workspace = _hidden_region(lanes, "the grid's barrier", "global", _WORKSPACE_BYTES)
        return np.array([workspace.base >> _WORKSPACE_SHIFTS[name]])
    if name == "%reserved_smem_offset_1":
        return np.array([_hidden_region(lanes, "scratch of cooperative groups", "shared", _RESERVED_BYTES).base])
    if name in _CLOCKS:
        machine.doubt("the result may depend on the time", instruction)
        # Kernels wait for the cycle counter, whereas the timer only paces loops that wait for something else.
        machine.changes += name.startswith("%clock")
        return np.array([next(machine.state(_readings))])
    return None
