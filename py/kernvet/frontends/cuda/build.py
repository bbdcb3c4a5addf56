"""The two builds of a CUDA kernel: the real one, and one with markers for elementary functions."""

from kernvet.frontends.cuda import entries, markers, trimming
from kernvet.frontends.cuda.nvcc import Additions, Compiled, Nvcc
from kernvet.frontends.ptx import line_tables
from kernvet.frontends.sources import entry_at
from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel
from kernvet.support.errors import InputError
from kernvet.support.text import shown


class Build:
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        self.nvcc = Nvcc(kernel, sizes)
        compiled, self.symbol, self.epilogue = entries.resolve(self.nvcc, entry_at(kernel, sizes))
        self.files = compiled.files
        self.ptx = self._of_kernel(compiled)

    def marked_ptx(self) -> str | None:
        """None if the real build serves as well, or if the file cannot be built with markers."""
        headers = markers.headers(self.nvcc.sources.texts, self.nvcc.options.arch)
        if not (headers or markers.may_apply(self.ptx)):
            return None
        options = () if self.nvcc.options.is_relocatable else markers.OPTIONS
        try:
            marked = self._of_kernel(self.nvcc.compile(Additions(options, markers.DEFINITIONS, self.epilogue, headers)))
        except InputError:
            return None
        return marked if self.symbol in marked and markers.occur_in(marked) else None

    def _of_kernel(self, compiled: Compiled) -> str:
        return line_tables.with_files(trimming.only(self.symbol, compiled.ptx), list(map(shown, compiled.files)))
