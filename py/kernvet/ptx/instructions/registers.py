"""Special registers that come from the launch or the clock. Those that identify a thread are in `grid`."""

from itertools import count

import numpy as np

from kernvet.ptx.cfg.analyses import analyses_of
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import SPECIAL_REGISTERS, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.exploration import GRID_BARRIER
from kernvet.spec.dtypes import Array
from kernvet.support.errors import Undecided

CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_TICKS_PER_READING = 1 << 20
# The halves of a pointer to the counter that a cooperative launch gives `grid.sync()`.
_WORKSPACE_SHIFTS = {"%envreg1": 32, "%envreg2": 0}
_WORKSPACE_BYTES = 8
# Tiles of several warps synchronise and reduce in shared memory that the driver reserves.
_RESERVED_BYTES = 1024


def _of_cluster(lanes: Lanes, name: str) -> Array | int | None:
    machine, (kind, _, letter) = lanes.machine, name.partition(".")
    values: dict[str, Array | int]
    if letter in ("x", "y", "z"):
        axis = "xyz".index(letter)
        length, place = machine.cluster[axis], machine.state(SPECIAL_REGISTERS[f"%ctaid.{letter}"])[lanes.index]
        values = {
            "%clusterid": place // length,
            "%nclusterid": machine.batch.grid[axis] // length,
            "%cluster_ctaid": place % length,
            "%cluster_nctaid": length,
        }
    else:
        values = {"%cluster_ctarank": machine.clusters.ranks[lanes.blocks], "%cluster_nctarank": machine.cluster_size}
    return values.get(kind)


def _readings(batch: Batch) -> "count[int]":
    return count(_TICKS_PER_READING, _TICKS_PER_READING)


def read_special(lanes: Lanes, name: str, instruction: Instruction) -> Array | None:
    """None if there is no such register, or it is not modelled."""
    machine = lanes.machine
    if "cluster" in name and (value := _of_cluster(lanes, name)) is not None:
        return np.atleast_1d(value)
    if (by_lane := SPECIAL_REGISTERS.get(name)) is not None:
        value = np.asarray(machine.state(by_lane))
        return value[lanes.index] if value.ndim else value.reshape(1)
    if name == "%dynamic_smem_size":
        return np.array([machine.case.shared_bytes])
    if name in _WORKSPACE_SHIFTS:
        workspace = machine.variables.of_driver(GRID_BARRIER, "global", _WORKSPACE_BYTES)
        return np.array([workspace.base >> _WORKSPACE_SHIFTS[name] if machine.is_cooperative else 0])
    if name == "%reserved_smem_offset_1":
        return np.array([machine.variables.of_driver("scratch of cooperative groups", "shared", _RESERVED_BYTES).base])
    if name in CLOCKS:
        if machine.domain.is_symbolic and not analyses_of(lanes.frame.flow.function).uses.only_paces(instruction):
            raise Undecided("the result may depend on the time", str(instruction.place))
        # Kernels wait for the cycle counter, whereas the timer only paces loops that wait for something else.
        machine.table.changes += name.startswith("%clock")
        return np.array([next(machine.state(_readings))])
    return None
