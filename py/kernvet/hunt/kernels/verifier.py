"""Decides whether a check's finding is worth a person's time, and gives it a test."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from kernvet.api import driver
from kernvet.frontends.pairing import sizes_for
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz import reproducer
from kernvet.hunt.coordinator import Catch, Context, lead_for
from kernvet.hunt.kernels import proposals
from kernvet.hunt.kernels.running import Runner, at_sizes, open_findings
from kernvet.hunt.kernels.workspace import Workspace, spec_json
from kernvet.hunt.state import TimeUp
from kernvet.report import findings
from kernvet.report.model import Report
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.hunt_pb2 import Dismissal, Lead
from kernvet.spec.proto.reproducer_pb2 import Reproducer
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support import budget
from kernvet.support.files import write_atomically
from kernvet.support.stored import parse_json
from kernvet.support.text import read_source

# The kernel may never have been meant for such sizes.
_PENALTY_FOR_UNDECLARED_SIZES = 30


def sizes_of(finding: Finding) -> proposals.Sizes:
    path = Path(finding.reproducer, "reproducer.json")
    manifest = parse_json(read_source(path), Reproducer(), reproducer.FORMAT_VERSION, str(path))
    names = {axis.name for grid in manifest.kernel.sizes for axis in grid.axes}
    return {
        size.name: getattr(size, size.WhichOneof("value") or "integer") for size in manifest.sizes if size.name in names
    }


def minimal_test(kernel: Kernel, finding: Finding) -> Kernel:
    """The kernel at the finding's sizes, with its shrunk inputs tried first and nothing excused."""
    pinned = at_sizes(kernel, sizes_of(finding), (Path(finding.reproducer),))
    return replace(pinned, allow_unknown={}, skip={})


class Verifier:
    def __init__(self, kernel: Kernel, workspace: Workspace, runner: Runner, context: Context) -> None:
        self._kernel, self._workspace, self._runner, self._context = kernel, workspace, runner, context

    def sift(self, report: Report, test: str, catch: Catch) -> None:
        """Adds the report's findings to the catch."""
        for finding, *_ in findings.grouped(open_findings(report)):
            cause = self.cause_of(finding)
            if any(lead.cause == cause for lead in (*self._context.hunt.findings, *catch.leads)):
                catch.repeats.append(cause)
            elif objection := self._objection(finding):
                catch.dismissed.append(Dismissal(test=test, reason=objection))
            else:
                catch.leads.append(self._lead(finding, cause))
        for warning, *_ in findings.grouped(report.warnings):
            catch.dismissed.append(Dismissal(test=test, reason=f"allowed: {findings.headline(warning)}"))

    def cause_of(self, finding: Finding) -> str:
        """The prover adds the places where two formulas differ, which the fuzzer's finding of the same fault lacks."""
        accesses = Finding(sites=[site for site in finding.sites if site.role != "differs"])
        places = sorted(f"{name}:{line}" for name, line in self._workspace.places(accesses))
        return " ".join(filter(None, [finding.kind, finding.buffer, *places]))

    def _objection(self, finding: Finding) -> str:
        if not finding.reproducer:
            return "it has no reproducer"
        deadline = self._context.options.deadline
        replayed = driver.replay(
            Path(finding.reproducer), Settings(deadline=deadline.allot(budget.REPLAYING)), self._kernel.strict
        )
        if not any(each.kind == finding.kind for each in replayed.findings):
            if "allow more time" in replayed.reason:
                raise TimeUp
            return f"a replay does not repeat its {finding.kind}"
        return self._fault_of_reference(finding)

    def _fault_of_reference(self, finding: Finding) -> str:
        reference = self._kernel.reference
        if reference is None or runs_on_xla(reference):
            return ""
        sizes = sizes_for(reference, sizes_of(finding))
        alone = replace(
            reference,
            reference=None,
            sizes=({name: (value,) for name, value in sizes.items()},) if sizes else (),
            assume=reference.assume or self._kernel.assume,
            inputs=reference.inputs or self._kernel.inputs,
        )
        faults = open_findings(self._runner.check(alone, "fuzz"))
        is_to_blame = bool(faults) and not proposals.is_declared(self._kernel, sizes_of(finding))
        return f"the reference fails at these sizes too: {findings.headline(faults[0])}" if is_to_blame else ""

    def _lead(self, finding: Finding, cause: str) -> Lead:
        evidence = ["a replay of its shrunk inputs repeats it", *self._second_opinion(finding)]
        finding.details[:] = [re.sub(r"corpus .*proposed\.npz", "the model's", line) for line in finding.details]
        folder = self._context.keep(finding, cause)
        lead = lead_for(finding, cause, evidence)
        if not proposals.is_declared(self._kernel, sizes_of(finding)):
            lead.severity -= _PENALTY_FOR_UNDECLARED_SIZES
            lead.finding.details.append(
                "These sizes are not declared; if the kernel is not meant for them, add an `assume`."
            )
        write_atomically(folder / "test.json", spec_json(minimal_test(self._kernel, finding)))
        lead.test = shlex.join(["kernvet", "fuzz", str(folder / "test.json")])
        return lead

    def _second_opinion(self, finding: Finding) -> list[str]:
        """The fuzzer's bounds and the prover's terms are worked out apart."""
        if finding.kind not in (Kind.WRONG_VALUE, Kind.SPECIAL_VALUE) or self._kernel.reference is None:
            return []
        verdict = self._runner.check(replace(minimal_test(self._kernel, finding), corpus=()), "equiv").verdict
        opinions: dict[str, str] = {
            Verdict.FAILED: "`equiv` fails at these sizes too",
            Verdict.PROVED: "`equiv` proves the two equal over the reals, so the fault lies in rounding or range",
        }
        return [opinions.get(verdict, "`equiv` cannot decide these sizes")]
