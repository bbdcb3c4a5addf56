"""The two cached builds of a CUDA kernel: the real one, and one with markers for elementary functions."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

from kernvet import workers
from kernvet.frontends import artifacts, line_tables
from kernvet.frontends.cuda import markers, toolkit
from kernvet.frontends.cuda.nvrtc import Compiled, Request, compile_ptx
from kernvet.frontends.sources import entry_at, gather
from kernvet.spec.case import Sizes
from kernvet.spec.errors import InputError, KernvetError
from kernvet.spec.kernel import Kernel

DEFAULT_ARCH = "sm_80"
_COMPILE_SECONDS = 120.0
# Options in nvcc command lines that NVRTC rejects, and that leave the PTX as it is. `arch` chooses the target.
_HOST_ONLY = re.compile(
    r"-O[0-3]|-[gcw]|-m64|-shared|--?(expt-)?(relaxed-constexpr|extended-lambda)|-l(?!ineinfo)\w+|-L.+|-W(?!error$).+"
)
_HOST_ONLY_WITH_VALUE = re.compile(
    r"(-X(compiler|ptxas|linker|cudafe|fatbin)|--(compiler|ptxas|linker)-options|-ccbin|--threads|-Werror"
    r"|--?gencode|--generate-code|-arch|--gpu-architecture|-code)([= ].*)?"
)


class Build:
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        self._sources = gather(kernel, sizes)
        self._entry = entry_at(kernel, sizes)
        arch = (kernel.arch or DEFAULT_ARCH).replace("sm_", "compute_")
        own = _device_options(self._sources.options)
        self._options = (f"--gpu-architecture={arch}", "-lineinfo", "--device-int128", *own)
        self._real = self._compile(marked=False)
        self.ptx, self.symbol = self._real.ptx, self._real.symbol

    def marked_ptx(self) -> str | None:
        """None if the real build serves as well, or if a marked one might be another program."""
        if not (self._real.calls_elementary_functions and markers.are_faithful(self._sources.texts)):
            return None
        try:
            marked = self._compile(marked=True)
        except KernvetError:
            return None
        ptx = markers.without_definitions(marked.ptx)
        return ptx if marked.symbol == self.symbol and markers.occur_in(ptx) else None

    def _compile(self, marked: bool) -> Compiled:
        options = (*self._options, *markers.OPTIONS) if marked else self._options
        request = Request(self._sources, self._entry, options, markers.DEFINITIONS if marked else "")

        def produce() -> bytes:
            try:
                result = workers.shared("nvrtc").call(compile_ptx, request, seconds=_COMPILE_SECONDS)
            except (workers.Crashed, workers.TimedOut) as error:
                how = "crashed" if isinstance(error, workers.Crashed) else f"ran for over {_COMPILE_SECONDS:.0f} s"
                remedy = "Simplify the kernel, or compile it with nvcc and declare a ptx_kernel."
                raise InputError(f"NVRTC {how} on this file", self._sources.names[0], remedy) from None
            return json.dumps(asdict(result)).encode()

        key = ("cuda 3", toolkit.version(), request.prelude, self._entry, *options)
        compiled = Compiled(**json.loads(artifacts.cached((*key, *self._sources.key), produce)))
        return replace(compiled, ptx=line_tables.with_files(compiled.ptx, self._sources.names))


def _device_options(words: Iterable[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if match := _HOST_ONLY_WITH_VALUE.fullmatch(word):
            if not match[4]:
                next(rest, None)
        elif word in ("-D", "-U"):
            yield word + next(rest, "")
        elif not _HOST_ONLY.fullmatch(word):
            yield word
