"""One case of `.fuzz`. Where XLA compiles the kernel, XLA is under test too."""

from collections.abc import Mapping

from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz import campaign
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    if runs_on_xla(kernel) and kernel.reference is None and settings.executor == "x86":
        from kernvet.compilers import graphs

        return graphs.check_case(kernel, case, settings)
    return campaign.check_case(kernel, case, settings, _isolate)


def _isolate(
    program: Program, inputs: Mapping[str, Array], variant: str, finding: Finding, settings: Settings
) -> Isolation | None:
    if not isinstance(program, HloProgram):
        return None
    from kernvet.compilers import isolation

    return isolation.report_if_miscompiled(isolation.Failure(program, inputs, variant, finding), settings)
