"""The device's memory: its allocations, the live and the freed."""

from kernvet.ptx.memory.variables import initial_values, size_of
from kernvet.ptx.parse.syntax import Module, Variable
from kernvet.spec.dtypes import U8
from kernvet.support import cores
from kernvet.support.errors import Undecided
from kernvet.values import sparse
from kernvet.virtual_gpu import arena
from kernvet.virtual_gpu.allocations import Allocation, Origin, Space, Validity, View, host_bytes
from kernvet.virtual_gpu.callers import Caller, python_caller

# Each is two mappings, of which Linux gives a process 65,530.
_MOST_OPEN_TO_HOST = 28_000
_WORTH_ASKING = 64 << 20


class Memory:
    def __init__(self) -> None:
        # Whether the host can reach device memory, as PyTorch's CPU kernels must. Otherwise it crashes, as it should.
        self.is_open_to_host = False
        self.bytes_in_use = self.peak_bytes = self.serial = 0
        self._arena: arena.Arena[Allocation] = arena.Arena()
        self._open: set[Allocation] = set()
        self._adopted: list[Allocation] = []
        self._variables: dict[Variable, Allocation] = {}
        # Where a module was parsed in parts, each has a copy of every variable.
        self.originals: dict[Variable, tuple[Module, Variable]] = {}

    def allocate(self, size: int, label: str, space: Space = Space.DEVICE, caller: Caller | None = None) -> Allocation:
        """Raises Undecided if this machine has no room."""
        address, slot = self._arena.reserve(size)
        is_open = size > 0 and (self.is_open_to_host or space is not Space.DEVICE)
        if is_open:
            if len(self._open) >= _MOST_OPEN_TO_HOST:
                raise Undecided(f"more than {_MOST_OPEN_TO_HOST:,} allocations at once are not modelled")
            arena.open_to_host(address, size)
        data = host_bytes(address, size) if is_open else sparse.zeros((size,), U8)
        allocation = Allocation(address, size, data, label, space, slot, caller or python_caller())
        if size and space is Space.DEVICE:
            allocation.validity = Validity(Origin(label, allocation.allocated), size)
        allocation.serial, self.serial = self.serial, self.serial + 1
        self._arena.claim(slot, allocation)
        if is_open:
            self._open.add(allocation)
        self.bytes_in_use += size
        self.peak_bytes = max(self.peak_bytes, self.bytes_in_use)
        return allocation

    def adopt(self, address: int, size: int, label: str, caller: Caller | None = None) -> Allocation:
        """Host memory that kernels may reach from now on."""
        slot = address, address + size
        data = host_bytes(address, size)
        self._adopted.append(Allocation(address, size, data, label, Space.PINNED, slot, caller or python_caller()))
        return self._adopted[-1]

    def restore(self, allocation: Allocation, variable: Variable | None) -> None:
        """One that was saved, at the address that it had."""
        self._adopted.append(allocation)
        if variable:
            self._variables[variable] = allocation

    def symbol_of(self, allocation: Allocation) -> str:
        return next((variable.name for variable, held in self._variables.items() if held is allocation), "")

    def free(self, allocation: Allocation, caller: Caller | None = None) -> None:
        allocation.freed, allocation.validity, allocation.accesses = caller or python_caller(), None, []
        allocation.data = host_bytes(0, 0)
        if allocation in self._adopted:
            self._adopted.remove(allocation)
            return
        self._arena.release(allocation.slot)
        self.bytes_in_use -= allocation.size
        if allocation in self._open:
            self._open.remove(allocation)
            arena.close_to_host(allocation.slot)

    def find(self, address: int) -> Allocation | None:
        """The one that the address lies in or near, which may have been freed. See `Allocation.holds`."""
        found = self._arena.owner_at(address)
        if found or not self._adopted:
            return found
        return next((each for each in self._adopted if each.slot[0] <= address < each.slot[1]), None)

    def view(self, address: int, shape: tuple[int, ...], strides: tuple[int, ...] = (1,), item: int = 1) -> View:
        return View(self.find(address), address, shape, strides, item)

    def variable(self, module: Module, variable: Variable, space: Space = Space.DEVICE) -> Allocation:
        """The storage of a `__device__` or `__constant__` variable."""
        module, variable = self.originals.get(variable, (module, variable))
        if variable not in self._variables:
            allocation = self._variables[variable] = self.allocate(
                size_of(variable), variable.source_name, space, tuple
            )
            allocation.validity = None
            if variable.initial:
                values = initial_values(variable, list(module.functions), lambda to: self.variable(module, to).address)
                allocation.data[: values.nbytes] = values.view(U8)
        return self._variables[variable]


def require_room(size: int) -> None:
    """Refuses work that would have the system end this process."""
    if size > _WORTH_ASKING and size > (free := cores.free_bytes()) * 0.8:
        raise Undecided(
            f"it needs about {size / 2**30:.1f} GiB of memory, and this machine has {free / 2**30:.1f} free"
        )
