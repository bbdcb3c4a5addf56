"""Threads may leave before a barrier. Going round it, to work that could follow it, is divergence."""

import numpy as np

from kernvet.ptx.cfg.flow import Block, is_barrier
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.activations import Activation, ThreadGroup
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind


def divergence(machine: Machine, message: str, *places: tuple[str, Instruction, int]) -> Finding:
    sites = [machine.site(role, step, int(machine.batch.thread_in_grid[lane])) for role, step, lane in places]
    return Finding(kind=Kind.BARRIER_DIVERGENCE, message=message, sites=sites)


def is_whole_block(instruction: Instruction) -> bool:
    """`__syncthreads` and its kin, which every thread must reach at the same place."""
    is_aligned = instruction.opcode == "bar" or "aligned" in instruction.modifiers
    operands = 3 if "red" in instruction.modifiers else 1
    return is_barrier(instruction) and is_aligned and len(instruction.operands) == operands


def _work_in(block: Block) -> Instruction | None:
    steps = (step for step in block.instructions if step.opcode in ("ld", "st", "atom", "red", "call"))
    return next((step for step in steps if "param" not in step.modifiers), None)


class Bypasses:
    """While lanes wait at a barrier, the loop stops before each block with work that can be reached from there."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._watches: list[tuple[ThreadGroup, Activation, list[int]]] = []
        # Lanes that went on, with the barrier and the work.
        self._found: list[tuple[Array, Instruction, Instruction]] = []

    def watch(self, group: ThreadGroup) -> None:
        call: tuple[Activation, Block] | None = group.activation, group.origin.block
        while call is not None and is_whole_block(group.instruction):
            activation, start = call
            later = activation.program.flow.reachable_from(start) - {start}
            places = [activation.program.starts[block] for block in later if _work_in(block)]
            activation.linked.ops["traps"][places] += 1
            self._watches.append((group, activation, places))
            call = activation.call

    def unwatch(self, group: ThreadGroup) -> None:
        for other, activation, places in self._watches:
            if other is group:
                activation.linked.ops["traps"][places] -= 1
        self._watches = [watch for watch in self._watches if watch[0] is not group]

    def notice(self, activation: Activation, place: int, index: Array) -> None:
        blocks = self._machine.batch.block_in_batch
        for group, watched, places in self._watches:
            if (
                watched is activation
                and place in places
                and (work := _work_in(activation.program.origins[place].block))
            ):
                self._found.append((index[np.isin(blocks[index], blocks[group.index])], group.instruction, work))

    def check(self, passing: Array) -> None:
        """These are all the live lanes of their blocks, and have come to a barrier."""
        blocks, left = self._machine.batch.block_in_batch, []
        for index, barrier, work in self._found:
            is_over = np.isin(blocks[index], blocks[passing])
            if len(gone := np.setdiff1d(index[is_over], passing)):
                waiter = passing[np.argmax(blocks[passing] == blocks[gone[0]])]
                message = "some threads of a block wait at a barrier that others go around"
                raise Fault(divergence(self._machine, message, ("waits", barrier, waiter), ("goes on", work, gone[0])))
            left += [] if is_over.all() else [(index[~is_over], barrier, work)]
        self._found = left
