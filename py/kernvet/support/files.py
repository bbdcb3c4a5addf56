"""Writing files so that nobody sees half of one."""

import contextlib
import itertools
import os
import uuid
from pathlib import Path

from kernvet.support.errors import InputError


def write_atomically(path: Path, data: bytes | str) -> None:
    """Makes the folders above `path` too. Text is written as UTF-8."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data.encode(errors="backslashreplace") if isinstance(data, str) else data)
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", str(path), "Choose another folder.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def move_to_free_name(folder: Path, wanted: Path) -> Path:
    """To `wanted`, or else `wanted-2` and so on. Another process may be taking a name at the same moment."""
    for number in itertools.count(1):
        target = wanted if number == 1 else wanted.with_name(f"{wanted.name}-{number}")
        try:
            os.rename(folder, target)
            break
        except OSError:
            if not os.path.lexists(target):
                raise
    return target
