"""Decides whether a JAX function is traced with 64-bit types on. Imports jax.

With them on, `jnp.zeros(n)` is f64 and quietly widens f32 code. With them off, they are cut to 32 bits.
"""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax

_F64 = re.compile(r"\bf64\[")
# What would not mean the same in f32: bits, complex parts, library calls, and numbers out of its range.
_TIED_TO_F64 = re.compile(r"bitcast-convert\(|c128\[|custom-call\(|\de[+-](3[89]|[4-9]\d|\d{3})\b")
_REQUEST = re.compile(r"Explicitly requested dtype\b.*?(int64|float64|complex128)")
_ON_REQUEST = "jax_explicit_x64_dtypes"
_config: Any = jax.config


def lower_at_right_width(lower: Callable[[bool], str], declared: set[str], is_reference: bool) -> str:
    """`lower` gives HLO text with 64-bit types on or off. `declared` are the types of the arguments."""
    if declared & {"f64", "c128"} or _config.read("jax_enable_x64"):
        return lower(True)
    if declared & {"s64", "u64"}:
        text = lower(True)
        return _with_default_floats(text, lambda: _attempt(lower)[1])
    text, requested = _attempt(lower)
    # A kernel's f64 is f32 for those who run it so, and still nearly right. A narrowed integer never is.
    if "int64" in requested:
        return _with_default_floats(lower(True), lambda: requested)
    return lower(True) if requested and is_reference else text or lower(False)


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
