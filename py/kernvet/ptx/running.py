"""Launches a kernel, and runs it again as often as it takes to convict or clear its suspect values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kernvet.ptx.instructions import check_opcodes
from kernvet.ptx.memory.races import LateWrites
from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.signature import check_launch
from kernvet.ptx.simt.arguments import Arguments
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.grid import batches
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.simt.scheduler import BlockObserver, Scheduler, Session
from kernvet.ptx.simt.taints import GARBAGE_BYTES, Suspects, Suspicion
from kernvet.ptx.sync.barriers import Party
from kernvet.spec.case import Case
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import Exact
from kernvet.values.outcome import Outcome


@dataclass(frozen=True)
class _Run:
    outcome: Outcome
    suspicions: dict[Suspicion, Finding]
    late_writes: LateWrites
    blocks_run: int
    volatile_locals: bytes

    @property
    def result(self) -> list[object]:
        """All that a caller could see of a real run."""
        faults = [(fault.kind, [site.line for site in fault.sites]) for fault in self.outcome.faults]
        return [faults, self.volatile_locals, *(np.asarray(value).tobytes() for value in self.outcome.outputs.values())]

    @property
    def late_write_times(self) -> dict[int, list[int]]:
        return {region: [late.time for late in writes] for region, writes in self.late_writes.items()}


@dataclass(frozen=True)
class _Launch:
    module: Module
    entry: str
    case: Case
    inputs: Mapping[str, Value]
    domain: Domain
    deadline: Deadline
    diagnose: bool
    on_block: BlockObserver | None
    fuses: bool = True

    def run(self, first: _Run | None = None, spoiled: Collection[Suspicion] = (), garbage_byte: int = 0) -> _Run:
        suspects = Suspects(self.domain, spoiled, garbage_byte)
        foreseen = first.late_writes if first else {}
        machine = Machine(self.module, self.entry, self.case, suspects, foreseen, self.diagnose)
        session = Session(machine, self.deadline, fuses=self.fuses)
        if first is None:
            session.on_block = self.on_block
        elif spoiled or not self.fuses:
            # Garbage that bounds a loop need not be waited for.
            session.block_limit = 4 * first.blocks_run + 1000
        function = self.module.functions[self.entry]
        arguments = Arguments(machine, self.entry, self.inputs)
        outcome = Outcome(hazards=machine.hazards, writer=arguments.writer)
        try:
            for batch in batches(self.case.grid, self.case.block, machine.variables.shared_bytes):
                machine.start(batch)
                frame = Frame(session.code_of(function), regions=dict(arguments.parameters)).open(machine)
                Scheduler(session).run(Party(frame, frame.code.flow.entry, batch.lanes))
                frame.close()
            arguments.collect(outcome)
        except Fault as fault:
            outcome.faults.append(fault.finding)
        return _Run(
            outcome, suspects.found, machine.races.late_writes, session.blocks_run, machine.volatile_locals.digest()
        )

    def excuse_rounding(self, first: _Run) -> None:
        """All lanes may store the result of a butterfly sum, though a compiler that fuses its first step with a
        product makes each of them round differently. Such stores agree when nothing is fused."""
        clashes = [key for key, finding in first.suspicions.items() if _is_store_against_itself(finding)]
        if clashes and "fma" in self.module.inventory(self.entry).opcodes:
            unfused = replace(self, fuses=False).run(first)
            if unfused.result[0] == first.result[0]:
                for suspicion in set(clashes) - unfused.suspicions.keys():
                    del first.suspicions[suspicion]

    def convict(self, first: _Run) -> list[Finding]:
        """One finding for each kind of suspect value that changes the result."""
        for garbage_byte in GARBAGE_BYTES:
            if self._matters(first, list(first.suspicions), garbage_byte):
                break
        else:
            return []
        guilty: list[Suspicion] = []
        for kind in (Kind.RACE, Kind.UNINITIALIZED_READ, Kind.UNDEFINED_VALUE):
            group = [suspicion for suspicion in first.suspicions if suspicion.kind == kind]
            # A read that comes before the write it races with looks uninitialised too.
            group = [suspicion for suspicion in group if all(suspicion.lines[0] != race.lines[0] for race in guilty)]
            if len(group) == len(first.suspicions) or (group and self._matters(first, group, garbage_byte)):
                guilty.append(self._bisect(first, group, garbage_byte))
        guilty = guilty or list(first.suspicions)[:1]
        return [first.suspicions[suspicion] for suspicion in guilty]

    def _matters(self, first: _Run, suspicions: list[Suspicion], garbage_byte: int) -> bool:
        return self.run(first, frozenset(suspicions), garbage_byte).result != first.result

    def _bisect(self, first: _Run, group: list[Suspicion], garbage_byte: int) -> Suspicion:
        while len(group) > 1:
            half = len(group) // 2
            group = group[:half] if self._matters(first, group[:half], garbage_byte) else group[half:]
        return group[0]


def _is_store_against_itself(finding: Finding) -> bool:
    return finding.kind == Kind.RACE and len({(site.role, site.file, site.line) for site in finding.sites}) == 1


def launch(
    module: Module,
    entry: str,
    case: Case,
    inputs: Mapping[str, Value],
    domain: Domain,
    deadline: Deadline,
    diagnose: bool = True,
    on_block: BlockObserver | None = None,
) -> Outcome:
    """Without `diagnose`, only faults that would stop a GPU too are found. `on_block` sees lanes start a block."""
    check_launch(module, entry, case)
    check_opcodes(module, entry)
    plan = _Launch(module, entry, case, inputs, domain, deadline, diagnose, on_block)
    with np.errstate(all="ignore"):
        first = plan.run()
        if isinstance(domain, Exact):
            plan.excuse_rounding(first)
            if first.suspicions and diagnose:
                first.outcome.faults[:0] = plan.convict(first)
                if not first.outcome.faults:
                    first.outcome.discarded = [each for each in first.suspicions.values() if each.kind == Kind.RACE]
        elif first.late_writes:
            second = plan.run(first)
            if second.late_write_times != first.late_write_times:
                raise Undecided("a value that is read in a race steers the kernel", str(module.functions[entry].place))
            return second.outcome
    return first.outcome
