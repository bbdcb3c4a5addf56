"""Proofs that a kernel equals its reference, or has no race or memory fault, for all inputs at given sizes."""

from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings

__all__ = ["check_case"]


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    # Imported late: the solver's process imports this package, and has no use for numba or the executors.
    from kernvet.prove.check import check

    return check(kernel, case, settings)
