"""Runs a kernel again as often as it takes to confirm or clear its tainted values."""

from collections.abc import Callable
from dataclasses import replace

from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.running import Plan, Run
from kernvet.ptx.simt.taints import POISON_BYTES, Taint
from kernvet.ptx.sync.schedules import Infeasible
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.bounds.copies import Copies


def judged(plan: Plan, for_reasoning: Callable[[], Module]) -> Run:
    """`for_reasoning` gives the module with its elementary functions as single instructions."""
    first = plan.run()
    if plan.domain.is_real:
        _excuse_rounding(plan, first, for_reasoning)
        if first.taints and plan.diagnose:
            first.outcome.faults[:0] = _confirm(plan, first)
            if not first.outcome.faults:
                first.outcome.discarded = [each for each in first.taints.values() if each.kind == Kind.RACE]
    elif first.late_writes:
        second = plan.run(first)
        if second.late_writes.summary() != first.late_writes.summary():
            place = plan.module.functions[plan.entry].place
            raise Undecided("a value that is read in a race steers the kernel", str(place))
        return second
    return first


def _excuse_rounding(plan: Plan, first: Run, for_reasoning: Callable[[], Module]) -> None:
    """All lanes may store the result of a butterfly reduction, though each has rounded it in its own way."""
    clashes = [taint for taint, finding in first.taints.items() if _is_store_against_itself(finding)]
    if not clashes or not {"fma", "add", "mul"} & plan.module.inventory(plan.entry).opcodes.keys():
        return
    try:
        bounded = replace(plan, module=for_reasoning(), domain=Copies(), on_block=None).run()
    except (Undecided, Unsupported):
        return
    if len(bounded.outcome.faults) <= len(first.outcome.faults):
        doubted = {(site.file, site.line) for hazard in bounded.outcome.hazards for site in hazard.fault.sites}
        for taint in clashes:
            if taint not in bounded.taints and taint.lines[0] not in doubted:
                del first.taints[taint]


def _is_store_against_itself(finding: Finding) -> bool:
    return finding.kind == Kind.RACE and len({(site.role, site.file, site.line) for site in finding.sites}) == 1


def _confirm(plan: Plan, first: Run) -> list[Finding]:
    """One finding for each kind of tainted value that changes the result."""
    overwritten: dict[Taint, Finding] = {}

    def matters(taints: list[Taint], poison_byte: int) -> bool:
        try:
            run = plan.run(first, frozenset(taints), poison_byte)
        except Infeasible:
            return True
        overwritten.update(run.overwritten)
        return run.result != first.result

    def culprit(group: list[Taint], poison_byte: int) -> Taint:
        while len(group) > 1:
            half = len(group) // 2
            group = group[:half] if matters(group[:half], poison_byte) else group[half:]
        return group[0]

    def finding(taint: Taint, poison_byte: int) -> Finding:
        """Shadow memory names the latest read of a cell, but an earlier one may be the one that matters."""
        own = replace(taint, only_read=taint.lines[0])
        others = [each for each in overwritten if each != own and replace(each, only_read=None) == taint]
        if not others or matters([own], poison_byte) or not matters(others, poison_byte):
            return first.taints[taint]
        return overwritten[culprit(others, poison_byte)]

    poison_byte = next((byte for byte in POISON_BYTES if matters(list(first.taints), byte)), None)
    if poison_byte is None:
        return []
    confirmed: list[Taint] = []
    for kind in (Kind.RACE, Kind.UNINITIALIZED_READ, Kind.UNDEFINED_VALUE):
        group = [taint for taint in first.taints if taint.kind == kind]
        # A read that comes before the write it races with looks uninitialised too.
        group = [taint for taint in group if all(taint.lines[0] != race.lines[0] for race in confirmed)]
        if len(group) == len(first.taints) or (group and matters(group, poison_byte)):
            confirmed.append(culprit(group, poison_byte))
    return [finding(taint, poison_byte) for taint in confirmed or list(first.taints)[:1]]
