"""Loops that numpy cannot express, compiled by numba and kept on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(*signatures: object) -> Callable[[_Function], _Function]:
    """Compiles on import for the given argument types, so that importing a module fills the cache."""
    return lambda function: cast(_Function, numba.njit(list(signatures), cache=True, nogil=True)(function))


def inlined(function: _Function) -> _Function:
    """A helper of compiled loops in the same file."""
    return cast(_Function, numba.njit(inline="always")(function))
