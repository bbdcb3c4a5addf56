"""Puts the virtual GPU under PyTorch and Triton as they are imported. Until then it costs nothing."""

import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from kernvet.support.lookup import function_named

# By module, what to call before and after it is loaded.
_HOOKS = {
    "torch._C": ("pytorch.native:load", "pytorch.runtime:install"),
    "torch": ("", "pytorch.registration:install"),
    "triton": ("", "triton:install"),
    "torch._inductor.config": ("", "triton.inductor:configure"),
    "torch._inductor.runtime.cache_dir_utils": ("", "triton.inductor:separate_caches"),
    "torch._inductor.runtime.benchmarking": ("", "triton.inductor:replace_benchmarks"),
    "torch._inductor.runtime.triton_heuristics": ("", "triton.inductor:check_configs"),
}


def _call(hook: str, *arguments: object) -> None:
    if hook:
        function_named(f"kernvet.virtual_gpu.{hook}")(*arguments)


class _Loader:
    def __init__(self, loader: Any, before: str, after: str) -> None:
        self._loader, self._before, self._after = loader, before, after

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> Any:
        _call(self._before, spec)
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _call(self._after)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _HOOKS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, *_HOOKS[name])  # type: ignore[assignment]
        return spec


def is_watching() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def watch() -> None:
    if not is_watching():
        sys.meta_path.insert(0, _Finder())
