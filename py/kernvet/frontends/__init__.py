"""Turns a kernel in any language into a Program: PTX or HLO, which kernvet interprets."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["cases", "configured", "load", "load_reference", "precompile"]

if TYPE_CHECKING:
    from kernvet.frontends.loading import cases, configured, load, load_reference, precompile
else:

    def __getattr__(name):
        """Late, so that a compiler's worker can be started before numpy is imported."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.loading"), name)
