"""Loops that numpy cannot express, compiled by numba and kept on disk."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import config
from numba.core.caching import InTreeCacheLocator

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Names a cache that a build action fills once, for all tests to read.
_SHARED_CACHE = "KERNVET_NUMBA_CACHE"


@cache
def _shared_folder() -> str:
    """A filled cache is copied: it is read-only, and numba writes to it on meeting another kind of processor."""
    folder = Path(os.environ[_SHARED_CACHE])
    entries = list(folder.glob("*.nb[ic]"))
    if not entries:
        return str(folder)
    copy = tempfile.mkdtemp(prefix="kernvet-numba-", dir=os.environ.get("TEST_TMPDIR"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for entry in entries:
        shutil.copyfile(entry, Path(copy, entry.name))
    return copy


class SharedCacheLocator(InTreeCacheLocator):
    """Unlike numba's own locators, it does not depend on where the source is."""

    def get_cache_path(self) -> str:
        return _shared_folder()


def compiled(*signatures: object, allocates: bool = True) -> Callable[[_Function], _Function]:
    """Compiles on import for the given argument types, so that importing a module fills the cache.

    A loop that makes no arrays can do without reference counts, which cost more than most loop bodies.
    """

    def compile_now(function: _Function) -> _Function:
        settings = vars(config)
        usual = settings["CACHE_LOCATOR_CLASSES"]
        if os.environ.get(_SHARED_CACHE):
            settings["CACHE_LOCATOR_CLASSES"] = f"{__name__}.{SharedCacheLocator.__name__}"
        try:
            options: dict[str, Any] = {"cache": True, "nogil": True, "_nrt": allocates}
            return cast(_Function, numba.njit(cast(Any, list(signatures)), **options)(function))
        finally:
            settings["CACHE_LOCATOR_CLASSES"] = usual

    return compile_now


def inlined(function: _Function) -> _Function:
    """A helper of compiled loops in the same file."""
    return cast(_Function, numba.njit(inline="always")(function))
