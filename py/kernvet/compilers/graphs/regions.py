"""Checks XLA's passes on a graph too deep or too large to judge whole: on overlapping stretches of it."""

from collections.abc import Callable, Iterator

from kernvet import hlo
from kernvet.compilers import screening
from kernvet.compilers.isolation import Failure
from kernvet.compilers.isolation.example import Example
from kernvet.hlo import building, editing, printer, survey
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided

_STEPS = 24
_OVERLAP = 3
_AT_ONCE = 32
# By `survey.cost`: of one stretch, and of all.
_LARGEST = 2_000_000
_WORK = 40_000_000
_SECONDS_FOR_A_LOOP = 1.0


def check(module: hlo.Module, settings: Settings, report: Callable[[Failure], bool]) -> tuple[int, int]:
    """How many distinct stretches were checked, and how many there are."""
    distinct = {
        printer.portable_text(building.module("key", editing.renumbered(region.entry, ""))): region
        for region in _regions(editing.inlined(module))
    }
    chosen, work = [], 0
    for region in sorted(distinct.values(), key=survey.cost):
        work += survey.cost(region)
        if survey.cost(region) <= _LARGEST and work <= _WORK:
            chosen.append(region)
    checked = 0
    try:
        for start in range(0, len(chosen), _AT_ONCE):
            made = (screening.subject_of(region, settings.seed) for region in chosen[start : start + _AT_ONCE])
            subjects = list(filter(_ends, made))
            screening.check_passes(subjects, settings.deadline)
            for subject in subjects:
                checked += not subject.is_refused
                failure = None if subject.draw_to_confirm is None else subject.confirmed("", settings.deadline)
                if failure and not report(failure):
                    return checked, len(distinct)
    except Undecided:
        pass
    return checked, len(distinct)


def _regions(module: hlo.Module) -> Iterator[hlo.Module]:
    control = (each for each in module.instructions if each.opcode in survey.CONTROL_FLOW)
    for computation in dict.fromkeys([module.entry, *(callee for each in control for callee in each.callees)]):
        steps = editing.busy_steps(computation)
        last_reader = {operand: user for user in building.in_order([computation.root]) for operand in user.operands}
        for start in range(0, len(steps), _STEPS):
            stretch = steps[start : start + _STEPS]
            outputs = [each for each in stretch if last_reader.get(each) not in stretch and not editing.is_free(each)]
            if outputs:
                yield editing.cut(module.name, outputs, editing.behind(stretch, _OVERLAP)).module


def _ends(subject: screening.Subject) -> bool:
    module = subject.program.module
    try:
        for arrays in subject.draws if survey.has_loop(module) else ():
            Example(module, arrays).values([module.entry.root], Deadline.after(_SECONDS_FOR_A_LOOP))
    except Undecided:
        return False
    return True
