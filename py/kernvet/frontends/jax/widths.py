"""Decides whether a JAX function is traced with 64-bit types on. Imports jax.

With them on, `jnp.zeros(n)` is f64 and quietly widens f32 code. With them off, they are cut to 32 bits.
"""

import contextlib
import functools
import gc
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import jax
import numpy as np

from kernvet.spec.dtypes import S32, S64, U64

_F64 = re.compile(r"\bf64\[")
# What would not mean the same in f32: bits, complex parts, library calls, and numbers out of its range.
_TIED_TO_F64 = re.compile(r"bitcast-convert\(|c128\[|custom-call\(|\de[+-](3[89]|[4-9]\d|\d{3})\b")
_REQUEST = re.compile(r"Explicitly requested dtype\b.*?(int64|float64|complex128)")
_ON_REQUEST = "jax_explicit_x64_dtypes"
_config: Any = jax.config


def lower_at_right_width(lower: Callable[[bool], str], declared: set[str], reference: object = None) -> str:
    """`lower` gives HLO text with 64-bit types on or off. `declared` are the types of the arguments.

    `reference` is the function, if it is one.
    """
    if declared & {"f64", "c128"} or _config.read("jax_enable_x64"):
        return lower(True)
    if declared & {"s64", "u64"}:
        text = lower(True)
        return _with_default_floats(text, lambda: _attempt(lower)[1])
    text, requested = _attempt(lower)
    # A kernel's f64 is f32 for those who run it so, and still nearly right. A narrowed integer never is.
    if "int64" in requested or _has_wide_numpy_integers(reference, set()):
        return _with_default_floats(lower(True), lambda: requested)
    return lower(True) if requested and reference is not None else text or lower(False)


@contextlib.contextmanager
def at_width(x64: bool) -> Iterator[None]:
    """JAX remembers a NumPy array at the width at which it first saw it, so a change must empty its caches."""
    changes = x64 != _config.jax_enable_x64
    if changes:
        _forget_arrays()
    try:
        with jax.enable_x64(x64):
            yield
    finally:
        if changes:
            _forget_arrays()


def _forget_arrays() -> None:
    jax.clear_caches()  # type: ignore[no-untyped-call]
    gc.collect()


def _has_wide_numpy_integers(value: Any, seen: set[int]) -> bool:
    """JAX narrows NumPy's values without a word. That is how a kernel runs, but not what a reference means."""
    if isinstance(value, np.ndarray | np.generic):
        # NumPy makes int64 by default, so that alone says nothing.
        return bool(value.dtype == U64 or (value.dtype == S64 and (value.astype(S32) != value).any()))
    if isinstance(value, functools.partial):
        return any(_has_wide_numpy_integers(each, seen) for each in (value.func, *value.args, *value.keywords.values()))
    function = inspect.unwrap(value) if callable(value) else None
    if not inspect.isfunction(function) or id(function) in seen or str(function.__module__).startswith("jax."):
        return False
    seen.add(id(function))
    names = set(_names_in(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    with contextlib.suppress(ValueError):  # A variable that has yet to be set.
        used += inspect.getclosurevars(function).nonlocals.values()
    own = (each for each in used if not callable(each) or getattr(each, "__module__", "") == function.__module__)
    return bool(names & {"int64", "uint64"}) or any(_has_wide_numpy_integers(each, seen) for each in own)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else [constant] * isinstance(constant, str)


def _with_default_floats(text: str, requested: Callable[[], set[str]]) -> str:
    """Only the integers need 64 bits. Any f64 that the function did not ask for is JAX's default, so undo it."""
    is_default = _F64.search(text) and not _TIED_TO_F64.search(text) and "float64" not in requested()
    return _F64.sub("f32[", text) if is_default else text


def _attempt(lower: Callable[[bool], str]) -> tuple[str, set[str]]:
    """The text with 64-bit types off, or nothing if that fails, and the 64-bit types that the function names."""
    # A warning would come only the first time that a jitted function is traced.
    try:
        with _requests_refused():
            return lower(False), set()
    except Exception as error:
        requested = set(_REQUEST.findall(str(error)))
    text = ""
    with warnings.catch_warnings(record=True, action="always") as caught, contextlib.suppress(Exception):
        text = lower(False) if requested else ""
    return text, requested | {name for warning in caught or () for name in _REQUEST.findall(str(warning.message))}


@contextlib.contextmanager
def _requests_refused() -> Iterator[None]:
    before = _config.values[_ON_REQUEST]
    _config.update(_ON_REQUEST, "error")
    try:
        yield
    finally:
        _config.update(_ON_REQUEST, before)
