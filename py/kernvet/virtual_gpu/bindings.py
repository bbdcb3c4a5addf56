"""The device's memory as the runs of one launch see it."""

from collections.abc import Callable

from kernvet.ptx.parse.syntax import Variable
from kernvet.ptx.simt.live import Mapped
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.virtual_gpu.allocations import Allocation
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Launch
from kernvet.virtual_gpu.worlds import ACTUAL, World

# In place of a parameter's position.
ELSEWHERE = -1


class Binding:
    """Only allocations that the kernel writes need a shadow. `written` has their parameters' positions."""

    def __init__(
        self, memory: Memory, launch: Launch, written: set[int], tracks_all: bool, survives: Callable[[Finding], bool]
    ) -> None:
        self._memory, self._launch, self._written = memory, launch, written
        self._tracks_all, self._survives = tracks_all, survives
        self.world: World = ACTUAL
        self.allocations: dict[int, Allocation] = {}
        self.names: dict[int, str] = {}
        self._positions: dict[int, int] = {}
        # Accesses outside an allocation that a run went on from, by place.
        self.strays: dict[object, Finding] = {}

    def pointed_to(self, address: int, parameter: int) -> Mapped | None:
        allocation = self._memory.find(address)
        if allocation is None or not (parameter != ELSEWHERE or allocation.holds(address)):
            return None
        if allocation.address not in self.allocations:
            names = self._launch.names
            name = (
                names[parameter] if 0 <= parameter < len(names) else f"arg{parameter}" if parameter >= 0 else "memory"
            )
            self._add(allocation, name, parameter)
        return self._mapped(allocation)

    def variable(self, variable: Variable) -> Mapped:
        allocation = self._memory.variable(self._launch.module, variable)
        if allocation.address not in self.allocations:
            self._add(allocation, allocation.label, ELSEWHERE)
        return self._mapped(allocation)

    def _add(self, allocation: Allocation, name: str, position: int) -> None:
        self.allocations[allocation.address], self._positions[allocation.address] = allocation, position
        self.names[allocation.address] = f"{name}_{len(self.names)}" if name in self.names.values() else name

    def _mapped(self, allocation: Allocation) -> Mapped:
        address, validity = allocation.address, allocation.validity if self.world is ACTUAL else None
        is_tracked = self._tracks_all or allocation.validity is not None or self._positions[address] in self._written
        data, defined = self.world.data(allocation), validity.defined if validity else None
        position, sizes = self._positions[address], self._launch.element_bytes
        element = sizes[position] if 0 <= position < len(sizes) else 0
        name = self.names[address]
        return Mapped(address, data, allocation.slot, name, is_tracked, validity is None, defined, element)

    def named(self, name: str) -> Allocation | None:
        return next((self.allocations[address] for address, own in self.names.items() if own == name), None)

    def note_written(self, address: int) -> None:
        self._written.add(self._positions[address])

    def survives(self, finding: Finding) -> bool:
        key = finding.kind, *((site.file, site.line) for site in finding.sites)
        if key not in self.strays and not self._survives(finding):
            return False
        self.strays.setdefault(key, finding)
        return True
