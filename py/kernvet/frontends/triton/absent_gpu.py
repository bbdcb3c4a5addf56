"""Answers what Triton files, their libraries and their heuristics ask about a GPU that is not there."""

import contextlib
import importlib
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from kernvet.frontends.gpu_models import CUDA_RELEASE, Model, TorchProperties, model_of
from kernvet.support.import_hooks import Finder, Hook

_WARP = 32


def target(capability: int) -> Any:
    return GPUTarget("cuda", capability, _WARP)


def properties_of(model: Model) -> dict[str, int]:
    """As Triton's driver gives them."""
    known = TorchProperties(model)
    return {
        "max_shared_mem": model.shared_per_block,
        "max_num_regs": model.registers,
        "multiprocessor_count": model.processors,
        "warpSize": known.warp_size,
        "sm_clock_rate": known.clock_rate,
        "mem_clock_rate": known.memory_clock_rate,
        "mem_bus_width": known.memory_bus_width,
    }


class _Driver:
    """Knows which GPU is meant, and can launch nothing."""

    def __init__(self, capability: int) -> None:
        self._capability = capability
        self.utils = types.SimpleNamespace(get_device_properties=lambda _: properties_of(model_of(capability)))

    def get_current_target(self) -> Any:
        return target(self._capability)

    def get_device_capability(self, ordinal: object = None) -> tuple[int, int]:
        return divmod(self._capability, 10)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_benchmarker(self) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        raise _NoGpu(f"there is no GPU to ask for `{name}`")


class _NoGpu(AttributeError):
    """Libraries probe a driver with `hasattr`."""


@contextlib.contextmanager
def pretending(capability: int) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        patches.callback(driver.set_active, driver._active)
        driver.set_active(_Driver(capability))
        if "torch" in sys.modules:
            _patch_torch(capability, patches)
        else:
            # Importing it takes seconds, which a file that does without it is spared.
            sys.meta_path.insert(0, finder := Finder({"torch": Hook(after=partial(_patch_torch, capability, patches))}))
            patches.callback(sys.meta_path.remove, finder)
        yield


def _patch_torch(capability: int, patches: contextlib.ExitStack) -> None:
    torch, model = sys.modules["torch"], model_of(capability)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": model.name,
        "get_device_capability": divmod(capability, 10),
        "get_device_properties": TorchProperties(model),
        "is_bf16_supported": capability >= 80,
        "is_tf32_supported": capability >= 80,
        "mem_get_info": (model.memory_bytes, model.memory_bytes),
    }
    for name, answer in answers.items():
        if (truth := getattr(torch.cuda, name, None)) is not None:
            patches.enter_context(mock.patch.object(torch.cuda, name, _answering(answer, truth)))
    if not torch.version.cuda:
        patches.enter_context(mock.patch.object(torch.version, "cuda", CUDA_RELEASE))


def _answering(answer: object, truth: Callable[..., Any]) -> Callable[..., Any]:
    """torch itself gets the truth, or it would go on to start a driver."""

    def asked(*arguments: Any, **keywords: Any) -> Any:
        is_torch = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "torch"
        return truth(*arguments, **keywords) if is_torch else answer

    return asked
