"""The one child process in which JAX traces and XLA compiles and runs, so that jax is imported once."""

import os
from functools import cache
from importlib import metadata
from typing import Any

from kernvet import workers
from kernvet.spec.errors import InputError

# With the CPU alone, JAX loads no device plugin, some of which look for a network when they start.
_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0", "JAX_ENABLE_COMPILATION_CACHE": "0"}
_SECONDS_TO_LOAD = 120.0


def worker() -> workers.Worker:
    return workers.shared("jax", {**_ENVIRONMENT, "XLA_FLAGS": xla_flags()})


def xla_flags() -> str:
    """XLA reads them once, so other flags need another worker."""
    return os.environ.get("XLA_FLAGS", "")


@cache
def versions() -> str:
    try:
        return f"jax {metadata.version('jax')} jaxlib {metadata.version('jaxlib')}"
    except metadata.PackageNotFoundError:
        raise InputError("jax is not installed", remedy="Run `pip install jax`.") from None


def call(function: str, *args: object, place: str) -> Any:
    """For loading the user's file, which is at fault if the worker dies or hangs."""
    try:
        return worker().call(function, *args, seconds=_SECONDS_TO_LOAD)
    except workers.Crashed as crash:
        raise InputError(f"loading this ended the process: {crash.message}", place, crash.remedy) from None
    except workers.TimedOut:
        remedy = "Look for a Python loop that never ends, or one that should be a `jax.lax.scan`."
        raise InputError(f"still loading after {_SECONDS_TO_LOAD:.0f} s", place, remedy) from None
