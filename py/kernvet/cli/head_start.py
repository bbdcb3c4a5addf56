"""Importing JAX or Triton takes as long as a small check, so their workers start before the command is even parsed."""

import contextlib
import os
import re
from collections.abc import Sequence

from kernvet.frontends import triton_worker
from kernvet.frontends.jax import worker as jax_worker
from kernvet.support import cores

_IMPORT = re.compile(rb"^(?:from|import) +(jax|triton)\b", re.MULTILINE)
_BYTES_READ = 1 << 16


def start_workers(arguments: Sequence[str]) -> None:
    """It is only a guess: a worker that is not needed ends with this process."""
    if not arguments or arguments[0] not in ("fuzz", "equiv") or cores.count() == 1:
        return
    imported: set[bytes] = set()
    for path in filter(os.path.isfile, (word for word in arguments if word.endswith(".py"))):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            imported.update(_IMPORT.findall(file.read(_BYTES_READ)))
    if b"triton" in imported:
        triton_worker.worker().start("importlib:import_module", triton_worker.COMPILER)
    if b"jax" in imported:
        jax_worker.worker().start("importlib:import_module", "kernvet.frontends.jax.tracing")
