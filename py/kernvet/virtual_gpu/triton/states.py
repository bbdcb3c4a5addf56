"""Copies of what a launch writes, so that each config can start from the same memory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from triton.runtime.jit import mangle_type

from kernvet.frontends.triton.arguments import FROM_TRITON
from kernvet.spec import dtypes
from kernvet.spec.dtypes import U8, Array, DType
from kernvet.virtual_gpu import worlds
from kernvet.virtual_gpu.allocations import Allocation, Validity
from kernvet.virtual_gpu.memory import Memory, require_room
from kernvet.virtual_gpu.triton.comparison import Cells
from kernvet.virtual_gpu.triton.parameters import tensors_in

# Before and after each of two configs, and the comparison's own arrays.
_COPIES = 6


class State(NamedTuple):
    data: Array
    validity: Validity | None

    @staticmethod
    def of(allocation: Allocation) -> "State":
        require_room(_COPIES * allocation.size)
        return State(allocation.data.copy(), worlds.copied(allocation.validity))

    def put_into(self, allocation: Allocation) -> None:
        if not allocation.freed:
            allocation.data[:], allocation.validity = self.data, worlds.copied(self.validity)
            allocation.version += 1


class Argument(NamedTuple):
    """The part of an allocation from where an argument points, as far as the next one."""

    name: str
    allocation: Allocation
    start: int
    length: int
    dtype: DType

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.length * self.dtype.itemsize)

    def cells(self, state: State | Allocation) -> Cells:
        validity = state.validity
        is_defined: Array
        if validity is None or validity.defined is None:
            is_defined = np.broadcast_to(validity is None, self.length)
        else:
            words = validity.defined[self.span].view(dtypes.unsigned_of(self.dtype))
            is_defined = words == int.from_bytes(b"\1" * self.dtype.itemsize)
        return Cells(state.data[self.span].view(self.dtype), is_defined)


def arguments_of(named: Mapping[str, Any], memory: Memory) -> list[Argument]:
    given = [pair for each in named.items() for pair in tensors_in(*each)]
    tensors = {tensor.data_ptr(): (name, tensor) for name, tensor in reversed(given)}
    found, addresses = [], sorted(tensors)
    for address, following in zip(addresses, [*addresses[1:], 1 << 64], strict=False):
        if (allocation := memory.find(address)) and allocation.holds(address) and not allocation.freed:
            (name, tensor), size = tensors[address], min(following, allocation.address + allocation.size) - address
            dtype = _dtype_of(tensor)
            found.append(Argument(name, allocation, address - allocation.address, size // dtype.itemsize, dtype))
    return found


def _dtype_of(tensor: Any) -> DType:
    try:
        return dtypes.BY_NAME[FROM_TRITON[mangle_type(tensor).removeprefix("*")]]
    except (KeyError, TypeError):
        return U8
