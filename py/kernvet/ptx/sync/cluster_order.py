"""What orders the blocks of a cluster: their barrier, and that each must be running while others use its memory."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import BLOCK_SHIFT, Batch
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.sync.order import OF_WARP, THREAD_MASK, TIME_SHIFT
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided


class _State:
    def __init__(self, batch: Batch) -> None:
        # By lane: the times that it has arrived at the barrier, and waited.
        self.arrivals, self.waits = np.zeros((2, len(batch.lanes)), np.int64)
        # By cluster and phase, what the arrivals have released.
        self.released: dict[tuple[int, int], int] = {}
        # By block, and then by thread and instruction, the record of the last access from another block.
        self.visits: dict[int, dict[tuple[int, Instruction], int]] = {}


def _clusters_of(machine: Machine, index: Array) -> Array:
    return np.asarray(machine.clusters.numbers[machine.batch.block_in_batch[index]])


def _require(machine: Machine, index: Array, ahead: int, instruction: Instruction, message: str) -> None:
    if machine.path is not None:
        raise Undecided("a cluster synchronises under a condition that depends on data", str(instruction.place))
    state = machine.state(_State)
    if len(wrong := index[state.arrivals[index] != state.waits[index] + ahead]):
        site = machine.site("executes", instruction, int(machine.batch.thread_in_grid[wrong[0]]))
        raise Fault(Finding(kind=Kind.BARRIER_DIVERGENCE, message=message, sites=[site]))


def _by_phase(machine: Machine, index: Array, act: Callable[[tuple[int, int], Array], None]) -> None:
    keys = np.stack([_clusters_of(machine, index), machine.state(_State).waits[index]], 1)
    for cluster, phase in np.unique(keys, axis=0).tolist() if machine.judges_order else ():
        act((cluster, phase), machine.batch.thread_in_grid[index[(keys == (cluster, phase)).all(1)]])


def arrive(machine: Machine, index: Array, instruction: Instruction) -> None:
    _require(machine, index, 0, instruction, "a thread arrives at the cluster's barrier again before it has waited")
    state, ordering = machine.state(_State), machine.ordering

    def release(key: tuple[int, int], threads: Array) -> None:
        if "relaxed" in instruction.modifiers:
            clock = int(ordering.clocks.totals(machine.fences.released_by(threads)[1])[0])
        else:
            clock = ordering.release_together(threads)
        state.released[key] = ordering.clocks.join(state.released.get(key, 0), clock)

    _by_phase(machine, index, release)
    state.arrivals[index] += 1
    machine.table.changes += 1


def may_pass(machine: Machine, index: Array, instruction: Instruction) -> Array:
    """By lane, whether all of its cluster's threads have arrived or exited."""
    _require(machine, index, 1, instruction, "a thread waits at the cluster's barrier without having arrived")
    state, alive = machine.state(_State), np.flatnonzero(machine.is_alive)
    least = np.full(len(machine.clusters.members), np.iinfo(np.int64).max)
    np.minimum.at(least, _clusters_of(machine, alive), state.arrivals[alive])
    return np.asarray(least[_clusters_of(machine, index)] > state.waits[index])


def pass_barrier(machine: Machine, index: Array) -> None:
    state = machine.state(_State)
    _by_phase(machine, index, lambda key, threads: machine.ordering.acquire(threads, state.released[key]))
    state.waits[index] += 1


def note_visits(machine: Machine, instruction: Instruction, kind: int, threads: Array, owners: Array) -> None:
    """These threads access the shared memory of these blocks of the batch, which are not their own."""
    state, batch = machine.state(_State), machine.batch
    has_met = state.waits.reshape(batch.blocks, -1).any(1)[(threads >> BLOCK_SHIFT) - batch.first_block]
    if not has_met.all():
        site = machine.site("uses", instruction, int(threads[np.argmin(has_met)]))
        message = "race on another block's shared memory, which is used before that block is known to have started"
        raise Fault(Finding(kind=Kind.RACE, message=message, sites=[site], details=["Synchronise the cluster first."]))
    time = machine.ordering.stamp(instruction, kind)
    for owner, thread in np.unique(np.stack([owners, threads], 1), axis=0).tolist():
        state.visits.setdefault(owner, {})[thread, instruction] = time << TIME_SHIFT | thread
    machine.final_checks[_State] = lambda: _require_hosts_stay(machine)


def _require_hosts_stay(machine: Machine) -> None:
    """Each visit must come before the exit of some thread of the block that it is made to."""
    for owner, visits in machine.state(_State).visits.items():
        hosts, records = (
            machine.batch.thread_in_grid[machine.batch.block_in_batch == owner],
            np.array([*visits.values()]),
        )
        for host in hosts.tolist():
            if not len(records := records[~machine.ordering.precede(records, np.array(host), OF_WARP)]):
                break
        else:
            site = machine.site("uses", machine.ordering.instruction_of(int(records[0])), int(records[0]) & THREAD_MASK)
            message = "race on another block's shared memory, as that block may already have exited"
            remedy = "Synchronise the cluster before any of its blocks exits."
            raise Fault(Finding(kind=Kind.RACE, message=message, sites=[site], details=[remedy]))
