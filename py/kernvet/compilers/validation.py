"""One case of `.equiv_gpu` or `.equiv_tpu`: a module against what the device's compiler makes of it."""

import contextlib
from dataclasses import replace

from kernvet import frontends
from kernvet.executors import targets
from kernvet.executors.devices import absent
from kernvet.executors.devices.emitted import EmittedProgram
from kernvet.frontends.program import Program
from kernvet.prove.check import check
from kernvet.prove.counterexample.refuting import Runs
from kernvet.prove.goals import Goals
from kernvet.prove.symbolic import run_both
from kernvet.spec.assume import assumptions
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Verdict
from kernvet.support import budget
from kernvet.support.errors import Undecided, Unsupported

# In PTX these are polynomials and bit tricks, which equal no real function.
_APPROXIMATED = frozenset(
    {
        *("acos", "acosh", "asin", "asinh", "atan2", "atanh", "cbrt", "cosh", "cosine", "erf", "exponential"),
        *("exponential-minus-one", "log", "log-plus-one", "logistic", "power", "sine", "sinh", "tan", "tanh"),
    }
)


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    """The kernel's own reference is left to `.equiv`."""
    kernel = replace(kernel, reference=None)
    if settings.executor == "tpu":
        with targets.in_force(targets.TPU_COMPILER):
            return check(kernel, case, settings)
    with targets.in_force(targets.GPU_COMPILER):
        result = check(kernel, case, replace(settings, deadline=settings.deadline.allot(budget.PROVING_OPTIMISED_HLO)))
    if result.verdict != Verdict.FAILED:
        with targets.in_force(targets.GPU_KERNELS):
            _check_kernels(frontends.load(kernel, case), settings, result)
    return result


def _check_kernels(program: Program, settings: Settings, result: CaseResult) -> None:
    """A fault in the PTX fails the case. Short of that, the proof of the HLO stands and says how far it reaches."""
    runs, methods, caveats = Runs(program, None, settings), [], []
    try:
        emitted = absent.compiled(program, settings.deadline)
        assert isinstance(emitted, EmittedProgram)
        if not runs.start() and _is_proved(emitted, program, runs, settings):
            methods.append("the emitted PTX as well")
        elif not runs.search():
            caveats.append("the emitted PTX, which was tested but not proved, matches the optimised HLO")
        if emitted.left_as_hlo:
            caveats.append(f"library calls and other steps that were not run as PTX are right: {emitted.left_as_hlo}")
    except (Undecided, Unsupported) as error:
        caveats.append(f"the emitted PTX matches the optimised HLO. It was not fully checked: {error.message}")
    if runs.findings:
        for finding in runs.findings:
            finding.details.append("The optimised HLO does not show this: it comes from the PTX that XLA:GPU emits.")
        runs.save()
        result.findings.extend(runs.findings)
        result.verdict, result.reason = Verdict.FAILED, ""
        result.ClearField("proof")
    elif result.HasField("proof"):
        result.proof.methods.extend(methods)
        result.proof.assumptions[:] = [*caveats, *result.proof.assumptions]
    seen = {(warning.kind, warning.buffer) for warning in result.warnings}
    result.warnings.extend(warning for warning in runs.warnings if (warning.kind, warning.buffer) not in seen)


def _is_proved(emitted: EmittedProgram, program: Program, runs: Runs, settings: Settings) -> bool:
    if not emitted.kernels or any(instruction.opcode in _APPROXIMATED for instruction in emitted.module.instructions):
        return False
    deadline = settings.deadline.allot(budget.PROVING_EMITTED_PTX)
    with contextlib.suppress(Undecided, Unsupported):
        assumed = assumptions(program.kernel, program.case)
        run = replace(run_both(emitted, program, runs.fixed, deadline, assumed), validates=True)
        return not Goals(run, assumed, runs, settings.seed, deadline).why_unproved()
    return False
