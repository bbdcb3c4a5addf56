"""XLA as the target: generated programs, a user's module and a model's are run, and its faults get a workaround."""

import contextlib
import json
import math
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kernvet.api import driver
from kernvet.compilers.programs import campaign
from kernvet.compilers.programs import state as campaign_state
from kernvet.compilers.programs.templates import opcodes_made
from kernvet.frontends.jax import worker as jax_worker
from kernvet.hunt.coordinator import MODEL, PROPOSER, Catch, Context, HuntTarget, lead_for
from kernvet.hunt.sandbox import Stopped
from kernvet.hunt.state import TimeUp
from kernvet.hunt.xla import bug_report, proposals, verifier
from kernvet.hunt.xla.tree import Tree, TreeFixer
from kernvet.report.findings import headline
from kernvet.report.model import Report
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.proto.hunt_pb2 import Dismissal, Lead
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.serialize import to_spec
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import UNDECIDED
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.text import counted, read_source

_SYSTEM = (
    "You test the XLA compiler. Write programs that it will compile to silently wrong numbers: patterns that its "
    "passes rewrite, out-of-range indices, negative padding, extreme integers, mixed types. Crashes are worth little."
)
_GENERATOR, _DECLARED = "generator", "declared"
# The work in flight at the end of a slice is lost, so slices are long.
_LONGEST_SLICE_SECONDS = 600.0
_SECONDS_BETWEEN_LOOKS = 15.0
_BONUS_FOR_NO_WORKAROUND = 5
_PENALTY_FOR_A_VARIANT = _PENALTY_FOR_A_DISPUTE = 20
# What a pass is known to rewrite, so that naming it aims the generator.
_OPCODES_OF_PASSES = {
    "algsimp": ("broadcast", "compare", "dynamic-slice", "pad", "reduce", "reshape", "slice", "transpose"),
    "constant_folding": ("constant",),
    "copy-insertion": ("dynamic-update-slice", "while"),
    "simplify-while-loops": ("while",),
}


