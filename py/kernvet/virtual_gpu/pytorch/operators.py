"""PyTorch's own operators on the virtual GPU: each runs on the CPU, and is checked like any other work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch

from kernvet.support import deadlines
from kernvet.support.errors import Undecided, Unsupported
from kernvet.virtual_gpu import device, worlds
from kernvet.virtual_gpu.pytorch import native, requests
from kernvet.virtual_gpu.pytorch.calls import Call
from kernvet.virtual_gpu.pytorch.host_kernels import host_kernel
from kernvet.virtual_gpu.pytorch.schemas import Operator
from kernvet.virtual_gpu.pytorch.tensors import without_modes

Kernel = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_CORE: Any = torch._C
_CPU_KEY = _CORE.DispatchKey.CPU
_RESIZING = frozenset({"resize_", "set_"})
_METADATA = frozenset({"is_set_to", "_nested_view_from_buffer"})


@cache
def kernel_of(name: str) -> Kernel:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")
    if name == "aten::set_":
        return lambda arguments, keywords: arguments[0].set_(arguments[0].new_empty(0))
    if packet in _RESIZING:
        return partial(_resize, op)
    if op.is_view or torch.Tag.inplace_view in op.tags or packet in _METADATA:
        return lambda arguments, keywords: op._op_dk(_CPU_KEY, *arguments, **keywords)
    if packet == "record_stream":
        return lambda arguments, keywords: requests.requests().share(arguments[0].data_ptr(), arguments[1].stream_id)
    return partial(_run, Operator(op, host_kernel(op)))


def _resize(op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    storages = (each for each in arguments[1:] if isinstance(each, torch.UntypedStorage))
    with _maybe_moved(next(storages, arguments[0].untyped_storage())):
        return op._op_dk(_CPU_KEY, *arguments, **keywords)


def resize_storage(storage: torch.UntypedStorage, size: int) -> Any:
    if storage.device.type != "cuda":
        return _CORE.StorageBase.resize_(storage, size)
    with _maybe_moved(storage):
        if size < 0 or not native.library().kernvet_resize(storage._cdata, size):
            raise RuntimeError(f"cannot resize the storage to {size} bytes")
    return storage


@contextmanager
def _maybe_moved(storage: torch.UntypedStorage) -> Iterator[None]:
    """A storage that changes its size is copied to a new allocation."""
    memory = device.current().memory
    before = memory.find(storage.data_ptr())
    validity = before.validity if before else None
    yield
    after = memory.find(storage.data_ptr())
    if before and after and after is not before and not (validity and validity.defined is None):
        size = min(before.size, after.size)
        worlds.define_bytes(
            after, 0, size, validity.defined[:size] if validity and validity.defined is not None else None
        )


def _run(operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    gpu, started = device.current(), deadlines.now()
    with gpu.lock, without_modes():
        try:
            return Call(gpu, operator, arguments, keywords).run()
        except (Undecided, Unsupported) as error:
            gpu.refuse(error, operator.name)
        finally:
            gpu.reporter.charge(deadlines.now() - started)
            gpu.interrupt()
