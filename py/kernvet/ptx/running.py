"""One run of a kernel: its blocks, batch by batch, under one schedule."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kernvet.ptx.loop import tables
from kernvet.ptx.memory.late_writes import LateWrites
from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.simt.arguments import Arguments
from kernvet.ptx.simt.clusters import span
from kernvet.ptx.simt.grid import Batch, batches
from kernvet.ptx.simt.live import Live, LiveArguments
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.simt.scheduler import Scheduler, WaitsForLaterBlocks
from kernvet.ptx.simt.sessions import BlockObserver, Session, program_of
from kernvet.ptx.simt.taints import Taint, Taints
from kernvet.ptx.sync.history import Cell, CellKey
from kernvet.ptx.sync.schedules import Schedule
from kernvet.ptx.sync.sequential import SequentialFence
from kernvet.spec.case import Case
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support import deadlines
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome

# Where Python runs instructions, enough lanes to hide the cost of a numpy call.
_LANES_FOR_PYTHON = 16_384
_MOST_BLOCKS = 4_096
_MOST_SHARED_BYTES = 2 << 20
# Otherwise a batch's registers and shared memory should stay in the cache, unless it would be over too soon.
_CACHE_BYTES = 1 << 20
_LEAST_WORK = 1 << 23
# For blocks that wait for later ones.
_MOST_LANES = 1 << 20
_SECONDS_TO_JUDGE_PACE = 0.5


class Run(NamedTuple):
    outcome: Outcome
    taints: dict[Taint, Finding]
    overwritten: dict[Taint, Finding]
    late_writes: LateWrites
    rounds: int
    # The times that the compiled loop handed something back, as a measure of cost that is the same on every machine.
    stops: int
    volatile_locals: bytes
    cells: dict[CellKey, Cell]
    unsure: tuple[str, str] | None
    asks_who_is_active: bool
    sequential_fences: list[SequentialFence]

    @property
    def result(self) -> list[object]:
        """All that a caller could see of a real run."""
        faults = [(fault.kind, [site.line for site in fault.sites]) for fault in self.outcome.faults]
        return [faults, self.volatile_locals, *self.outcome.contents()]


class _Pace:
    """Gives up at once on a grid that cannot end in time. The first batch also pays for decoding, so is not timed."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline, self._start = deadline, 0.0

    def check(self, batch: Batch) -> None:
        if not batch.first_block:
            self._start = deadlines.now()
        elif (elapsed := deadlines.now() - self._start) > _SECONDS_TO_JUDGE_PACE:
            needed = elapsed / batch.first_block * (math.prod(batch.grid) - batch.first_block - batch.blocks)
            if needed > 1.5 * (left := self._deadline.seconds_left):
                raise Undecided(f"the launch would take another {needed:,.0f} s, and {left:.0f} s are left")


@dataclass
class Plan:
    module: Module
    entry: str
    case: Case
    inputs: Mapping[str, Value] | Live
    domain: Domain
    deadline: Deadline
    diagnose: bool
    on_block: BlockObserver | None = None
    schedule: Schedule = Schedule()
    needs_all_blocks: bool = False

    def run(self, first: Run | None = None, poisoned: Collection[Taint] = (), poison_byte: int = 0) -> Run:
        """`first` is an earlier run under the same schedule."""
        taints, foreseen = Taints(self.domain, poisoned, poison_byte), first.late_writes if first else None
        machine = Machine(self.module, self.entry, self.case, taints, self.schedule, foreseen, self.diagnose)
        blocks = self._with_whole_clusters(machine, self._blocks_per_batch(machine))
        session = Session(machine, self.deadline, blocks * math.prod(self.case.block))
        if first is None:
            session.on_block = self.on_block
        elif poisoned:
            # Poison that bounds a loop need not be waited for.
            session.round_limit = 4 * first.rounds + 1000
        arguments: Arguments | LiveArguments
        if isinstance(self.inputs, Live):
            arguments = LiveArguments(machine, self.entry, self.inputs)
            session.round_limit = min(session.round_limit, self.inputs.round_limit)
        else:
            arguments = Arguments(machine, self.entry, self.inputs)
        outcome, pace = arguments.outcome, _Pace(self.deadline)
        try:
            for batch in batches(self.case.grid, self.case.block, blocks):
                machine.start(batch)
                activation = session.open(self.module.functions[self.entry])
                activation.frame.regions.update(arguments.parameters)
                Scheduler(session, activation).run_batch()
                session.close(activation)
                machine.finish()
                if isinstance(self.inputs, Live):
                    pace.check(batch)
            arguments.collect()
        except Fault as fault:
            outcome.faults.append(fault.finding)
        except WaitsForLaterBlocks:
            if self.needs_all_blocks:
                raise
            self.needs_all_blocks = True
            return self.run(first, poisoned, poison_byte)
        finally:
            arguments.close()
        return Run(
            outcome,
            taints.found,
            taints.overwritten,
            machine.late_writes,
            machine.table.rounds,
            session.stops,
            machine.volatile_locals.digest(),
            machine.flags.cells,
            machine.unsure,
            machine.asks_who_is_active,
            machine.fences.sequential,
        )

    def _with_whole_clusters(self, machine: Machine, blocks: int) -> int:
        least = span(machine.cluster, self.case.grid)
        if least * math.prod(self.case.block) > _MOST_LANES:
            raise Undecided("the blocks of a cluster lie too far apart in the grid", remedy="Use smaller sizes.")
        return max(least, blocks - blocks % least)

    def _blocks_per_batch(self, machine: Machine) -> int:
        threads, shared, total = math.prod(self.case.block), machine.variables.shared_bytes, math.prod(self.case.grid)
        if self.needs_all_blocks or self.schedule.turns or self.schedule.sights:
            return min(total, _MOST_LANES // threads)
        most = min(_LANES_FOR_PYTHON // threads, _MOST_BLOCKS, _MOST_SHARED_BYTES // max(1, shared))
        program = program_of(self.module.functions[self.entry], self.domain)
        if self.domain.is_real and not machine.features.may_depend_on_order and not program.has_steps:
            work = len(program.ops) * threads * (16 if (program.ops["kind"] == tables.LATCH).any() else 1)
            most = min(
                most, max(_CACHE_BYTES // (sum(program.rows.sizes) * threads + 3 * shared + 1), _LEAST_WORK // work)
            )
        return max(1, min(most, total))
