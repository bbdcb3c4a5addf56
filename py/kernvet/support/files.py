"""Writing files so that nobody sees half of one."""

import contextlib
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
