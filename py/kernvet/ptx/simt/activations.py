"""A function's program, linked to the registers of one call. Lanes that make the same call share it."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.instructions.decoder import Bound, Decoder
from kernvet.ptx.loop import tables
from kernvet.ptx.loop.programs import Origin, Program
from kernvet.ptx.loop.tables import PARKED, FrameTable
from kernvet.ptx.parse.syntax import CARRY, Instruction, Name
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.lanes import Lanes, unset_register
from kernvet.ptx.simt.loops import FIRST_LOOK, LoopWatch
from kernvet.ptx.simt.machine import Machine
from kernvet.ptx.simt.registers import RegisterFile, RegisterValues
from kernvet.spec.dtypes import Array
from kernvet.values.terms import Terms

Registers: TypeAlias = RegisterFile | RegisterValues


class Linked:
    """The micro-ops with the addresses of one register file. It is used for one call after another."""

    def __init__(self, machine: Machine, program: Program) -> None:
        self.program = program
        rows, function = program.rows, program.flow.function
        self.file = RegisterFile(
            machine.domain, function.registers, rows.of_registers, np.array(rows.sizes, np.int64), machine.table.width
        )
        self.ops, self._listed = program.linked(self.file.addresses)
        if program.sites:
            places, instructions = zip(*program.sites, strict=True)
            self.ops["site"][list(places)] = list(map(machine.ordering.site, instructions))
        if isinstance(machine.domain, Terms) and program.places:
            self.ops["place"] = machine.domain.number_places(list(program.places))[self.ops["place"]]
        self.watches: dict[int, LoopWatch] = {}
        for block, place in program.starts.items():
            if block.latch_of is not None:
                self.watches[place] = LoopWatch(block)
                self.ops["immediate"][place] = 0 if block.latch_of.polls else FIRST_LOOK
        self._passing: list[Bound] = []
        self.openings = 0

    def open(self, machine: Machine) -> None:
        self.openings += 1
        self.file.lanes = len(machine.batch.lanes)
        for bound in self._passing:
            self.ops["kind"][self.program.bindings[bound]] = tables.BIND
        self._passing.clear()
        if self.program.is_compiled:
            for number in (*self.program.unset_classes, CARRY.number):
                self.file.write(number, None, unset_register(machine, self.program.flow, number, is_read=False))

    def bind(self, lanes: Lanes, origin: Origin) -> None:
        """`lanes` are all those of the batch."""
        bound, program = origin.bound, self.program
        assert bound is not None
        read = Decoder(origin.instructions[0], program.analyses, lanes.machine.domain).reader(*bound)
        self.file.fill(program.rows.bound(bound, 0), None, read(lanes))
        self.ops["kind"][program.bindings[bound]] = tables.NOTHING
        if isinstance(bound.operand, Name):
            is_lasting = not bound.operand.text.startswith(("%ctaid", "%clusterid"))
        else:
            variable = bound.operand.variable
            is_of_launch = program.flow.function.is_entry and variable in program.flow.function.parameters
            is_lasting = variable.space not in ("local", "param") or is_of_launch
        self._passing += [] if is_lasting else [bound]


class Activation:
    """`places` has the micro-op that each lane runs next. A side of a branch on data has one of its own."""

    def __init__(self, machine: Machine, linked: Linked, frame: Frame, registers: Registers | None = None) -> None:
        self.machine, self.linked, self.program, self.frame = machine, linked, linked.program, frame
        if registers is None:
            linked.open(machine)
            registers = (
                linked.file
                if self.program.is_compiled
                else RegisterValues(machine, frame, machine.batch.lanes, None, None)
            )
        self.registers = registers
        self.table = table = FrameTable(place=PARKED, exit=-1, node_offset=linked.file.node_offset, unset=-1)
        table.point("ops", linked.ops)
        self.places = table.point("places", np.full(machine.table.width, PARKED, np.int32))
        self.is_runnable = False
        # The caller, and the block that ends with the call.
        self.call: tuple[Activation, Block] | None = None
        self.depth = self.population = 0

    def apart(self) -> "Activation":
        """The same call, with no lanes."""
        other = Activation(self.machine, self.linked, self.frame, self.registers)
        other.call, other.depth, other.table.unset = self.call, self.depth, self.table.unset
        return other

    def lanes(self, index: Array) -> Lanes:
        selection = None if len(index) == len(self.machine.batch.lanes) else index
        if selection is None and isinstance(self.registers, Lanes):
            return self.registers
        return Lanes(self.machine, self.frame, index, self.registers, selection)

    def send(self, index: Array, place: int) -> None:
        if len(index):
            self.places[index], self.is_runnable = place, True

    def note_unset_reads(self) -> None:
        for number, bit in self.program.unset_classes.items() if self.table.exposed else ():
            if self.table.exposed & bit:
                unset_register(self.machine, self.program.flow, number)


@dataclass
class ThreadGroup:
    """Lanes that have stopped at one micro-op."""

    activation: Activation
    place: int
    index: Array

    @property
    def origin(self) -> Origin:
        return self.activation.program.origins[self.place]

    @property
    def instruction(self) -> Instruction:
        return self.origin.instructions[0]

    def lanes(self) -> Lanes:
        return self.activation.lanes(self.index)

    def resume(self) -> None:
        self.activation.send(self.index, self.place)
