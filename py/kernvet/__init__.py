"""Fuzz tests, equivalence proofs and layout benchmarks for kernels.

Every name is imported on first use, so that `import kernvet` costs nothing, in worker processes too.

PYTEST_DONT_REWRITE, or pytest warns when it starts on the virtual GPU, where this package is imported already.
"""

import functools
import importlib
import sys
import types
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernvet.api.checks import equiv, fuzz, layout
    from kernvet.api.generating import xla_fuzz_test
    from kernvet.api.pytorch import torch_kernel
    from kernvet.api.running import KernelFault, run
    from kernvet.api.solutions import check_solution
    from kernvet.report.model import Report
    from kernvet.spec.declare import (
        cc_kernel,
        cuda_kernel,
        hlo_module,
        jax_kernel,
        kernel_sequence,
        ptx_kernel,
        triton_kernel,
    )
    from kernvet.spec.kernel import Kernel
    from kernvet.support.errors import InputError, InternalError, KernvetError, Undecided, Unsupported

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "InternalError",
    "Kernel",
    "KernelFault",
    "KernvetError",
    "Report",
    "Undecided",
    "Unsupported",
    "cc_kernel",
    "check_solution",
    "cuda_kernel",
    "equiv",
    "fuzz",
    "hlo_module",
    "jax_kernel",
    "kernel_sequence",
    "layout",
    "ptx_kernel",
    "run",
    "torch_kernel",
    "triton_kernel",
    "xla_fuzz_test",
]

_NAMES_BY_MODULE = {
    "api.checks": ("equiv", "fuzz", "layout"),
    "api.generating": ("xla_fuzz_test",),
    "api.pytorch": ("torch_kernel",),
    "api.running": ("KernelFault", "run"),
    "api.solutions": ("check_solution",),
    "report.model": ("Report",),
    "spec.declare": (
        "cc_kernel",
        "cuda_kernel",
        "hlo_module",
        "jax_kernel",
        "kernel_sequence",
        "ptx_kernel",
        "triton_kernel",
    ),
    "support.errors": ("InputError", "InternalError", "KernvetError", "Undecided", "Unsupported"),
    "spec.kernel": ("Kernel",),
}
_ALSO_SUBPACKAGES = ("fuzz", "layout")


class _FunctionAndSubpackage:
    """Calls go to the function and attributes to the subpackage, which `import kernvet.fuzz.trial as trial` needs."""

    def __init__(self, function: Any) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{__name__}.{self._function.__name__}"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _public, (self._function.__name__,)

    def __repr__(self) -> str:
        return f"<function {__name__}.{self._function.__name__}>"


def _public(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            found = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals().setdefault(name, _FunctionAndSubpackage(found) if name in _ALSO_SUBPACKAGES else found)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelt name.

    class _Package(types.ModuleType):
        def __getattr__(self, name):
            return _public(name)

        def __setattr__(self, name, value):
            # Importing a subpackage binds it here, where it would replace the function of the same name.
            if not (name in _ALSO_SUBPACKAGES and isinstance(value, types.ModuleType)):
                super().__setattr__(name, value)

        def __dir__(self):
            return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})

    sys.modules[__name__].__class__ = _Package
