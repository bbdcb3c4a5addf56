"""Which lanes of a batch have started. A device holds only so many blocks, and warps may start one by one."""

import numpy as np

from kernvet.ptx.resources import resident_blocks
from kernvet.ptx.simt.clusters import span
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.machine import Machine
from kernvet.spec.dtypes import Array


class Admission:
    def __init__(self, machine: Machine) -> None:
        batch = machine.batch
        self._machine = machine
        self.room = resident_blocks(machine.module, batch.threads_per_block, machine.variables.shared_bytes)
        # The blocks and the warps of each that have started.
        self._blocks = self._warps = 0

    def _due(self) -> tuple[int, int]:
        machine, batch = self._machine, self._machine.batch
        warps = min(self._warps + 1, batch.warps_per_block) if machine.schedule.stagger else batch.warps_per_block
        if batch.blocks <= self.room or not machine.features.waits_for_blocks:
            return batch.blocks, warps
        finished = np.count_nonzero(~machine.alive.reshape(batch.blocks, -1).any(axis=1))
        due, together = self.room + int(finished), span(machine.cluster, batch.grid)
        return min(batch.blocks, due + -due % together), warps

    @property
    def has_more(self) -> bool:
        return self._due() != (self._blocks, self._warps)

    @property
    def is_full(self) -> bool:
        """Whether the device holds as many blocks as it can, and others are waiting."""
        machine, batch = self._machine, self._machine.batch
        running = np.count_nonzero(machine.alive.reshape(batch.blocks, -1)[: self._blocks].any(axis=1))
        return bool(running >= self.room) and (self._blocks < batch.blocks or not batch.is_last)

    def admit(self) -> Array:
        batch, before = self._machine.batch, (self._blocks, self._warps)
        self._blocks, self._warps = self._due()
        if before == (0, 0) and (self._blocks, self._warps) == (batch.blocks, batch.warps_per_block):
            return np.asarray(batch.lanes)
        warp = batch.thread_in_block // WARP
        warp = batch.warps_per_block - 1 - warp if self._machine.schedule.stagger < 0 else warp
        now, earlier = (
            (batch.block_in_batch < blocks) & (warp < warps) for blocks, warps in ((self._blocks, self._warps), before)
        )
        return np.flatnonzero(now & ~earlier)
