"""The one child process in which JAX traces and XLA compiles and runs, so that jax is imported once."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from kernvet.support import budget, workers
from kernvet.support.errors import InputError
from kernvet.support.lookup import function_named

# With the CPU alone, JAX loads no device plugin, some of which look for a network when they start.
_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0", "JAX_ENABLE_COMPILATION_CACHE": "0"}
# The user's folder of other releases.
_RELEASES = "KERNVET_JAXLIBS"
# The folder of the release in force. It is in the environment so that child processes follow.
_CHOSEN = "KERNVET_CHOSEN_JAXLIB"
# Set in a process whose every call may crash XLA.
EXPECTS_CRASHES = "KERNVET_EXPECTS_CRASHES"


def worker(environment: Mapping[str, str] | None = None) -> workers.Worker:
    """A device's compiler has a worker of its own, told apart by its `environment`."""
    chosen = {"XLA_FLAGS": xla_flags(), _CHOSEN: os.environ.get(_CHOSEN, "")}
    return workers.shared("jax", {**_ENVIRONMENT, **chosen, **(environment or {})})


def xla_flags() -> str:
    """XLA reads them once, so other flags need another worker."""
    return os.environ.get("XLA_FLAGS", "")


def versions() -> str:
    folder = os.environ.get(_CHOSEN, "")
    return f"jax {_version('jax', folder)} jaxlib {_version('jaxlib', folder)}"


def jaxlib_version() -> str:
    """Of the release in force."""
    return _version("jaxlib", os.environ.get(_CHOSEN, ""))


@contextlib.contextmanager
def release(version: str) -> Iterator[None]:
    """Inside, files are traced and modules compiled by this release of jaxlib."""
    if version == jaxlib_version():
        yield
        return
    earlier = os.environ.get(_CHOSEN, "")
    os.environ[_CHOSEN] = "" if version == _version("jaxlib", "") else _folder_of(version)
    try:
        yield
    finally:
        os.environ[_CHOSEN] = earlier


def run(function: str, *args: object, seconds: float, environment: Mapping[str, str] | None = None) -> Any:
    """Calls `"module:function"` in the worker."""
    if os.environ.get(EXPECTS_CRASHES):
        function, args = "kernvet.support.workers.fork:call", (function, args)
    if os.environ.get(_CHOSEN):
        return worker(environment).call(_in_chosen_release, function, args, seconds=seconds)
    return worker(environment).call(function, *args, seconds=seconds)


def call(function: str, *args: object, place: str) -> Any:
    """For loading the user's file, which is at fault if the worker dies or hangs."""
    try:
        return run(function, *args, seconds=budget.TOOL_SECONDS)
    except workers.Crashed as crash:
        raise InputError(f"loading this ended the process: {crash.message}", place, crash.remedy) from None
    except workers.TimedOut:
        remedy = "Look for a Python loop that never ends, or one that should be a `jax.lax.scan`."
        raise InputError(f"still loading after {budget.TOOL_SECONDS:.0f} s", place, remedy) from None


def _in_chosen_release(function: str, args: tuple[object, ...]) -> Any:
    sys.path.insert(0, os.environ[_CHOSEN])
    return function_named(function)(*args)


@cache
def _version(package: str, folder: str) -> str:
    found = next(iter(metadata.distributions(name=package, path=[folder] if folder else sys.path)), None)
    if found is None:
        raise InputError(f"{package} is not installed", folder, "Run `pip install jax`.")
    return found.version


def _folder_of(version: str) -> str:
    if not re.fullmatch(r"\d+(\.\w+)+", version):
        raise InputError(f"`{version}` is not a release", "jaxlib", 'Write it in full, as in "0.10.2".')
    root = os.environ.get(_RELEASES)
    folder = Path(root or "DIR", version)
    installed = [each.version for each in metadata.distributions(name="jaxlib", path=[str(folder)])] if root else []
    if version not in installed:
        remedy = f"Run `pip install --no-deps --target {folder} jax=={version} jaxlib=={version}`"
        remedy += "." if root else f", and set {_RELEASES}=DIR."
        raise InputError(f"jaxlib {version} is not installed", "jaxlib", remedy)
    return str(folder.absolute())
