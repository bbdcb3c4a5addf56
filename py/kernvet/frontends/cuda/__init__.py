"""CUDA C++ to PTX, with no GPU and no driver."""

from kernvet.frontends.cuda.build import Build
from kernvet.frontends.ptx import PtxProgram, parse
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel


def load(kernel: Kernel, case: Case) -> PtxProgram:
    build = Build(kernel, case.sizes)
    return PtxProgram(kernel, case, parse(build.ptx, f"{kernel.name}.ptx"), build.symbol, build.marked_ptx)
