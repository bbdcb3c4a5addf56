"""Storage for the variables that a module declares."""

from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.parse.syntax import Immediate, Name, Symbol, Variable, encode
from kernvet.ptx.resources import MOST_SHARED_BYTES
from kernvet.spec.dtypes import U64, Array
from kernvet.support.errors import InputError, Unsupported

if TYPE_CHECKING:
    from kernvet.ptx.simt.machine import Machine

_MAX_VARIABLE_BYTES = 1 << 32
_MAX_LOCAL_BYTES = 512 << 10
# Functions have addresses so that they can be called through pointers. Nothing is stored there.
_FIRST_FUNCTION = 1 << 41


class Variables:
    def __init__(self, machine: "Machine", entry: str) -> None:
        self._machine = machine
        self._regions: dict[Variable, Region] = {}
        self._bound: set[Variable] = set()
        self._shared: dict[Variable | None, Region] = {}
        self._functions = list(machine.module.functions)
        used = machine.module.inventory(entry).variables
        self._static_shared = [
            variable for variable in used if variable.space == "shared" and variable.size is not None
        ]
        self._dynamic_shared = [variable for variable in used if variable.space == "shared" and variable.size is None]
        self.shared_bytes = machine.case.shared_bytes + sum(variable.size or 0 for variable in self._static_shared)
        if self.shared_bytes > MOST_SHARED_BYTES:
            message = f"the kernel needs {self.shared_bytes:,} bytes of shared memory, and no GPU has that much"
            raise InputError(message, str(machine.module.functions[entry].place), "Use smaller tiles or shared_bytes.")

    def renew_shared(self) -> None:
        """Every extern shared array is a name for the one allocation that the launch sizes."""
        machine = self._machine
        wanted: dict[Variable | None, tuple[str, int]] = {}
        if self._dynamic_shared:
            wanted[None] = self._dynamic_shared[0].source_name, machine.case.shared_bytes
        wanted |= {variable: (variable.source_name, variable.size or 0) for variable in self._static_shared}
        for key, (name, size) in wanted.items():
            region = Region(machine.domain, name, "shared", size, Owner.BLOCK, machine.batch.blocks)
            if key in self._shared:
                machine.addresses.replace(self._shared[key], region)
            else:
                machine.addresses.place(region)
            self._shared[key] = region

    def region(self, variable: Variable) -> Region:
        """For any variable that is not private to a thread."""
        if variable.space == "shared":
            return self._shared[None if variable.size is None else variable]
        if variable not in self._regions:
            if variable.size is None or variable.size > _MAX_VARIABLE_BYTES:
                raise Unsupported(f"{variable.source_name} is defined elsewhere, or too large", str(variable.place))
            region = Region(self._machine.domain, variable.source_name, variable.space, variable.size, Owner.LAUNCH)
            region.is_initialized, region.is_read_only = True, variable.space == "const"
            self._regions[variable] = self._machine.addresses.place(region)
            if variable.initial:
                values = np.concatenate([self._initial(value, variable) for value in variable.initial])
                region.contents.put(np.arange(len(values)), values)
        return self._regions[variable]

    def bind(self, variable: Variable, region: Region) -> None:
        self._regions[variable] = region
        self._bound.add(variable)

    def assumptions(self) -> list[str]:
        """The host may have been meant to fill the variables that have no initial value."""
        unset = (each for each in self._regions if each.initial is None and each not in self._bound)
        return [f"`{each.source_name}` starts as zeros, since `args` does not list it" for each in unset]

    def private_region(self, variable: Variable) -> Region:
        machine = self._machine
        if variable.size is None or variable.size > _MAX_LOCAL_BYTES:
            raise Unsupported(f"{variable.name} is larger than a thread's stack may be", str(variable.place))
        name = "variables" if variable.name.startswith("__local_depot") else variable.source_name
        region = Region(machine.domain, name, variable.space, variable.size, Owner.THREAD, len(machine.batch.lanes))
        region.is_initialized = variable.space == "param"
        return machine.addresses.place(region)

    def function_address(self, name: str) -> int:
        return _FIRST_FUNCTION + 16 * self._functions.index(name)

    def function_at(self, address: int) -> str | None:
        position, rest = divmod(address - _FIRST_FUNCTION, 16)
        return self._functions[position] if rest == 0 and 0 <= position < len(self._functions) else None

    def _initial(self, value: Immediate | Symbol | Name, variable: Variable) -> Array:
        if isinstance(value, Immediate):
            return encode(value, variable.dtype)
        if variable.dtype.itemsize != 8 or (isinstance(value, Name) and value.text not in self._functions):
            raise Unsupported(f"the initial value of {variable.source_name} is not modelled", str(variable.place))
        if isinstance(value, Name):
            return np.array([self.function_address(value.text)], U64).view(variable.dtype)
        return np.array([self.region(value.variable).base + value.offset], U64).view(variable.dtype)
