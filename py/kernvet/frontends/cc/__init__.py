"""C and C++ functions: native code for real runs, and PTX for bounds and proofs."""

from kernvet.frontends.cc.program import CcProgram
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel


def load(kernel: Kernel, case: Case) -> CcProgram:
    return CcProgram(kernel, case)
