"""Gives each of PyTorch's own operators a kernel for the virtual GPU."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from kernvet.virtual_gpu.cuda import toolkit
from kernvet.virtual_gpu.pytorch import operators, runtime

_IN_CPP = frozenset({"aten::empty.memory_format", "aten::empty_strided"})
# These are written for any device, but pick a CUDA library or kernel inside.
_CHOOSING = ("aten::copy_", "aten::convolution", "aten::_convolution", "aten::convolution_backward")
_kept: list[object] = []


def install() -> None:
    core: Any = torch._C
    library = core._dispatch_library("IMPL", "aten", "")
    _kept.append(library)
    names = {
        *_CHOOSING,
        *(name for key in ("CPU", "CUDA") for name in core._dispatch_get_registrations_for_dispatch_key(key)),
    }
    names.update(
        name
        for name in core._dispatch_get_all_op_names()
        if not core._dispatch_has_computed_kernel_for_dispatch_key(name, "CUDA")
    )
    with warnings.catch_warnings(action="ignore"):
        for name in names - _IN_CPP:
            if name.startswith("aten::"):
                library.impl(name, "CUDA", _on_first_call(name), False)
    toolkit.reclaim_allocator()
    properties = runtime.DeviceProperties()
    vars(torch.cuda).update(_get_device_properties=lambda index: properties, _device_count_nvml=lambda: 1)
    storage: Any = torch.UntypedStorage
    storage.__new__, storage.resize_ = _new_storage, operators.resize_storage
    core._set_cudnn_enabled(False)
    vars(torch.autograd)["_supported_activities"] = lambda: {core._profiler.ProfilerActivity.CPU}
    # The device's own thread would hide the line that called `backward`.
    torch.autograd.set_multithreading_enabled(False)


def _new_storage(cls: Any, *arguments: Any, device: Any = None, **keywords: Any) -> Any:
    """The CPU build knows no storage on `cuda`, and makes one to copy or load a tensor."""
    if device is None or torch.device(device).type != "cuda":
        return torch._C.StorageBase.__new__(cls, *arguments, device=device, **keywords)
    contents = arguments[0] if arguments else 0
    make = torch.empty if isinstance(contents, int) else torch.tensor
    return make(contents, dtype=torch.uint8, device=device).untyped_storage()


def _on_first_call(name: str) -> Callable[..., Any]:
    return lambda *arguments, **keywords: operators.kernel_of(name)(arguments, keywords)
