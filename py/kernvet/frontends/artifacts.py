"""A content-addressed cache of what compilers produce.

Under Bazel a build action fills a folder, which the tests then read. Neither keys nor products
may hold absolute paths, or the folder would not move between machines.
"""

import hashlib
import os
import sys
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

from kernvet.support import disk_cache
from kernvet.support.files import write_atomically

_VERSION = "kernvet artifacts 1"
# In the environment, so that workers started later use the same folder.
_FOLDER = "KERNVET_ARTIFACTS"
_WRITABLE = "KERNVET_ARTIFACTS_WRITABLE"
_LASTING = "KERNVET_ARTIFACTS_LASTING"
_KEPT_IN_MEMORY = 256

_recent: OrderedDict[str, bytes] = OrderedDict()
_check_number = 0
_seconds = 0.0
# While something is compiled: the clock, less `_seconds`.
_origin: float | None = None

Remembered = tuple[int, dict[str, bytes]]


def use(directory: Path | str | None, writable: bool = False) -> None:
    """With no directory, products are kept in memory only."""
    os.environ[_FOLDER] = os.path.abspath(directory) if directory else ""
    os.environ[_WRITABLE] = "1" if writable else ""
    _recent.clear()
    if directory and writable:
        Path(directory).mkdir(parents=True, exist_ok=True)


def keep_between_runs() -> None:
    """For the command line, where each check is a new process."""
    statuses = (path.stat() for path in sorted(Path(__file__).parent.rglob("*.py")))
    # Another kernvet may make other products, and another environment has other headers.
    os.environ[_LASTING] = digest(
        [sys.prefix, *sys.path[1:], *(f"{each.st_size} {each.st_mtime}" for each in statuses)]
    )


def digest(parts: Sequence[str | bytes]) -> str:
    state = hashlib.sha256()
    for part in (_VERSION, *parts):
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()


def begin_check() -> None:
    """From now on, users' Python files are run anew."""
    global _check_number
    _check_number += 1


def check_number() -> int:
    return _check_number


def seconds_compiling() -> float:
    """So far in this process."""
    origin = _origin
    return _seconds if origin is None else time.monotonic() - origin


def remembered() -> Remembered:
    """For a child process that works on the same check, and will `adopt` it."""
    return _check_number, _recent.copy()


def adopt(parents: Remembered) -> None:
    global _check_number
    _check_number = parents[0]
    _recent.update(parents[1])


def cached(key: Sequence[str | bytes], produce: Callable[[], bytes]) -> bytes:
    """`key` must hold everything that the product depends on."""
    name = digest(key)
    return _remembered(name, lambda: _stored(name, produce, reuses=True))


def cached_between_runs(key: Sequence[str | bytes], produce: Callable[[], bytes]) -> bytes:
    """Also kept in the user's cache, after `keep_between_runs`."""

    def kept() -> bytes:
        if not (installation := os.environ.get(_LASTING)):
            return produce()
        folder, name = disk_cache.users_folder("compiled"), digest([installation, *key])
        if (product := disk_cache.read(folder, name)) is None:
            disk_cache.write(folder, name, product := produce())
        return product

    return cached(key, kept)


def cached_for_one_check(key: Sequence[str | bytes], produce: Callable[[], bytes]) -> bytes:
    """For what the user's Python makes. It may read any module, file or variable, so no key can be complete.

    Only a finished folder is trusted for longer, since Bazel builds it again when any of its inputs changes.
    """
    name = digest(key)
    return _remembered(f"{name} {_check_number}", lambda: _stored(name, produce, not os.environ.get(_WRITABLE)))


def _remembered(name: str, produce: Callable[[], bytes]) -> bytes:
    global _seconds, _origin
    product = _recent.pop(name, None)
    if product is None:
        # One product may be made of others, whose time must not count twice.
        outer, _origin = _origin, time.monotonic() - seconds_compiling()
        try:
            product = produce()
        finally:
            _seconds, _origin = seconds_compiling(), outer
    _recent[name] = product
    while len(_recent) > _KEPT_IN_MEMORY:
        _recent.popitem(last=False)
    return product


def _stored(name: str, produce: Callable[[], bytes], reuses: bool) -> bytes:
    folder = os.environ.get(_FOLDER)
    if not folder:
        return produce()
    path = Path(folder, name)
    if reuses and path.is_file():
        return path.read_bytes()
    product = produce()
    if os.environ.get(_WRITABLE):
        write_atomically(path, product)
    return product
