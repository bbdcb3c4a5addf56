"""Puts the virtual GPU under PyTorch and Triton as they are imported. Until then it costs nothing."""

import sys
from functools import partial

from kernvet.support.import_hooks import Finder, Hook
from kernvet.support.lookup import function_named

# By module, what to call before and after it is loaded.
_HOOKS = {
    "torch._C": ("pytorch.native:load", "pytorch.runtime:install"),
    "torch": ("cuda.toolkit:preload", "pytorch.registration:install"),
    "torch.utils.cpp_extension": ("", "pytorch.extensions:install"),
    "triton": ("", "triton:install"),
    "torch._dynamo.convert_frame": ("", "triton.inductor:hide_from_dynamo"),
    "torch._inductor.config": ("", "triton.inductor:configure"),
    "torch._inductor.runtime.cache_dir_utils": ("", "triton.inductor:separate_caches"),
    "torch._inductor.runtime.benchmarking": ("", "triton.inductor:replace_benchmarks"),
    "torch._inductor.runtime.triton_heuristics": ("", "triton.inductor:check_configs"),
}


def _call(hook: str, *arguments: object) -> None:
    if hook:
        function_named(f"kernvet.virtual_gpu.{hook}")(*arguments)


_FINDER = Finder({name: Hook(*(partial(_call, hook) for hook in hooks)) for name, hooks in _HOOKS.items()})


def is_watching() -> bool:
    return _FINDER in sys.meta_path


def watch() -> None:
    if not is_watching():
        sys.meta_path.insert(0, _FINDER)
