"""An `mbarrier` object of one block: its counts, and what each of its phases orders."""

from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.memory.transfers import Transfer
from kernvet.ptx.parse.syntax import Instruction
from kernvet.spec.dtypes import Array

if TYPE_CHECKING:
    from kernvet.ptx.simt.machine import Machine

# Some entries of each transfer.
Cargo = list[tuple[Transfer, Array]]


class PhasedBarrier:
    """Clocks are by warp of the block, as in `Ordering`.

    A run shows one schedule. It stands for all of them only if no thread could have met the barrier in
    another phase, and a proof is stopped wherever that is not evident.
    """

    def __init__(self, machine: "Machine", block: int, expected: int) -> None:
        self._machine = machine
        self._block = block
        self.phase = 0
        self.expected = self.pending = expected
        self.bytes_due = 0
        # Released so far, by the end of the last phase, and by the end of the one before it.
        self._released = self._completed = self._earlier = np.zeros(machine.batch.warps_per_block, np.int32)
        # When each warp last saw a phase complete.
        self._seen = np.zeros_like(self._released)
        # Copies that the current phase waits for, and those of completed phases that nobody has waited for.
        self.cargo: Cargo = []
        self._landed: Cargo = []

    def release(self, warps: Array, instruction: Instruction) -> None:
        self._require_known(self._completed, warps, instruction)
        self._released = np.maximum(self._released, self._machine.ordering.release(self._block, warps))

    def advance_if_complete(self, instruction: Instruction) -> None:
        if self.pending or self.bytes_due:
            return
        if (self._released < self._seen).any():
            self.doubt_phase(instruction)
        self.phase += 1
        self.pending = self.expected
        self._earlier, self._completed = self._completed, self._released
        self._landed, self.cargo = self._landed + self.cargo, []
        self._machine.changes += 1

    def acquire(self, warps: Array, instruction: Instruction) -> None:
        """For warps that have seen the last phase complete."""
        machine = self._machine
        self._require_known(self._earlier, warps, instruction)
        if self._landed and len(warps) < len(self._seen):
            # From here on, whoever is ordered after the issue of the copies counts as having waited for them.
            machine.doubt("races cannot be ruled out where only some warps wait for a copy", instruction)
        for transfer, entries in self._landed:
            transfer.complete(machine, entries, backdate=True)
        self._landed = []
        self._seen[warps] = machine.ordering.now
        machine.ordering.acquire(self._block, warps, self._completed)

    def doubt_phase(self, instruction: Instruction) -> None:
        self._machine.doubt("a thread may meet this mbarrier in another phase", instruction)

    def _require_known(self, clocks: Array, warps: Array, instruction: Instruction) -> None:
        if self._machine.is_proof and (self._machine.ordering.warp_clocks[self._block, warps] < clocks).any():
            self.doubt_phase(instruction)
