"""Questions to Triton about one kernel, asked in a worker and cached."""

import json
import re
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from kernvet.frontends import artifacts, cuda_toolkit, python_files, triton_worker
from kernvet.frontends.triton.request import Source
from kernvet.spec.declare import plain_function
from kernvet.spec.kernel import Kernel
from kernvet.support import budget, workers
from kernvet.support.errors import InputError
from kernvet.support.text import read_bytes, shown

DEFAULT_ARCH = "sm_80"
_FORMAT = "triton 3"
_OLDEST = (3, 5)


@cache
def version() -> str:
    remedy = 'Run `pip install "kernvet[triton]"`.'
    try:
        found = metadata.version("triton")
    except metadata.PackageNotFoundError:
        raise InputError("Triton is not installed", remedy=remedy) from None
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST:
        raise InputError(f"Triton {found} is older than {_OLDEST[0]}.{_OLDEST[1]}", remedy=remedy)
    return found


class Build:
    def __init__(self, kernel: Kernel) -> None:
        match = re.fullmatch(r"(?:sm_?|compute_)?(\d{2,3})[af]?", kernel.arch or DEFAULT_ARCH)
        if match is None or int(match[1]) < 70:
            raise InputError(f"Triton has no target `{kernel.arch}`", "arch", 'Write "sm_80" or "sm_90".')
        if kernel.function is not None:
            file = Path(plain_function(kernel.function).__code__.co_filename)
            self._source = Source(kernel.name, int(match[1]), (file,), function=kernel.function)
        else:
            files = python_files.gather(kernel)
            digest = artifacts.digest([part for file in files for part in (file.name, read_bytes(file))])
            folders = python_files.search_path(kernel)
            self._source = Source(kernel.entry, int(match[1]), files, digest, folders, artifacts.check_number())
        self.names = tuple(map(shown, self._source.files))

    def ask(self, question: str, *details: object) -> Any:
        """The answer of the function of that name in `compiler`."""
        source, release = self._source, version()
        if source.function is not None:
            # It cannot be sent to a worker, and whoever made it has already imported Triton here.
            return getattr(import_module(triton_worker.COMPILER), question)(source, *details)

        def produce() -> bytes:
            worker = triton_worker.worker()
            try:
                return json.dumps(
                    worker.call(f"{triton_worker.COMPILER}:{question}", source, *details, seconds=budget.TRITON_SECONDS)
                ).encode()
            except workers.Crashed as crash:
                raise InputError(
                    f"Triton crashed on this kernel: {crash.message}", self.names[0], crash.remedy
                ) from None
            except workers.TimedOut:
                remedy = "Look for a loop that never ends, or use smaller blocks."
                raise InputError(
                    f"still compiling after {budget.TRITON_SECONDS:.0f} s", self.names[0], remedy
                ) from None

        about = (source.entry, source.capability, source.digest, triton_worker.settings(), question, details)
        return json.loads(artifacts.cached_for_one_check((_FORMAT, release, repr(about)), produce))


def assembler(capability: int) -> Path | None:
    """The ptxas that comes with Triton. Newer releases have a second one, for newer GPUs."""
    names = ("ptxas-blackwell", "ptxas") if capability >= 90 else ("ptxas",)
    return next((path for name in names for path in cuda_toolkit.installed(f"triton/backends/nvidia/bin/{name}")), None)
