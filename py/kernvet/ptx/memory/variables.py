"""Storage for the variables that a module declares."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.memory.addresses import AddressSpace
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.parse.syntax import Immediate, Module, Name, Symbol, Variable, encode
from kernvet.ptx.resources import MOST_SHARED_BYTES
from kernvet.ptx.simt.clusters import RANK_SHIFT, cluster_of
from kernvet.spec.dtypes import U64, Array
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.domain import Domain

# Blackwell's tensor memory: the name of its space, and its shape in cells of four bytes.
TENSOR, TENSOR_LANES, TENSOR_COLUMNS = "tensor", 128, 512
_MAX_VARIABLE_BYTES = 1 << 32
_MAX_LOCAL_BYTES = 512 << 10
# Functions have addresses so that they can be called through pointers. Nothing is stored there.
_FIRST_FUNCTION = 1 << 41


class Variables:
    def __init__(self, module: Module, entry: str, dynamic_bytes: int, domain: Domain, addresses: AddressSpace) -> None:
        self._domain = domain
        self._addresses = addresses
        self._regions: dict[Variable, Region] = {}
        self._bound: set[Variable] = set()
        # Every extern shared array is a name for the one allocation that the launch sizes, whose key is None.
        self._shared: dict[Variable | str | None, Region] = {}
        self._functions = list(module.functions)
        used = [variable for variable in module.inventory(entry).variables if variable.space == "shared"]
        dynamic = next((each for each in used if each.size is None), None)
        self._wanted: dict[Variable | None, tuple[str, int]] = (
            {None: (dynamic.source_name, dynamic_bytes)} if dynamic else {}
        )
        self._wanted |= {each: (each.source_name, each.size) for each in used if each.size is not None}
        self.shared_bytes = dynamic_bytes + sum(variable.size or 0 for variable in used)
        if self.shared_bytes > MOST_SHARED_BYTES:
            message = f"the kernel needs {self.shared_bytes:,} bytes of shared memory, and no GPU has that much"
            raise InputError(message, str(module.functions[entry].place), "Use smaller tiles or shared_bytes.")
        self._blocks, self._is_in_cluster = 0, cluster_of(module.functions[entry]) != (1, 1, 1)
        # For variables that keep their values from one launch to the next.
        self.provider: Callable[[Variable], Region] | None = None

    @property
    def shared_regions(self) -> list[Region]:
        return [region for region in self._shared.values() if region.owner is Owner.BLOCK]

    def start(self, blocks: int) -> list[Region]:
        """Returns the regions that it has cleared. No batch has more blocks than the first."""
        used = self.shared_regions
        for region in used:
            region.renew()
        if not self._blocks:
            self._blocks = blocks
            for key, (name, size) in self._wanted.items():
                region = Region(self._domain, name, "shared", size, Owner.BLOCK, blocks)
                self._shared[key] = self._addresses.place(region)
                if self._is_in_cluster and region.base + size > 1 << RANK_SHIFT:
                    raise Unsupported(
                        "a kernel of clusters has more shared variables than kernvet can give addresses to"
                    )
        return used

    def of_driver(self, name: str, space: str, size: int) -> Region:
        """Memory that the driver provides."""
        if name not in self._shared:
            owner, copies = (Owner.BLOCK, self._blocks) if space == "shared" else (Owner.LAUNCH, 1)
            self._shared[name] = self._addresses.place(Region(self._domain, name, space, size, owner, copies))
            self._shared[name].table.is_initialized = True
        return self._shared[name]

    @property
    def tensor_memory(self) -> Region:
        if TENSOR not in self._shared:
            region = Region(
                self._domain, "memory", TENSOR, 4 * TENSOR_LANES * TENSOR_COLUMNS, Owner.BLOCK, self._blocks
            )
            region.element_bytes, region.columns = 4, TENSOR_COLUMNS
            self._shared[TENSOR] = self._addresses.place(region)
        return self._shared[TENSOR]

    def region(self, variable: Variable) -> Region:
        """For any variable that is not private to a thread."""
        if variable.space == "shared":
            return self._shared[None if variable.size is None else variable]
        if variable not in self._regions:
            size = size_of(variable)
            if self.provider:
                return self._regions.setdefault(variable, self.provider(variable))
            region = Region(self._domain, variable.source_name, variable.space, size, Owner.LAUNCH)
            region.table.is_initialized, region.table.is_read_only = True, variable.space == "const"
            self._regions[variable] = self._addresses.place(region)
            if variable.initial:
                values = initial_values(variable, self._functions, lambda other: self.region(other).base)
                region.contents.put(np.arange(len(values)), values)
        return self._regions[variable]

    def bind(self, variable: Variable, region: Region) -> None:
        self._regions[variable] = region
        self._bound.add(variable)

    def assumptions(self) -> list[str]:
        """The host may have been meant to fill the variables that have no initial value."""
        unset = (each for each in self._regions if each.initial is None and each not in self._bound)
        return [f"`{each.source_name}` starts as zeros, since `args` does not list it" for each in unset]

    def private_region(self, variable: Variable, lanes: int) -> Region:
        if variable.size is None or variable.size > _MAX_LOCAL_BYTES:
            raise Unsupported(f"{variable.name} is larger than a thread's stack may be", str(variable.place))
        name = "variables" if variable.name.startswith("__local_depot") else variable.source_name
        region = Region(self._domain, name, variable.space, variable.size, Owner.THREAD, lanes)
        region.table.is_initialized = variable.space == "param"
        return self._addresses.place(region)

    def function_address(self, name: str) -> int:
        return _function_address(self._functions, name)

    def function_at(self, address: int) -> str | None:
        position, rest = divmod(address - _FIRST_FUNCTION, 16)
        return self._functions[position] if rest == 0 and 0 <= position < len(self._functions) else None


def size_of(variable: Variable) -> int:
    if variable.size is None or variable.size > _MAX_VARIABLE_BYTES:
        raise Unsupported(f"{variable.source_name} is defined elsewhere, or too large", str(variable.place))
    return variable.size


def initial_values(variable: Variable, functions: list[str], address_of: Callable[[Variable], int]) -> Array:
    """`functions` are the names of the module's, in order."""

    def encoded(value: Immediate | Symbol | Name) -> Array:
        if isinstance(value, Immediate):
            return encode(value, variable.dtype)
        if variable.dtype.itemsize != 8 or (isinstance(value, Name) and value.text not in functions):
            raise Unsupported(f"the initial value of {variable.source_name} is not modelled", str(variable.place))
        if isinstance(value, Name):
            return np.array([_function_address(functions, value.text)], U64).view(variable.dtype)
        return np.array([address_of(value.variable) + value.offset], U64).view(variable.dtype)

    return np.concatenate([encoded(value) for value in variable.initial or ()])


def _function_address(functions: list[str], name: str) -> int:
    return _FIRST_FUNCTION + 16 * functions.index(name)
