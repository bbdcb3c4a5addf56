"""A launch as a driver gets it: parameters as bytes, over memory that outlives it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from kernvet.ptx.memory.contents import Contents
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.memory.undo import UndoLog
from kernvet.ptx.parse.syntax import Function, Variable
from kernvet.ptx.simt.machine import Machine
from kernvet.ptx.sync.order import THREAD_MASK
from kernvet.spec.dtypes import U8, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Unsupported
from kernvet.values.outcome import Outcome

_POINTER = 8
_SURVIVABLE = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE)
_BYTES_FORESEEN = 1024
# By kernel and allocation, the last launch's granule. With its shadow ready, the first access need not leave the loop.
_granules: WeakKeyDictionary[Function, dict[str, int]] = WeakKeyDictionary()


class Mapped(NamedTuple):
    """An allocation, as one run sees it."""

    address: int
    data: Array
    # The addresses at which a stray access is blamed on it.
    slot: tuple[int, int]
    name: str
    # Without it a run keeps no shadow, and a write raises `WasWritten`.
    is_tracked: bool
    is_defined: bool
    # If some bytes are defined and others are not, which are.
    defined: Array | None
    element_bytes: int = 0
    # In the replay of a trace: the run works on a copy of these, and reads what nothing has written as `undefined`.
    is_replayed: bool = False
    contents: Contents | None = None


class Memory(Protocol):
    def pointed_to(self, address: int, parameter: int) -> Mapped | None:
        """`parameter` is the position of the one that holds the address, or -1 if the kernel came by it otherwise."""

    def variable(self, variable: Variable) -> Mapped: ...

    def survives(self, finding: Finding) -> bool:
        """Whether to go on after an access outside any allocation. Such a read gives zeros, and a write is lost."""


class Use(NamedTuple):
    """What a run did with one allocation."""

    address: int
    region: Region
    # The first read of bytes that were not defined.
    undefined_read: Site | None


@dataclass
class LiveOutcome(Outcome):
    uses: list[Use] = field(default_factory=list)
    rounds: int = 0
    printed: list[bytes] = field(default_factory=list)
    # Whether every thread ran to its end.
    is_whole: bool = False
    # By address. Whether memory shows the run's writes is up to `Live.show`.
    logs: dict[int, UndoLog] = field(default_factory=dict)
    _contents: list[object] | None = None
    # From a role and a shadow's record to the place of that access.
    site: Callable[[str, int], Site] | None = None

    def contents(self) -> list[object]:
        """It must first be asked for while memory shows the run."""
        if self._contents is None:
            changes = ((address, log.changes()) for address, log in sorted(self.logs.items()))
            self._contents = [each for each in changes if each[1]]
        return self._contents

    def site_at(self, region: Region, offset: int, is_write: bool) -> Site | None:
        """Of a write or a read of that byte, if the shadow has one."""
        record = region.record_at(offset, is_write)
        return self.site("write" if is_write else "read", record) if record and self.site else None


@dataclass
class Live:
    parameters: Sequence[bytes]
    memory: Memory
    round_limit: float = float("inf")
    is_cooperative: bool = True
    _shown: LiveOutcome | None = None

    def begin(self, outcome: LiveOutcome) -> None:
        """Of another run, with which the last may be compared."""
        if self._shown is not None:
            self._shown.contents()
        self.show(outcome)

    def show(self, outcome: LiveOutcome | None) -> None:
        """Leaves memory as that run left it, or as it was before any. A checked run writes in place."""
        for each in filter(None, (self._shown, outcome)) if outcome is not self._shown else ():
            for log in each.logs.values():
                log.swap()
        self._shown = outcome


class LiveArguments:
    def __init__(self, machine: Machine, entry: str, live: Live) -> None:
        self._machine, self._memory = machine, live.memory
        self._regions: dict[int, Region] = {}
        self._constants: list[tuple[int, Region]] = []
        self.parameters: dict[Variable, Region] = {}
        self.outcome = LiveOutcome(hazards=machine.hazards)
        live.begin(self.outcome)
        machine.printed, machine.is_cooperative = self.outcome.printed, live.is_cooperative
        machine.addresses.on_miss = self._map_on_demand
        machine.variables.provider = self._variable
        machine.survives = self._survives
        function = machine.module.functions[entry]
        self._granules = _granules.setdefault(function, {})
        for position, (formal, given) in enumerate(zip(function.parameters, live.parameters, strict=True)):
            assert isinstance(formal, Variable)
            region = Region(
                machine.domain, formal.name, "param", len(given), Owner.LAUNCH, data=np.frombuffer(given, U8)
            )
            region.table.is_initialized = region.table.is_read_only = True
            self.parameters[formal] = machine.addresses.place(region)
            for offset in range(0, len(given) - _POINTER + 1, _POINTER):
                if address := int.from_bytes(given[offset : offset + _POINTER], "little"):
                    self._map(self._memory.pointed_to(address, position))

    def _map_on_demand(self, address: int) -> Region | None:
        return self._map(self._memory.pointed_to(address, -1))

    def _map(self, mapped: Mapped | None) -> Region | None:
        if mapped is None:
            return None
        if mapped.address not in self._regions:
            region = self._regions[mapped.address] = self._region(mapped, "global")
            self._machine.addresses.place_at(region, mapped.address, mapped.slot)
            if mapped.is_tracked and self._machine.keeps_shadows and (granule := self._granules.get(mapped.name)):
                region.prepare(self._machine.ordering.table.address, granule, _BYTES_FORESEEN)
        return self._regions[mapped.address]

    def _region(self, mapped: Mapped, space: str) -> Region:
        data, size = mapped.data, len(mapped.data)
        is_in_place = self._machine.keeps_shadows and not mapped.is_replayed
        data = data.copy() if mapped.is_tracked and not is_in_place else data
        region = Region(self._machine.domain, mapped.name, space, size, Owner.LAUNCH, data=data)
        if mapped.is_tracked and is_in_place:
            self.outcome.logs[mapped.address] = region.write_in_place(not mapped.is_defined and mapped.defined is None)
        table, region.element_bytes = region.table, mapped.element_bytes
        table.is_read_only = region.is_presumed_read_only = not mapped.is_tracked
        table.is_initialized, table.notes_undefined = mapped.is_defined, not mapped.is_replayed
        if mapped.contents is not None:
            region.contents.take_pieces(mapped.contents, mapped.is_tracked)
        if mapped.defined is not None:
            table.point("defined", mapped.defined)
        return region

    def _variable(self, variable: Variable) -> Region:
        mapped = self._memory.variable(variable)
        if variable.space == "global":
            region = self._map(mapped)
            assert region is not None
            return region
        region = self._region(mapped, variable.space)
        region.is_presumed_read_only = False
        self._constants.append((mapped.address, region))
        return self._machine.addresses.place(region)

    def _survives(self, finding: Finding) -> bool:
        return finding.kind in _SURVIVABLE and self._memory.survives(finding)

    def collect(self) -> None:
        if self._machine.addresses.has_heap_blocks:
            place = str(self._machine.module.functions[self._machine.entry].place)
            raise Unsupported("memory from a kernel's `malloc` that outlives the launch is not modelled", place)
        self.outcome.is_whole = True

    def close(self) -> None:
        """After any run, one that faults too. The machine lets go of this object, so that there is no cycle."""
        machine, outcome = self._machine, self.outcome
        machine.addresses.on_miss = machine.variables.provider = machine.survives = None
        outcome.rounds = machine.table.rounds

        outcome.site = site = partial(_site, machine)
        for address, region in (*self._regions.items(), *self._constants):
            record, self._granules[region.name] = region.table.undefined_read, region.granule
            outcome.uses.append(Use(address, region, site("read", record) if record else None))
            if not (region.table.is_read_only or machine.keeps_shadows):
                outcome.outputs[hex(address)] = region.table.array("data")


def _site(machine: Machine, role: str, record: int) -> Site:
    return machine.site(role, machine.ordering.instruction_of(record), record & THREAD_MASK)
