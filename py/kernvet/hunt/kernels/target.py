"""A user's kernel as the target: where its tests come from."""

import random
from collections.abc import Mapping

from kernvet.api.driver import require_runnable
from kernvet.hunt.coordinator import MODEL, PROPOSER, Catch, Context, HuntTarget
from kernvet.hunt.kernels import proposals, replies
from kernvet.hunt.kernels.fixers import Fixers, entry_places, sources_near
from kernvet.hunt.kernels.proposals import Proposal
from kernvet.hunt.kernels.running import Runner, at_sizes, open_findings
from kernvet.hunt.kernels.verifier import Verifier
from kernvet.hunt.kernels.workspace import Workspace
from kernvet.hunt.state import WORK
from kernvet.report.model import Report
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.hunt_pb2 import Dismissal, Lead
from kernvet.spec.verdicts import UNDECIDED
from kernvet.support.errors import KernvetError

_SYSTEM = (
    "You test compute kernels. Choose sizes and inputs on which the kernel silently gives wrong numbers: "
    "tails, ties, thresholds, overflow, cancellation. Crashes, and tests that break `assume`, are worth little."
)
_MUTATION = "mutation"
# Each is run once, at the declared sizes.
_CHECKS = ("fuzz", "equiv")


class KernelTarget(HuntTarget):
    def __init__(self, kernel: Kernel, context: Context) -> None:
        require_runnable(kernel)
        self._kernel, self._context, self._runner = kernel, context, Runner(context)
        self._workspace = Workspace(kernel, context.options.folder / WORK)
        self._verifier = Verifier(kernel, self._workspace, self._runner, context)
        self._fixers = Fixers(self._workspace, self._runner, context)
        self.name, self.identity = kernel.name, self._workspace.identity

    def sources(self) -> Mapping[str, float]:
        return {**dict.fromkeys(_CHECKS, 1), _MUTATION: self._context.options.tries}

    def can_mend(self, lead: Lead) -> bool:
        return self._fixers.can_mend(lead)

    def mend(self, lead: Lead) -> None:
        self._fixers.mend(lead)

    def search(self, source: str, number: int) -> Catch:
        catch = Catch()
        if source in _CHECKS:
            with self._context.draft("found") as out:
                report = self._runner.strictly(self._kernel, source, out=out)
                self._count(report, f"`{source}` at the declared sizes", catch)
            if report.verdict in UNDECIDED:
                # A hunt rests on runs, so only the want of those keeps it from passing.
                lines = catch.doubts if source == "fuzz" and not report.ok else catch.notes
                lines.append(f"`{source}` is {report.verdict}: {report.reason.splitlines()[0]}")
            elif open_findings(report) and not (catch.leads or catch.repeats):
                catch.doubts.append(f"`{source}` fails, but the verifier could not confirm it: run `kernvet {source}`")
        elif source == _MUTATION:
            rng = random.Random(f"{self._context.options.seed} {number}")
            self._try(Proposal(proposals.between_declared(self._kernel, rng)), number + 1, catch, confined=False)
        else:
            assert source == MODEL
            reply = self._context.ask(PROPOSER, _SYSTEM, self._prompt(), form=replies.form(self._kernel))
            for proposal in replies.tests_in(reply):
                self._try(proposal, number + 1, catch, confined=True)
        return catch

    def _count(self, report: Report, test: str, catch: Catch) -> None:
        catch.tests += sum(case.verdict not in UNDECIDED for case in report.cases)
        self._verifier.sift(report, test, catch)

    def _try(self, proposal: Proposal, seed: int, catch: Catch, confined: bool) -> None:
        """A model's test is run on the user's own files only once it has failed in the sandbox, within its limits."""

        def dismiss(reason: str) -> None:
            catch.dismissed.append(Dismissal(test=str(proposal), reason=self._workspace.without_copies(reason)))

        with self._context.draft("found") as out:
            try:
                sizes, corpus = proposals.prepared(self._kernel, proposal, out)
            except KernvetError as error:
                if confined:
                    dismiss(error.message)
                return
            if confined:
                report = self._runner.check(
                    at_sizes(self._workspace.kernel, sizes, corpus), "fuzz", seed, confined=True
                )
                if not open_findings(report):
                    self._count(report, str(proposal), catch)
                    if not report.warnings:
                        dismiss(report.reason or "the kernel is right on it")
                    return
            self._count(
                self._runner.check(at_sizes(self._kernel, sizes, corpus), "fuzz", seed, out=out), str(proposal), catch
            )

    def _prompt(self) -> str:
        parts = [
            f"The kernel:\n{proposals.declaration(self._kernel)}",
            sources_near(self._workspace, list(entry_places(self._workspace))),
            self._context.options.focus.prompt,
            self._context.lessons(),
        ]
        return "\n\n".join(filter(None, parts))
