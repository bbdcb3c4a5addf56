"""CUDA C++ to PTX, with no GPU and no driver."""

from dataclasses import replace

from kernvet.frontends.cuda.build import Build
from kernvet.frontends.ptx import ptxas
from kernvet.frontends.ptx.program import PtxProgram, parse
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel


def load(kernel: Kernel, case: Case) -> PtxProgram:
    build = Build(kernel, case.sizes)
    module = parse(build.ptx, f"{kernel.name}.ptx")
    program = PtxProgram(kernel, case, module, build.symbol, build.marked_ptx)
    for machine in build.nvcc.options.machines:
        ptxas.check(replace(module, target=machine), build.symbol, case, build.nvcc.options.ptxas)
    return program
