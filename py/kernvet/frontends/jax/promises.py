"""Marks the indexing for which a function asks for `promise_in_bounds`. Imports jax.

Plain `x[i]` has that mode too, but programs rely on its clamping, and StableHLO keeps no trace of either.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

from kernvet.hlo.promises import IN_BOUNDS

_MODES = ("promise_in_bounds", jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS)


def _marking(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def marked(*arguments: Any, **keywords: Any) -> Any:
        with jax.named_scope(IN_BOUNDS) if keywords.get("mode") in _MODES else contextlib.nullcontext():
            return function(*arguments, **keywords)

    return marked


@contextlib.contextmanager
def in_bounds_marked() -> Iterator[None]:
    at = import_module("jax._src.numpy.array_methods")._IndexUpdateRef
    takers = [(at, name) for name in vars(at) if not name.startswith("_") and callable(getattr(at, name))]
    takers += [(jax.lax, name) for name in vars(jax.lax) if re.fullmatch("gather|scatter(_[a-z]{3,})?", name)]
    takers += [(jax.ops, name) for name in vars(jax.ops) if name.startswith("segment_")]
    with contextlib.ExitStack() as patches:
        for owner, name in (*takers, (jnp, "take_along_axis"), (jnp, "put_along_axis")):
            patches.enter_context(mock.patch.object(owner, name, _marking(getattr(owner, name))))
        yield
