"""One call of a function, as its instructions see it."""

from dataclasses import dataclass, field

from kernvet.ptx.cfg.flow import Flow
from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import Variable
from kernvet.ptx.simt.machine import Machine, Path


@dataclass(eq=False)
class Frame:
    flow: Flow
    # The side of data-dependent branches on which the call was made.
    called_on: Path | None = None
    # Parameters, and variables that are private to a thread. A callee's parameters are its caller's arguments.
    regions: dict[Variable, Region] = field(default_factory=dict)
    own_regions: list[Region] = field(default_factory=list)

    def region(self, machine: Machine, variable: Variable) -> Region:
        if variable not in self.regions:
            if variable.space not in ("local", "param"):
                return machine.variables.region(variable)
            self.regions[variable] = machine.variables.private_region(variable, len(machine.batch.lanes))
            self.own_regions.append(self.regions[variable])
        return self.regions[variable]

    def is_only_read_on(self, path: Path | None, region: Region) -> bool:
        """Whether a store needs no merging: a call's arguments, and its variables, end with the side that made it."""
        if region.space == "param" and region in self.own_regions:
            return True
        return path is self.called_on and region in self.regions.values()

    def close(self, machine: Machine) -> None:
        for region in reversed(self.own_regions):
            if region.space == "local" and self.flow.never_reads_locals:
                machine.volatile_locals.update(region.contents.known_bytes)
            machine.addresses.remove(region)
