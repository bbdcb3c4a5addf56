"""The state of one run of a kernel, which every instruction can reach."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernvet.ptx.cfg.features import features_of
from kernvet.ptx.loop.tables import Launch
from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.addresses import AddressSpace
from kernvet.ptx.memory.late_writes import LateWrites
from kernvet.ptx.memory.variables import Variables
from kernvet.ptx.parse.syntax import Instruction, Module
from kernvet.ptx.simt.clusters import Clusters, cluster_of
from kernvet.ptx.simt.grid import BLOCK_SHIFT, WARP, Batch, coordinates
from kernvet.ptx.simt.taints import Taints
from kernvet.ptx.sync.fences import Fences
from kernvet.ptx.sync.flags import Flags
from kernvet.ptx.sync.order import TIME_SHIFT
from kernvet.ptx.sync.ordering import Ordering
from kernvet.ptx.sync.provisional import OpenSides
from kernvet.ptx.sync.schedules import Schedule
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Hazard


class Fault(Exception):
    """Ends the run."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


@dataclass(frozen=True)
class Path:
    """One side of branches that depend on data: its lanes, and the condition on which each is there."""

    index: Array
    condition: Value
    depth: int


class Machine:
    batch: Batch
    batch_start: int

    def __init__(
        self,
        module: Module,
        entry: str,
        case: Case,
        taints: Taints,
        schedule: Schedule,
        foreseen: LateWrites | None,
        diagnose: bool,
    ) -> None:
        self.module = module
        self.entry = entry
        self.case = case
        self.domain: Domain = taints.domain
        self.taints = taints
        self.schedule = schedule
        self.keeps_shadows = diagnose
        self.features = features_of(module, entry)
        self.has_products = "wgmma" in module.inventory(entry).opcodes
        self.cluster = cluster_of(module.functions[entry])
        self.cluster_size = math.prod(self.cluster)
        self.ordering = Ordering(case.grid, self.features.observes)
        self.late_writes = LateWrites(self.ordering, foreseen)
        has_descriptors = self.has_products or "tcgen05" in module.inventory(entry).opcodes
        self.addresses = AddressSpace(has_descriptors, self.late_writes.foreseen_bases)
        self.variables = Variables(module, entry, case.shared_bytes, self.domain, self.addresses)
        self.judges_order = diagnose and self.domain.judges_order
        self.fences = Fences(self.ordering, self.features, self.judges_order)
        self.flags = Flags(self.ordering, self.fences, self.domain, self.features, schedule)
        self.open_sides = OpenSides(self.ordering)
        self.table = Launch(order=self.ordering.table.address, addresses=self.addresses.table.address)
        self.table.keeps_shadows, self.table.has_clusters = diagnose, self.cluster_size > 1
        # Whether the run goes on after a fault, without the lanes' access.
        self.survives: Callable[[Finding], bool] | None = None
        # What the kernel prints, where anybody reads it.
        self.printed: list[bytes] | None = None
        # Without a cooperative launch, `grid.sync()` finds no barrier and traps.
        self.is_cooperative = True
        self.hazards: list[Hazard] = []
        self.assumptions: dict[str, None] = {}
        self.path: Path | None = None
        # Why, and where, this run may not stand for other schedules in a way that its strong accesses do not show.
        self.unsure: tuple[str, str] | None = None
        self.asks_who_is_active = False
        # What functions left in their volatile variables, which counts as using a value.
        self.volatile_locals = hashlib.sha256()
        self._batch_state: dict[Callable[[Batch], Any], Any] = {}

    def start(self, batch: Batch) -> None:
        self.batch, table = batch, self.table
        self.ordering.start(batch)
        self.batch_start = self.ordering.table.now - 1
        self.fences.start(batch)
        self.flags.start(batch)
        for region in self.variables.start(batch.blocks):
            self.flags.forget(region)
        self._batch_state.clear()
        self.__dict__.pop("clusters", None)
        if (step := self.features.of_cluster_scope) and math.prod(batch.grid) > self.cluster_size:
            self.note_unsure("the scope of a cluster is taken for the device's", step)
        # What families of instructions must check at the end of the batch.
        self.final_checks: dict[object, Callable[[], None]] = {}
        # By thread, the time of its latest bulk copy from shared memory.
        self.bulk_stores: dict[int, int] = {}
        # By warp, a bit set of the lanes that have yet to exit.
        self.alive = table.point("alive", batch.lanes_of_warps.copy())
        table.lanes = table.alive_count = len(batch.lanes)
        table.threads_per_block, table.warps_per_block = batch.threads_per_block, batch.warps_per_block
        table.has_short_warps, table.has_diverged, table.has_arrivals = batch.threads_per_block % WARP, False, False
        table.point("every_lane", batch.lanes)
        table.point("every_thread", batch.thread_in_grid)
        table.point("every_block", batch.block_in_batch)

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters.of(self.batch, self.cluster)

    @property
    def is_alive(self) -> Array:
        """By lane."""
        return np.asarray(self.alive[self.batch.warp_in_batch] >> self.batch.lane_in_warp & 1 != 0)

    def finish(self) -> None:
        """The batch's shared memory goes to other blocks."""
        for check in self.final_checks.values():
            check()
        for thread, time in self.bulk_stores.items():
            record = time << TIME_SHIFT | thread
            if not self.ordering.precede(np.array(record), np.array(thread), were_writes=False):
                message = "race on shared memory, as its block ends before a bulk copy from it was waited for"
                site = self.site("read", self.ordering.instruction_of(record), thread)
                remedy = "Commit the copy, and wait for it with `cp.async.bulk.wait_group.read`."
                raise Fault(Finding(kind=Kind.RACE, message=message, sites=[site], details=[remedy]))

    def retire(self, index: Array) -> None:
        batch, table = self.batch, self.table
        np.bitwise_and.at(self.alive, batch.warp_in_batch[index], ~(1 << batch.lane_in_warp[index]))
        table.alive_count -= len(index)
        table.has_short_warps |= bool(((self.alive != 0) & (self.alive != 0xFFFFFFFF)).any())
        table.changes += 1

    def empty_logs(self) -> None:
        """Before barriers that may be undone."""
        for region in self.variables.shared_regions:
            if region.table.log_length:
                shadow.empty_log_at(self.ordering.table.address, region.table.address)

    def state(self, make: Callable[[Batch], Any]) -> Any:
        """What a family of instructions keeps for the length of a batch."""
        if make not in self._batch_state:
            self._batch_state[make] = make(self.batch)
        return self._batch_state[make]

    def site(self, role: str, instruction: Instruction, thread: int | None = None) -> Site:
        place = instruction.place
        site = Site(role=role, file=place.file, line=place.line, text=place.text)
        if thread is not None:
            site.block.extend(map(int, coordinates(thread >> BLOCK_SHIFT, self.case.grid)))
            site.thread.extend(map(int, coordinates(thread % (1 << BLOCK_SHIFT), self.case.block)))
        return site

    def note_unsure(self, reason: str, instruction: Instruction) -> None:
        if self.judges_order:
            self.unsure = self.unsure or (reason, str(instruction.place))
