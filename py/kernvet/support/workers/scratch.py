"""Temporary folders that are removed however this process ends."""

import atexit
import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernvet.support.errors import InputError

# It waits on a pipe that the kernel closes even after SIGKILL. Children that are dying too may still be writing.
_JANITOR = ("/bin/sh", "-c", 'read line || { rm -rf -- "$0"; sleep 1; rm -rf -- "$0"; }')


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    path = new_folder()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def new_folder() -> Path:
    """It lasts as long as this process, unless the caller removes it."""
    try:
        if not _root().is_dir():  # Something has cleared the system's temporary folder.
            _root.cache_clear()
        return Path(tempfile.mkdtemp(prefix="", dir=_root()))
    except OSError as error:
        remedy = "Set TMPDIR to a folder that has room."
        raise InputError(f"cannot make a temporary folder: {error.strerror}", remedy=remedy) from None


@functools.cache
def _root() -> Path:
    root, owner = tempfile.mkdtemp(prefix="kernvet-"), os.getpid()
    quiet = subprocess.DEVNULL
    janitor = subprocess.Popen([*_JANITOR, root], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0)

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(root, ignore_errors=True)
            janitor.communicate(b"\n")

    return Path(root)
