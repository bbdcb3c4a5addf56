"""The registers of the lanes that are running, as Python's steps see them."""

from functools import cached_property
from typing import Protocol

import numpy as np

from kernvet.ptx.cfg.flow import Flow
from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import CARRY, Variable
from kernvet.ptx.simt.columns import blend, pick
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.simt.taints import Taint
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Abstract, Value
from kernvet.values.outcome import Hazard


class Parent(Protocol):
    """A `selection` holds positions among its lanes. None stands for all of them."""

    def read(self, number: int, selection: Array | None) -> Value: ...

    def write(self, number: int, selection: Array | None, value: Value) -> None: ...


def unset_register(machine: Machine, flow: Flow, number: int, is_read: bool = True) -> Value:
    """What a register holds in lanes that have not written it."""
    register = flow.function.registers[number]
    value = np.zeros(1, register.dtype)
    if register == CARRY or not flow.entry.live >> number & 1:
        return value
    reader = flow.first_reader(number)
    taint = Taint(Kind.UNDEFINED_VALUE, ((reader.place.file, reader.place.line), (register.name, 0)))
    if is_read:
        message = f"a variable ({register.name}) is used in threads that have not set it"
        machine.taints.note(
            taint, lambda: Finding(kind=taint.kind, message=message, sites=[machine.site("use", reader)])
        )
    return machine.taints.poison(taint, value, None)


class Lanes(dict[int, Value]):
    """Register number -> its value in these lanes only, so that no instruction deals with a mask.

    A register is copied from the parent when it is first read, and `publish` copies back what was written. Values
    are never changed in place.
    """

    def __init__(
        self, machine: Machine, frame: Frame, index: Array, parent: Parent | None, selection: Array | None
    ) -> None:
        self.machine = machine
        self.frame = frame
        self.index = index  # lanes of the batch, ascending
        self.count = len(index)
        self.parent = parent
        self.selection = selection
        self._borrowed: dict[int, Value] = {}

    def __missing__(self, number: int) -> Value:
        if self.parent is None:
            self[number] = value = unset_register(self.machine, self.frame.flow, number)
        else:
            self[number] = self._borrowed[number] = value = self.parent.read(number, self.selection)
        return value

    def read(self, number: int, selection: Array | None) -> Value:
        return pick(self[number], selection)

    def write(self, number: int, selection: Array | None, value: Value) -> None:
        self[number] = self.with_part(number, selection, value)

    def with_part(self, number: int, selection: Array | None, value: Value) -> Value:
        return value if selection is None else blend(self.machine.domain, self[number], selection, value, (self.count,))

    def subset(self, selection: Array | None) -> "Lanes":
        index = self.index if selection is None else self.index[selection]
        return Lanes(self.machine, self.frame, index, self, selection)

    def repeated(self, times: int) -> "Lanes":
        """For an instruction in which each lane makes so many accesses."""
        return self.subset(np.arange(self.count).repeat(times))

    def written(self, live: int) -> list[int]:
        return [
            number for number, value in self.items() if live >> number & 1 and self._borrowed.get(number) is not value
        ]

    def publish(self, live: int = -1, forgets: bool = False) -> None:
        """Hands the parent the registers, of the bit set `live`, that were written here."""
        if self.parent is not None:
            for number in self.written(live):
                self.parent.write(number, self.selection, self[number])
            if forgets:
                self.clear()
                self._borrowed.clear()

    def region(self, variable: Variable) -> Region:
        return self.frame.region(self.machine, variable)

    def fault(self, faulty: Array, finding: Finding) -> None:
        """Returns only if the faulty lanes run on some inputs and not on others, or the run is to survive it."""
        if self.machine.survives and self.machine.survives(finding):
            return
        guard = self.guard
        condition = None if guard is None else self.machine.domain.settle(guard[faulty])
        if not isinstance(condition, Abstract):
            raise Fault(finding)
        self.machine.hazards.append(Hazard(condition, finding))

    @cached_property
    def threads(self) -> Array:
        return self.machine.batch.thread_in_grid[self.index]

    @cached_property
    def blocks(self) -> Array:
        return self.machine.batch.block_in_batch[self.index]

    @cached_property
    def warps(self) -> Array:
        return self.machine.batch.warp_in_batch[self.index]

    @cached_property
    def lane_ids(self) -> Array:
        return self.machine.batch.lane_in_warp[self.index]

    @property
    def guard(self) -> Abstract | None:
        """Where these lanes really run, if they are on one side of a branch that depends on data."""
        path = self.machine.path
        if path is None:
            return None
        guard = self.machine.domain.settle(path.condition[np.searchsorted(path.index, self.index)])
        return guard if isinstance(guard, Abstract) else None