class XlaTarget(HuntTarget):
    """With a kernel, XLA is tried on that; otherwise on generated programs."""

    def __init__(self, kernel: Kernel | None, tree: Tree | None, strict: bool, context: Context) -> None:
        self._kernel, self._strict, self._context = kernel, strict, context
        self._options = context.options
        self._fixer = TreeFixer(tree, context) if tree else None
        self._reserve = self._options.deadline.seconds_for(budget.KEPT_FOR_VERIFYING)
        self.name = f"XLA:CPU of jaxlib {jax_worker.jaxlib_version()}" + (f" on {kernel.name}" if kernel else "")
        self.identity = [self.name, str(strict), jax_worker.xla_flags()]
        if kernel is not None:
            self.identity.append(to_spec(kernel).SerializeToString(deterministic=True))
            self.identity += [path.read_bytes() for path in (kernel.src, *kernel.srcs) if path and path.is_file()]

    def sources(self) -> Mapping[str, float]:
        if self._kernel is not None:
            return {_DECLARED: self._options.tries}
        return {_GENERATOR: math.inf if self._options.deadline.seconds_left > 1.25 * self._reserve else 0}

    def can_mend(self, lead: Lead) -> bool:
        return self._fixer is not None and self._context.fixer_has_tries(lead)

    def mend(self, lead: Lead) -> None:
        assert self._fixer is not None
        self._fixer.mend(lead)

    def search(self, source: str, number: int) -> Catch:
        catch, seed = Catch(), (self._options.seed + number) % (1 << 63)
        if source == _GENERATOR:
            self._generate(catch)
        elif source == MODEL:
            prompt = "\n\n".join(filter(None, [self._options.focus.prompt, self._context.lessons()]))
            for module in proposals.in_reply(self._context.ask(PROPOSER, _SYSTEM, prompt, form=proposals.FORM)):
                self._try_proposed(module, seed, catch)
        else:
            assert self._kernel is not None
            with self._context.draft("found") as out:
                settings = Settings(seed, deadline=self._options.deadline.allot(budget.SEARCHING), out=out)
                report = driver.drive(replace(self._kernel, jaxlib=()), "fuzz", settings)
                self._sift(report, self._kernel.name, catch)
            if any(not each.excuse for each in report.findings) and not (catch.leads or catch.repeats):
                catch.doubts.append("`fuzz` fails, but the verifier could not confirm it: run `kernvet fuzz`")
        return catch

    def _generate(self, catch: Catch) -> None:
        """The campaign keeps its own state, and each slice of it reports all causes so far."""
        options, hunt = self._options, self._context.hunt
        asked = sum(source.tries for source in hunt.sources if source.name == MODEL)
        share = 0.5 if self._context.models.plays(PROPOSER) and asked < options.tries else 1
        deadline = Deadline.after(min(_LONGEST_SLICE_SECONDS, share * (options.deadline.seconds_left - self._reserve)))
        plan = campaign.Plan(resume=True, strict=self._strict, opcodes=self._opcodes(catch))
        settings = Settings(options.seed, deadline=deadline, out=options.folder / _GENERATOR)
        with self._watching(settings):
            result = campaign.run(settings, plan)
        before = sum(source.tests for source in hunt.sources if source.name == _GENERATOR)
        catch.tests = max(0, result.fuzzing.generation.programs - before)
        known, dismissed = {lead.cause: lead for lead in hunt.findings}, {each.test for each in hunt.dismissed}
        pairs = zip((*result.findings, *result.warnings), result.fuzzing.isolations, strict=True)
        for position, (finding, isolation) in enumerate(pairs):
            finding.details[:] = [line for line in finding.details if not line.startswith("shown by")]
            cause = isolation.cause
            if position >= len(result.findings) and not self._strict and cause not in dismissed:
                catch.dismissed.append(Dismissal(test=cause, reason=f"allowed: {headline(finding)}"))
            elif cause not in known and cause not in dismissed:
                try:
                    self._verify(finding, isolation, catch, confined=False)
                except TimeUp:
                    catch.doubts.append("stopped with findings that are not verified yet; resume the run to see them")
                    return
            if lead := known.get(cause) or next((each for each in catch.leads if each.cause == cause), None):
                seen = lead.isolation.programs if cause in known else 1
                catch.repeats += [cause] * (isolation.programs - seen)
                lead.isolation.programs = isolation.programs

    @contextlib.contextmanager
    def _watching(self, settings: Settings) -> Iterator[None]:
        """Shows the campaign's progress, as it saves it."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                with contextlib.suppress(InputError):
                    saved = campaign_state.start(settings, 0, 1, self._strict, resume=True)
                    programs = counted(saved.totals.programs, "program")
                    causes = counted(sum(not cause.form_of for cause in saved.causes), "cause")
                    self._context.progress(f"generator: {programs}, {causes}")

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _opcodes(self, catch: Catch) -> list[str]:
        focus = self._options.focus
        if not focus.text:
            return []
        named = focus.among(opcodes_made() - {"parameter", "constant", "tuple"})[:6]
        rewritten = [opcode for name in focus.among(_OPCODES_OF_PASSES) for opcode in _OPCODES_OF_PASSES[name]]
        opcodes = named or [opcode for opcode in rewritten if opcode in opcodes_made()]
        aim = (
            f"was aimed at {', '.join(opcodes)}" if opcodes else "was not aimed, as the focus names no op that it makes"
        )
        catch.notes.append(f"the generator {aim}")
        return opcodes

    def _try_proposed(self, module: str, seed: int, catch: Catch) -> None:
        sandbox, left, test = self._context.sandbox, self._options.deadline.seconds_left, proposals.summary(module)
        assert sandbox is not None
        seconds = self._options.deadline.seconds_for(budget.SEARCHING_A_MODULE)
        try:
            patience = min(left, seconds + budget.CHILD_GRACE_SECONDS)
            report = Report.from_json(
                str(sandbox.call(proposals.fuzz, module, seed, self._strict, seconds, seconds=patience))
            )
            with self._context.draft("found") as out:
                for number, finding in enumerate(each for case in report.cases for each in case.findings):
                    if finding.reproducer:
                        sandbox.take(Path(finding.reproducer), out / str(number))
                        finding.reproducer = str(out / str(number))
                    for site in finding.sites:
                        site.file = Path(site.file).name
                self._sift(report, test, catch, confined=True)
        except Stopped as error:
            if error.timed_out and not self._options.deadline.seconds_left:
                raise TimeUp from None
            catch.dismissed.append(Dismissal(test=test, reason=error.message))
            return
        if not report.findings and not report.warnings:
            catch.dismissed.append(Dismissal(test=test, reason=report.reason or "XLA is right on it"))

    def _sift(self, report: Report, test: str, catch: Catch, confined: bool = False) -> None:
        for case in report.cases:
            if case.verdict in UNDECIDED and not confined and not self._context.hunt.steps:
                catch.doubts.append(f"{test} is {case.verdict}: {case.reason.splitlines()[0]}")
            catch.tests += case.verdict not in UNDECIDED
            for finding, isolation in _with_isolations(case):
                if any(lead.cause == isolation.cause for lead in (*self._context.hunt.findings, *catch.leads)):
                    catch.repeats.append(isolation.cause)
                else:
                    self._verify(finding, isolation, catch, confined)
        catch.dismissed += (Dismissal(test=test, reason=f"allowed: {headline(each)}") for each in report.warnings)

    def _verify(self, finding: Finding, isolation: Isolation, catch: Catch, confined: bool) -> None:
        self._context.progress(f"verifying {isolation.cause}")
        left, sandbox = self._options.deadline.seconds_left, self._context.sandbox
        arguments = (finding.reproducer, finding.kind == "crash", min(budget.TOOL_SECONDS, left))
        opinion: verifier.Opinion = (
            sandbox.call(verifier.examine, *arguments, seconds=left)
            if confined and sandbox
            else verifier.examine(*arguments)
        )
        if opinion["is_unfinished"] and left < budget.TOOL_SECONDS:
            raise TimeUp
        if objection := opinion["objection"] or opinion["is_unfinished"] * "its replay does not finish":
            catch.dismissed.append(Dismissal(test=isolation.cause, reason=objection))
            return
        finding.details[:] = [
            line for line in finding.details if not line.startswith("avoid it with") or line.endswith(")")
        ]
        folder = self._context.keep(finding, isolation.cause)
        lead = lead_for(finding, isolation.cause, opinion["evidence"])
        lead.isolation.CopyFrom(isolation)
        lead.workaround, lead.bug_report = opinion["workaround"], str(folder / "bug_report.md")
        lead.test = shlex.join(["python", str(folder / "regression_test.py")])
        lead.severity += _BONUS_FOR_NO_WORKAROUND * (not lead.workaround)
        lead.severity -= _PENALTY_FOR_A_DISPUTE * opinion["is_disputed"]
        # Only somebody who changes XLA's options meets it.
        lead.severity -= _PENALTY_FOR_A_VARIANT * bool(_about(finding).get("options"))
        write_atomically(Path(lead.bug_report), bug_report.draft(lead))
        catch.leads.append(lead)


def _about(finding: Finding) -> Mapping[str, object]:
    path = Path(finding.reproducer, "small.json")
    return json.loads(read_source(path)) if finding.reproducer and path.exists() else {}


def _with_isolations(case: CaseResult) -> Iterable[tuple[Finding, Isolation]]:
    by_cause = {isolation.cause: isolation for isolation in case.fuzzing.isolations}
    for finding in (each for each in case.findings if not each.excuse):
        yield finding, by_cause.get(str(_about(finding).get("cause")), Isolation(cause=headline(finding)))
