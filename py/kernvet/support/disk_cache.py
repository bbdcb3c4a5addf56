"""Files that are kept from one run to the next. Any of them may be lost or damaged, and is then made again."""

import contextlib
import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically

_DIGEST_BYTES = 32
_MOST_BYTES = 256 << 20
_SUFFIX = ".kept"


def users_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernvet", name)


def entries(folder: Path) -> list[Path]:
    return list(folder.glob(f"*{_SUFFIX}"))


def read(folder: Path, name: str) -> bytes | None:
    with contextlib.suppress(OSError):
        data = (folder / f"{name}{_SUFFIX}").read_bytes()
        if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
            return data[_DIGEST_BYTES:]
    return None


def is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        # Bazel's outputs are read-only, which would not stop root.
        return bool(folder.stat().st_mode & stat.S_IWUSR) and os.access(folder, os.W_OK)
    return False


@contextlib.contextmanager
def claim(folder: Path, name: str, waits: bool) -> Iterator[bool]:
    """Whether this process is the one to make it. It is, too, where files cannot be locked."""
    path, is_mine = folder / f".{name}.claim", True
    with contextlib.ExitStack() as held:
        try:
            fcntl.flock(held.enter_context(path.open("w")), fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
            held.callback(path.unlink, missing_ok=True)
        except OSError as error:
            is_mine = not isinstance(error, BlockingIOError)
        yield is_mine


def write(folder: Path, name: str, product: bytes) -> None:
    """The oldest make room."""
    with contextlib.suppress(OSError, InputError):
        write_atomically(folder / f"{name}{_SUFFIX}", hashlib.sha256(product).digest() + product)
        total = 0
        for status, path in sorted(((each.stat(), each) for each in entries(folder)), key=lambda at: -at[0].st_mtime):
            if (total := total + status.st_size) > _MOST_BYTES:
                path.unlink()
