"""The layout check of one case of a kernel."""

import itertools
import re
import tempfile
from pathlib import Path

from kernvet import executors, frontends
from kernvet.frontends.cc.program import CcProgram
from kernvet.fuzz import reproducer
from kernvet.fuzz.distributions import ORDINARY
from kernvet.fuzz.inputs import InputSource
from kernvet.layout import driver, pipeline
from kernvet.spec.case import Case
from kernvet.spec.errors import Undecided, Unsupported
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.workers import tools

_TOOLS = ("clang", "ld.lld", "llvm-readobj", "valgrind")
# Several calls on different inputs, so that neither the profile nor the branch predictor learns just one.
_MOST_CALLS = 8
_MOST_DRAWS = 64
_BYTES_A_WORKLOAD = 1 << 19
_PATIENCE_SECONDS = 5.0


def precompile(kernel: Kernel, case: Case) -> None:
    """Produces the artifacts that `check_case` will want."""
    if kernel.language == Language.CC:
        driver.target_of(_load(kernel, case))


def check_case(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    if kernel.language != Language.CC or settings.executor != "x86":
        raise Unsupported("only a cc_kernel on x86 can be laid out", kernel.name)
    for tool in _TOOLS:
        tools.find(tool)
    program = _load(kernel, case)
    folder_name = re.sub(r"[^\w=.-]+", "_", case.name)[:200]
    out = None if settings.out is None else settings.out / "layout" / folder_name
    with tempfile.TemporaryDirectory(prefix="kernvet-") as name:
        scratch = Path(name).absolute()
        profiled, held_out = _draw(program, settings.seed)
        plan = pipeline.Plan(
            target=driver.target_of(program),
            profiled=[driver.workload_of(program, "the profiled inputs", profiled, scratch / "profiled")],
            held_out=driver.workload_of(program, "the held-out inputs", held_out, scratch / "held_out"),
            min_gain=kernel.min_gain,
            patience=_PATIENCE_SECONDS,
        )
        result = pipeline.optimize(plan, scratch, out, settings.deadline)
    if result.finding is None:
        return CaseResult(name=case.name, verdict=Verdict.PASSED, layout=result.layout)
    finding = result.finding
    if isinstance(result.failed_on, driver.KernelWorkload):
        finding = _diagnosed(finding, program, result.failed_on, settings)
    if not finding.sites:
        file = program.build.sources.names[program.signature.file]
        finding.sites.add(role="kernel", file=file, line=program.signature.line)
    return CaseResult(name=case.name, verdict=Verdict.FAILED, findings=[finding], layout=result.layout)


def _load(kernel: Kernel, case: Case) -> CcProgram:
    program = frontends.load(kernel, case)
    assert isinstance(program, CcProgram)
    return program


def _draw(program: CcProgram, seed: int) -> tuple[list[driver.Inputs], list[driver.Inputs]]:
    """Two samples of ordinary inputs. The profiled one starts with the corpus."""
    source = InputSource(program, seed)
    size = sum(buffer.extent * buffer.dtype.itemsize for buffer in program.case.buffers)
    calls = max(1, min(_MOST_CALLS, _BYTES_A_WORKLOAD // max(size, 1)))
    draws = (source.draw(ORDINARY, number) for number in range(_MOST_DRAWS))
    drawn: list[driver.Inputs] = list(itertools.islice((inputs for inputs in draws if inputs is not None), 2 * calls))
    if len(drawn) < 2:
        remedy = "Provide the arguments that `assume` constrains with `inputs`."
        raise Undecided("found only one input that satisfies `assume`, so none can be held out", remedy=remedy)
    return [*(inputs for _, inputs in source.corpus()), *drawn[::2]], drawn[1::2]


def _diagnosed(symptom: Finding, program: CcProgram, workload: driver.KernelWorkload, settings: Settings) -> Finding:
    """The executor finds the input and line at fault. Its limit is on CPU time, which load does not inflate."""
    for inputs in workload.calls:
        faults = executors.execute(program, inputs, settings.deadline).faults
        if causes := [fault for fault in faults if fault.kind not in (Kind.UNWRITTEN_OUTPUT, Kind.INPUT_MODIFIED)]:
            reproducer.save(settings.out, program, inputs, causes[0])
            return causes[0]
    if symptom.kind == Kind.TIMEOUT:
        raise Undecided(f"{symptom.message}, which is too slow to simulate", remedy="Use smaller sizes.")
    return symptom
