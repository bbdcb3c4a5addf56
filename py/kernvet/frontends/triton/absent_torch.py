"""A stand-in for torch. Only the host code around a kernel uses it, and that is never run."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

_RELEASE = "2.9.0"


def provide() -> None:
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        sys.meta_path.append(_Finder())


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


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.torch: Any = _Anything("torch")
        vars(self.torch)["__version__"] = _RELEASE
        self.torch.version.hip = None

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "torch" else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        module: types.ModuleType = self.torch
        for part in spec.name.split(".")[1:]:
            module = getattr(module, part)
        return module

    def exec_module(self, module: types.ModuleType) -> None:
        pass
