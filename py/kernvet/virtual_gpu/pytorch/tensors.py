"""A tensor on the virtual GPU as a view of an allocation, and as a CPU tensor over the same bytes."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernvet.values.pointers import address_of
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.allocations import View
from kernvet.virtual_gpu.worlds import World

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
_CORE: Any = torch._C
_AUTOCAST = _CORE.DispatchKeySet(_CORE.DispatchKey.AutocastCPU).add(_CORE.DispatchKey.AutocastCUDA)


@contextlib.contextmanager
def without_modes() -> Iterator[None]:
    """The caller's autocast and default device may still be in force inside a kernel."""
    with _CORE.DisableTorchFunction(), _CORE._ExcludeDispatchKeyGuard(_AUTOCAST):
        yield


def view_of(tensor: torch.Tensor) -> View:
    item, address = tensor.element_size(), tensor.data_ptr()
    strides = tuple([step * item for step in tensor.stride()])
    return View(device.current().memory.find(address), address, tuple(tensor.shape), strides, item)


def on_host(tensor: torch.Tensor, world: World, storages: dict[int, Any]) -> torch.Tensor:
    """Tensors of one call share `storages`, so that PyTorch still sees where they overlap."""
    storage = tensor.untyped_storage()
    if (address := storage.data_ptr()) not in storages:
        allocation = None if world.number is None else device.current().memory.find(address)
        moved = address_of(world.data(allocation)) + address - allocation.address if allocation else address
        storages[address] = _CORE._construct_storage_from_data_pointer(moved, CPU, storage.nbytes())
    alias = torch.empty(0, dtype=tensor.dtype, device=CPU)
    alias.set_(storages[address], tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_conj():
        _CORE._set_conj(alias, True)
    if tensor.is_neg():
        _CORE._set_neg(alias, True)
    return alias


def frozen(tensor: torch.Tensor) -> torch.Tensor:
    """On the device, the same bytes with no owner. On the CPU, a copy unless the device can reach it."""
    if not tensor.is_cuda and device.current().memory.find(tensor.data_ptr()) is None:
        return tensor.clone()
    storage = tensor.untyped_storage()
    unowned = _CORE._construct_storage_from_data_pointer(storage.data_ptr(), tensor.device, storage.nbytes())
    return tensor.new_empty(0).set_(unowned, tensor.storage_offset(), tensor.shape, tensor.stride())


def mapped(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Arguments and results hold tensors no deeper than in a list."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        changed = [mapped(change, item) for item in value]
        return changed if isinstance(value, list) else tuple(changed)
    return value


def within(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for item in value for tensor in within(item)] if isinstance(value, list | tuple) else []
