"""Function calls. Lanes that make the same call share a frame, whenever each of them makes it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import Variable
from kernvet.ptx.simt.lanes import Lanes

if TYPE_CHECKING:
    from kernvet.ptx.code import Code
    from kernvet.ptx.simt.forks import Path
    from kernvet.ptx.simt.machine import Machine


@dataclass(eq=False)
class Frame:
    code: "Code"
    # Sorts frames and blocks as if every call were inlined.
    position: tuple[int, ...] = ()
    caller: "Frame | None" = None
    call: Block | None = None
    registers: Lanes = field(init=False)
    # Parameters, and variables that are private to a thread. A callee's parameters are its caller's arguments.
    regions: dict[Variable, Region] = field(default_factory=dict)
    own_regions: list[Region] = field(default_factory=list)
    callees: dict[tuple[int, str], "Frame"] = field(default_factory=dict)
    population: int = 0
    # The side of data-dependent branches on which the call was made.
    called_on: "Path | None" = None

    def open(self, machine: "Machine") -> "Frame":
        self.called_on = machine.path
        self.registers = Lanes(machine, self, machine.batch.lanes, None, None)
        return self

    def forked(self, registers: Lanes) -> "Frame":
        """The same call, on one side of a branch that depends on data."""
        frame = replace(self, callees={})
        frame.registers, registers.frame = registers, frame
        return frame

    def region(self, variable: Variable) -> Region:
        if variable not in self.regions:
            variables = self.registers.machine.variables
            if variable.space not in ("local", "param"):
                return variables.region(variable)
            self.regions[variable] = variables.private_region(variable)
            self.own_regions.append(self.regions[variable])
        return self.regions[variable]

    def is_only_read_on(self, path: "Path | None", region: Region) -> bool:
        """Whether a store needs no merging: a call's arguments, and its variables, end with the side that made it."""
        if region.space == "param" and region in self.own_regions:
            return True
        return path is self.called_on and region in self.regions.values()

    def close(self) -> None:
        machine = self.registers.machine
        for region in reversed(self.own_regions):
            if region.space == "local" and self.code.flow.never_reads_locals:
                machine.volatile_locals.update(region.contents.known_bytes)
            machine.addresses.replace(region, None)
        # Registers and frame refer to each other, and would otherwise wait for the cycle collector.
        self.registers.clear()
