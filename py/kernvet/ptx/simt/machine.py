"""The state of one run of a kernel, which every instruction can reach."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kernvet.ptx.memory.addresses import AddressSpace
from kernvet.ptx.memory.races import LateWrites, Races
from kernvet.ptx.memory.variables import Variables
from kernvet.ptx.parse.syntax import CARRY, Instruction, Module
from kernvet.ptx.simt.forks import Path
from kernvet.ptx.simt.grid import BLOCK_SHIFT, Batch, coordinates
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.taints import Suspects, Suspicion
from kernvet.ptx.sync.ordering import Ordering
from kernvet.ptx.sync.provisional import OpenSides
from kernvet.spec import dtypes
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard
from kernvet.values.terms import Terms


class Fault(Exception):
    """Ends the run."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class Machine:
    batch: Batch
    # By lane: whether it has yet to exit.
    is_alive: Array

    def __init__(
        self, module: Module, entry: str, case: Case, suspects: Suspects, foreseen: LateWrites, diagnose: bool
    ) -> None:
        self.module = module
        self.case = case
        self.domain: Domain = suspects.domain
        self.suspects = suspects
        self.is_proof = isinstance(self.domain, Terms)
        self.keeps_shadows = diagnose
        self.finds_races = diagnose and self.domain.judges_order
        self.addresses = AddressSpace("wgmma" in module.inventory(entry).opcodes)
        self.variables = Variables(self, entry)
        self.ordering = Ordering()
        self.open_sides = OpenSides(self.ordering)
        self.races = Races(self, foreseen)
        self.hazards: list[Hazard] = []
        self.assumptions: dict[str, None] = {}
        self.path: Path | None = None
        # Counts whatever a waiting lane could notice, to tell spinning from progress.
        self.changes = 0
        # What functions left in their volatile variables, which counts as using a value.
        self.volatile_locals = hashlib.sha256()
        self._batch_state: dict[Callable[[Batch], Any], Any] = {}

    def start(self, batch: Batch) -> None:
        self.batch = batch
        self.is_alive = np.ones(len(batch.lanes), bool)
        self.ordering.start(batch)
        self.variables.renew_shared()
        self._batch_state.clear()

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

    def fault(self, lanes: Lanes, faulty: Array, finding: Finding) -> None:
        """Returns only if the faulty lanes run on some inputs and not on others."""
        guard = lanes.guard
        condition = None if guard is None else self.domain.settle(guard[faulty])
        if not isinstance(condition, Abstract):
            raise Fault(finding)
        self.hazards.append(Hazard(condition, finding))

    def doubt(self, reason: str, instruction: Instruction) -> None:
        """Marks what a real run may pass over, but a proof may not."""
        if self.is_proof:
            raise Undecided(reason, str(instruction.place))

    def depend_on_order(self, instruction: Instruction) -> None:
        self.doubt("the result may depend on the order in which threads reach this access", instruction)

    def differs(self, first: Value, second: Value) -> Value:
        """Whether two values have different bits; as floats, for abstract ones that were computed as floats."""
        bits = dtypes.unsigned_of(first.dtype)
        if not isinstance(first, Abstract) and not isinstance(second, Abstract):
            return np.asarray(first.view(bits) != second.view(bits))
        identical = self.domain.cells(first) == self.domain.cells(second)
        unequal = self.domain.apply(Op.NE, first, second.view(first.dtype))
        return self.domain.settle(self.domain.select(identical, np.zeros((), bool), unequal))

    def unset_register(self, lanes: Lanes, number: int) -> Value:
        """What a register holds in lanes that have not written it."""
        flow = lanes.frame.code.flow
        register = flow.function.registers[number]
        value = np.zeros(1, register.dtype)
        if register == CARRY or not flow.entry.live >> number & 1:
            return value
        reader = flow.first_reader(number)
        suspicion = Suspicion(Kind.UNDEFINED_VALUE, ((reader.place.file, reader.place.line), (register.name, 0)))
        message = f"a variable ({register.name}) is used in threads that have not set it"
        self.suspects.note(
            suspicion, lambda: Finding(kind=suspicion.kind, message=message, sites=[self.site("use", reader)])
        )
        return self.suspects.spoil(suspicion, value, None)
