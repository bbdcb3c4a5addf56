"""What a patch has to get through: its test, both checks, and reviewers who try to break it."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from kernvet.hunt import patches
from kernvet.hunt.coordinator import REVIEWER, Context
from kernvet.hunt.kernels import proposals, replies
from kernvet.hunt.kernels.proposals import Proposal
from kernvet.hunt.kernels.repairs import OF_MEMORY
from kernvet.hunt.kernels.running import Runner, at_sizes, open_findings, passes
from kernvet.hunt.kernels.verifier import minimal_test, sizes_of
from kernvet.hunt.kernels.workspace import Workspace
from kernvet.hunt.models import Spent, Wasted
from kernvet.hunt.patches import Change, Rejected
from kernvet.report.findings import headline
from kernvet.report.model import Report
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.hunt_pb2 import Lead, Patch
from kernvet.spec.verdicts import Verdict
from kernvet.support.errors import KernvetError
from kernvet.support.text import abridged, counted

_SYSTEM = (
    "You review patches to compute kernels as an adversary. Find sizes and inputs on which the patched kernel is wrong."
)
_NEW_SIZES = 12
_NEW_SEEDS = 2
# Far from the seeds that proposers use.
_FIRST_SEED = 1_000_000


class StillFails(Rejected):
    """The patched kernel fails the finding's own test."""

    def __init__(self, reason: str, finding: Finding | None) -> None:
        super().__init__(reason)
        self.finding = finding


class Review:
    """`confined` says that a model wrote the change."""

    def __init__(self, workspace: Workspace, runner: Runner, context: Context, lead: Lead, confined: bool) -> None:
        self._workspace, self._runner, self._context = workspace, runner, context
        self._lead, self._confined = lead, confined

    def judge(self, change: Change, patch: Patch) -> None:
        """Raises Rejected, or fills in the patch's verdict and evidence."""
        patches.check_size(patch.diff, self._context.options.patch_lines)
        self._workspace.check_scope(change)
        with self._workspace.patched(change, self._context) as kernel:
            test = self._run(minimal_test(kernel, self._lead.finding), "fuzz")
            if not passes(test):
                raise StillFails(f"its test fails: {self._trouble(test)}", next(iter(open_findings(test)), None))
            reports = {}
            for check in ("fuzz", "equiv"):
                reports[check] = report = self._run(kernel, check)
                if not passes(report):
                    reason = f"`{check}` is {report.verdict}: {self._trouble(report)}"
                    raise StillFails(reason, next(iter(open_findings(report)), None))
            attacks = list(self._attack(kernel, patch))
        cases = counted(len(reports["fuzz"].cases), "declared case")
        patch.verdict = reports["equiv"].verdict
        patch.evidence.append(
            f"the test passes; at {cases}, `fuzz`: {reports['fuzz'].verdict}, `equiv`: {patch.verdict}"
        )
        patch.evidence.extend(attacks)

    def mends(self, change: Change) -> bool:
        with self._workspace.patched(change, self._context) as kernel:
            return passes(self._run(minimal_test(kernel, self._lead.finding), "fuzz"))

    def _run(self, kernel: Kernel, check: str, seed: int = 0, confined: bool = False) -> Report:
        return self._runner.check(kernel, check, seed, confined=confined or self._confined)

    def _trouble(self, report: Report) -> str:
        found = open_findings(report)
        text = f"{headline(found[0])} ({found[0].case})" if found else report.reason
        return abridged(self._workspace.without_copies(text), 300)

    def _attack(self, kernel: Kernel, patch: Patch) -> Iterator[str]:
        original, kernel = map(proposals.with_lengths_as_sizes, (self._workspace.kernel, kernel))
        failing = {name: choices[0] for grid in kernel.sizes[:1] for name, choices in grid.items()}
        failing |= sizes_of(self._lead.finding)
        sizes = [*[failing] * _NEW_SEEDS, *itertools.islice(proposals.around(kernel, failing), _NEW_SIZES)]
        steps = proposals.alignments(kernel, failing)
        yield from self._tried("the mechanical reviewer", original, kernel, list(map(Proposal, sizes)), steps)
        if self._context.models.plays(REVIEWER):
            try:
                prompt = self._prompt(kernel, patch)
                reply = self._context.ask(REVIEWER, _SYSTEM, prompt, patch.diff, replies.form(kernel))
                tests = replies.tests_in(reply)
            except (Wasted, Spent) as waste:
                yield f"the reviewing model added nothing: {waste}"
            else:
                yield from self._tried("the reviewing model", original, kernel, tests, {}, confined=True)

    def _prompt(self, kernel: Kernel, patch: Patch) -> str:
        return (
            f"The kernel:\n{proposals.declaration(kernel)}\n\nIts fault: {headline(self._lead.finding)}\n\n"
            f"The patch:\n```diff\n{patch.diff}```"
        )

    def _tried(
        self,
        who: str,
        original: Kernel,
        kernel: Kernel,
        tests: list[Proposal],
        steps: dict[str, int],
        confined: bool = False,
    ) -> Iterator[str]:
        """`steps` are the alignments that the kernel may rely on without saying so."""
        held, undecided = list[str](), list[str]()
        for seed, test in enumerate(tests, _FIRST_SEED):
            with self._context.draft("review") as folder:
                try:
                    sizes, corpus = proposals.prepared(original, test, folder)
                except KernvetError:
                    undecided.append(str(test))
                    continue
                after = self._run(replace(at_sizes(kernel, sizes, corpus), skip={}), "fuzz", seed, confined)
                if after.verdict != Verdict.PASSED and not passes(after):
                    before = self._run(replace(at_sizes(original, sizes, corpus), skip={}), "fuzz", seed, confined)
                    is_aligned = not any(int(sizes[name]) % step for name, step in steps.items())
                    if self._is_broken(before, after, is_aligned):
                        raise Rejected(f"{who} broke it with {test}: {self._trouble(after)}")
                (held if after.verdict == Verdict.PASSED else undecided).append(str(test))
        if held:
            yield f"it survives {counted(len(held), 'new test')} from {who}: {'; '.join(dict.fromkeys(held))}"
        if undecided:
            yield f"no evidence where the kernel fails either way: {'; '.join(dict.fromkeys(undecided))}"

    def _is_broken(self, before: Report, after: Report, is_aligned: bool) -> bool:
        """New sizes may be ones that the kernel was never meant for, and then it fails with or without the patch."""
        if passes(before):
            return True
        ours, lead = {(each.kind, each.buffer) for each in open_findings(after)}, self._lead.finding
        theirs = {(each.kind, each.buffer) for each in open_findings(before)}
        if (lead.kind, lead.buffer) in ours:
            return is_aligned or lead.kind in OF_MEMORY
        is_traded = (lead.kind, lead.buffer) in theirs and any(buffer == lead.buffer for _, buffer in ours - theirs)
        return is_aligned and is_traded
