"""Functions named by text, so that only the process that calls one imports its module."""

import importlib
from collections.abc import Callable
from typing import Any


def function_named(name: str) -> Callable[..., Any]:
    """`name` is `"module:function"`."""
    module, _, attribute = name.partition(":")
    function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    return function
