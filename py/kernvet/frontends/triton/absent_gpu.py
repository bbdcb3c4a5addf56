"""Stand-ins for the GPU and for torch, which Triton files ask about as they are imported."""

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from kernvet.support.text import read_bytes

_TORCH_RELEASE = "2.9.0"


def target(capability: int) -> Any:
    return GPUTarget("cuda", capability, 32)


class _Driver:
    """Knows which GPU is meant, and can launch nothing."""

    def __init__(self, capability: int) -> None:
        self._capability = capability

    def get_current_target(self) -> Any:
        return target(self._capability)

    def get_current_device(self) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_benchmarker(self) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        raise RuntimeError(f"there is no GPU to ask for `{name}`")


@contextlib.contextmanager
def pretending(capability: int) -> Iterator[None]:
    previous = driver._active
    driver.set_active(_Driver(capability))
    try:
        yield
    finally:
        driver.set_active(previous)


class _Anything(types.ModuleType):
    """Any part of torch: it can be imported from, called, subclassed and used as a decorator. It is false."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Anything(f"{self.__name__}.{name}"))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        is_decorating = len(arguments) == 1 and isinstance(arguments[0], types.FunctionType | type)
        return _Anything(f"{self.__name__}()") if not is_decorating else self._decorated(arguments[0])

    def _decorated(self, function: Any) -> Any:
        # Some decorators give an object with further decorators on it, as `torch.library.custom_op` does.
        return self if "library" in self.__name__ else function

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type(self.__name__, (), {}),)

    def __or__(self, other: object) -> Any:
        return self

    __ror__ = __getitem__ = __or__
    __iter__ = None

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.__name__


class _TorchFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.torch: Any = _Anything("torch")
        vars(self.torch)["__version__"] = _TORCH_RELEASE
        self.torch.version.hip, self.torch.version.cuda = None, "12.8"
        self.torch.cuda.is_available = lambda: True
        self.torch.cuda.get_device_capability = lambda *_, **__: divmod(driver.active.get_current_target().arch, 10)

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "torch" else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        module: types.ModuleType = self.torch
        for part in spec.name.split(".")[1:]:
            module = getattr(module, part)
        return module

    def exec_module(self, module: types.ModuleType) -> None:
        pass


@contextlib.contextmanager
def torch_with_a_gpu(files: Sequence[Path], capability: int) -> Iterator[None]:
    """A real torch tells the user's files of the same GPU as the placeholder does. Libraries get the truth."""
    _provide_torch()
    if not any(b"torch.cuda" in read_bytes(file) for file in files):
        yield
        return
    own, cuda = {os.path.realpath(file) for file in files}, importlib.import_module("torch").cuda

    def answering(answer: object, truth: Callable[..., Any]) -> Callable[..., Any]:
        def asked(*arguments: Any, **keywords: Any) -> Any:
            is_users = os.path.realpath(sys._getframe(1).f_code.co_filename) in own
            return answer if is_users else truth(*arguments, **keywords)

        return asked

    with contextlib.ExitStack() as patches:
        for name, answer in (("is_available", True), ("get_device_capability", divmod(capability, 10))):
            patches.enter_context(mock.patch.object(cuda, name, answering(answer, getattr(cuda, name))))
        yield


def _provide_torch() -> None:
    """Only the host code around a kernel uses torch, and that is never run."""
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        sys.meta_path.append(_TorchFinder())
