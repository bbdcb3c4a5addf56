"""Tries mechanical repairs on a finding, and then a model's patches."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from kernvet import frontends
from kernvet.hunt import patches
from kernvet.hunt.coordinator import FIXER, MECHANICAL, MODEL, Context
from kernvet.hunt.kernels import proposals, repairs
from kernvet.hunt.kernels.reach import reached_from
from kernvet.hunt.kernels.review import Review, StillFails
from kernvet.hunt.kernels.running import Runner, at_sizes
from kernvet.hunt.kernels.verifier import sizes_of
from kernvet.hunt.kernels.workspace import Workspace, launches
from kernvet.hunt.models import Wasted
from kernvet.hunt.patches import Change, Rejected
from kernvet.report import findings
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.hunt_pb2 import Lead, Patch

_SYSTEM = (
    "You mend compute kernels. Make the smallest change that removes the cause of the fault at every size. "
    "Never change the reference, the test or the declaration."
)
_MOST_REPAIRS = 48
_MOST_REPAIRS_FOR_ONE_FAULT = 24
_LONGEST_CHAIN = 4
_LINES_SHOWN = 120


class Fixers:
    def __init__(self, workspace: Workspace, runner: Runner, context: Context) -> None:
        self._workspace, self._runner, self._context = workspace, runner, context

    def can_mend(self, lead: Lead) -> bool:
        return not lead.mechanical_repairs_tried or self._context.fixer_has_tries(lead)

    def mend(self, lead: Lead) -> None:
        if lead.mechanical_repairs_tried:
            self._ask(lead)
        else:
            if not self._reuse(lead):
                self._repair(lead, Change("", {}), [lead.finding])
            lead.mechanical_repairs_tried = True

    def _reuse(self, lead: Lead) -> bool:
        """One fault may show as several findings, which an accepted patch then mends together."""
        for other in (each for each in self._context.hunt.findings if each.HasField("patch")):
            review = Review(self._workspace, self._runner, self._context, lead, other.patch.author == MODEL)
            with contextlib.suppress(Wasted, Rejected):
                if (other.patch.author != MODEL or self._context.sandbox) and review.mends(
                    self._change_in(other.patch.diff, other)
                ):
                    lead.patch.CopyFrom(other.patch)
                    return True
        return False

    def _change_in(self, reply: str, lead: Lead) -> Change:
        workspace, places = self._workspace, self._places(lead)
        edits = [edit._replace(file=workspace.resolve(edit.file)) for edit in patches.edits_in(reply, places[0][0])]
        return patches.applied(reply, edits, workspace.texts.__getitem__, dict(places[::-1]))

    def _repair(self, lead: Lead, so_far: Change, faults: list[Finding]) -> bool:
        """A repair that uncovers another fault is built upon, since a missing guard is often missing twice."""
        workspace = self._workspace
        case = frontends.cases(at_sizes(workspace.kernel, sizes_of(lead.finding)))[0]
        fault = repairs.Fault(faults[-1], workspace.places(faults[-1]), workspace.kernel, case)
        found = repairs.for_fault(fault, {**workspace.texts, **so_far.files})
        for repair in itertools.islice(found, _MOST_REPAIRS_FOR_ONE_FAULT):
            change = Change("; ".join(filter(None, [so_far.summary, repair.summary])), {**so_far.files, **repair.files})
            earlier = next((each for each in lead.rejected if each.diff == self._diff(change)), None)
            if (earlier and not earlier.moved_the_fault) or len(lead.rejected) >= _MOST_REPAIRS:
                continue
            patch = Patch(author=MECHANICAL)
            try:
                self._accept(lead, change, patch)
                return True
            except Rejected as rejection:
                new = rejection.finding if isinstance(rejection, StillFails) else None
                patch.rejection, patch.moved_the_fault = str(rejection), bool(new) and _is_progress(new, faults)
            if earlier is None:
                lead.rejected.append(patch)
                self._context.save()
            if (
                new
                and patch.moved_the_fault
                and len(faults) < _LONGEST_CHAIN
                and self._repair(lead, change, [*faults, new])
            ):
                return True
        return False

    def _ask(self, lead: Lead) -> None:
        patch = Patch(author=MODEL)
        try:
            form = patches.form(_excerpts(self._workspace, self._places(lead)))
            reply = self._context.ask(FIXER, _SYSTEM, self._prompt(lead), form=form)
            self._accept(lead, self._change_in(reply, lead), patch)
        except (Wasted, Rejected) as rejection:
            patch.rejection = str(rejection)
            lead.rejected.append(patch)

    def _diff(self, change: Change) -> str:
        return self._workspace.diff(change).encode(errors="replace").decode()

    def _accept(self, lead: Lead, change: Change, patch: Patch) -> None:
        """Raises Rejected. Once a patch is accepted, the findings that have none get another turn, to try it."""
        patch.summary, patch.diff = change.summary, self._diff(change)
        self._context.progress(f"trying a patch: {patch.summary}")
        review = Review(self._workspace, self._runner, self._context, lead, confined=patch.author == MODEL)
        review.judge(change, patch)
        file = Path(lead.finding.reproducer, "fix.patch")
        patches.save(file, self._workspace.diff(change))
        patch.file, patch.apply = str(file), self._workspace.apply_command(str(file))
        lead.patch.CopyFrom(patch)
        for other in self._context.hunt.findings:
            other.mechanical_repairs_tried &= other.HasField("patch")

    def _places(self, lead: Lead) -> list[tuple[str, int]]:
        return self._workspace.places(lead.finding) or list(entry_places(self._workspace))

    def _prompt(self, lead: Lead) -> str:
        workspace = self._workspace
        return "\n\n".join(
            [
                f"The kernel:\n{proposals.declaration(workspace.kernel)}",
                f"Its fault, at {lead.finding.case}:\n" + "\n".join(findings.body(lead.finding)),
                sources_near(workspace, self._places(lead)),
                *self._context.rejections(lead),
                f"Add or remove at most {self._context.options.patch_lines} lines.",
            ]
        )


def entry_places(workspace: Workspace) -> Iterator[tuple[str, int]]:
    for launch in launches(workspace.kernel):
        name = workspace.name_of(launch.src or "")
        parts = reached_from(launch.entry, {name: workspace.texts[name]})
        yield name, next((part.first_line for part in parts if any(each in launch.entry for each in part.names)), 1)


def _excerpts(workspace: Workspace, places: list[tuple[str, int]]) -> dict[str, str]:
    lines = {name: [line for file, line in places if file == name] for name, _ in places}
    return {name: patches.excerpt(workspace.texts[name], each, _LINES_SHOWN) for name, each in lines.items()}


def sources_near(workspace: Workspace, places: list[tuple[str, int]]) -> str:
    """The reference's source follows, if it is in another file."""
    texts, reference = _excerpts(workspace, places), workspace.kernel.reference
    if reference and reference.src and workspace.name_of(reference.src) not in texts:
        texts[f"{reference.src.name} (the reference)"] = patches.excerpt(
            patches.text_of(reference.src), [], _LINES_SHOWN
        )
    return "\n\n".join(f"{name}\n```\n{text}\n```" for name, text in texts.items())


def _is_progress(new: Finding | None, faults: list[Finding]) -> bool:
    """A fault of memory that is new to this chain. A wrong value more likely comes from the repair itself."""
    if new is None or new.kind not in repairs.OF_MEMORY:
        return False
    alike = [each for each in faults if (each.kind, each.buffer) == (new.kind, new.buffer)]
    return len(alike) < 2 and not any(_is_same_access(new, each) for each in alike)


def _is_same_access(one: Finding, other: Finding) -> bool:
    """A repair either changes the text of a line or moves it."""
    texts, lines = ([{getattr(site, key) for site in each.sites} for each in (one, other)] for key in ("text", "line"))
    return texts[0] == texts[1] or (lines[0] == lines[1] and one.index == other.index)
