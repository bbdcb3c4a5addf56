"""A report as text: what needs attention first, then one line for the whole."""

from collections.abc import Iterable, Sequence

from kernvet.report import findings
from kernvet.spec.case import ONLY_CASE
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult, Launches, Report
from kernvet.spec.verdicts import ACCEPTED, UNDECIDED, Verdict
from kernvet.support.text import counted, printable

_MOST_CASES_NAMED = 6
_MOST_OUTPUTS = 6
_MOST_ASSUMPTIONS = 12


def title(report: Report) -> str:
    """A Bazel label names its check already, and on the virtual GPU there is only one."""
    return report.kernel if "//" in report.kernel or report.HasField("launches") else f"{report.kernel}.{report.check}"


def render(report: Report) -> str:
    name = title(report)
    if report.verdict == Verdict.SKIPPED:
        return _joined([[f"SKIPPED {name}", report.reason]])
    if report.HasField("launches"):
        word = "EXCUSED" if report.ok and report.findings else report.verdict.upper()
        last = [f"{word} {name}  ({launch_counts(report.launches)})", *filter(None, [report.reason])]
        return _joined([*_problems(name, report.cases), last])
    stale = [stale_lines(name, key) for key in report.stale]
    problems, summary = _problems(name, report.cases), _summary(report)
    says_nothing_new = len(report.cases) == len(problems) == len(summary) == 1 and not report.ok and not stale
    return _joined([*problems, *stale, *([] if says_nothing_new else [summary])])


def launch_counts(launches: Launches) -> str:
    run = f"{launches.run:,} {'launch' if launches.run == 1 else 'launches'} run"
    left_out = (
        f"; {counted(launches.configs_left_out, 'autotune config')} left out" if launches.configs_left_out else ""
    )
    return f"{run}, {launches.skipped:,} skipped, {launches.unsupported:,} unsupported{left_out}"


def render_problems(report: Report) -> str:
    return _joined(_problems(title(report), report.cases))


def render_case(name: str, case: CaseResult) -> str:
    accepted = (
        [[_heading(case.verdict, name, case.name), *evidence([case]), *notes([case])]]
        if case.verdict in ACCEPTED
        else []
    )
    return _joined([*_problems(name, [case]), *accepted])


def render_warnings(report: Report) -> str:
    return _joined(_finding_lines("WARNING", title(report), group) for group in findings.grouped(report.warnings))


def stale_lines(name: str, key: str) -> list[str]:
    return [
        f"STALE {name}",
        f'the known finding "{key}" did not occur',
        "  Remove it from known_findings, or add `flaky` or `if jaxlib<VERSION` if it does not always occur.",
    ]


def _joined(paragraphs: Iterable[list[str]]) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in paragraphs))


def _heading(word: str, name: str, case: str) -> str:
    return f"{word.upper()} {name}" + (f"  ({case})" if case not in ("", ONLY_CASE) else "")


def _problems(name: str, cases: Sequence[CaseResult]) -> list[list[str]]:
    groups = findings.grouped(finding for case in cases for finding in case.findings)
    warnings = findings.grouped(warning for case in cases for warning in case.warnings)
    undecided: dict[tuple[str, str], list[CaseResult]] = {}
    for case in cases:
        if case.verdict in UNDECIDED or (case.verdict == Verdict.FAILED and not case.findings):
            undecided.setdefault((case.verdict, case.reason), []).append(case)
    return [
        *(_finding_lines("FAILED", name, group) for group in groups if not group[0].excuse),
        *(_reason_lines(name, group) for group in undecided.values()),
        *(_finding_lines("KNOWN", name, group) for group in groups if group[0].excuse),
        *(_finding_lines("WARNING", name, group) for group in warnings),
    ]


def _finding_lines(word: str, name: str, group: list[Finding]) -> list[str]:
    first = group[0]
    return [
        _heading(word, name, first.case),
        *findings.body(first),
        *_also_at(each.case for each in group if each.case != first.case),
        *([f"excused: {first.excuse}"] if first.excuse else []),
        *findings.replay_command(first),
    ]


def _reason_lines(name: str, group: list[CaseResult]) -> list[str]:
    first = group[0]
    return [
        _heading(first.verdict, name, first.name),
        first.reason,
        *_also_at(case.name for case in group[1:]),
        *([f"allowed: {first.excuse}"] if first.excuse else []),
    ]


def _also_at(cases: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(cases))
    more = f" and {len(names) - _MOST_CASES_NAMED} more" if len(names) > _MOST_CASES_NAMED else ""
    return [f"also at: {', '.join(names[:_MOST_CASES_NAMED])}{more}"] if names else []


def _summary(report: Report) -> list[str]:
    verdicts = [case.verdict for case in report.cases]
    tally = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(verdicts))
    counts = [counted(len(verdicts), "case") + (f": {tally}" if len(set(verdicts)) > 1 else "")]
    word = report.verdict.upper()
    if report.stale:
        word = "FAILED"
        counts.append(f"{counted(len(report.stale), 'known finding')} did not occur")
    elif report.ok and report.verdict not in ACCEPTED:
        word = "EXCUSED"
        counts.append(f"{report.verdict}, as the declaration expects")
    shown = [case for case in report.cases if case.verdict in ACCEPTED or case.layout.summary]
    device = [f"device: {report.device}"] if report.device else []
    return [f"{word} {title(report)}  ({'; '.join(counts)})", *device, *evidence(shown), *notes(report.cases)]


def notes(cases: Sequence[CaseResult]) -> list[str]:
    return [f"  {note}" for note in dict.fromkeys(note for case in cases for note in case.fuzzing.notes)]


def evidence(cases: Sequence[CaseResult], with_layouts: bool = True) -> list[str]:
    """What the accepted verdicts rest on."""
    lines = []
    if fuzzed := [case.fuzzing for case in cases if case.fuzzing.runs]:
        runs, cells = sum(each.runs for each in fuzzed), sum(each.cells for each in fuzzed)
        judged = sum(each.cells_judged for each in fuzzed)
        share = f" ({100 * judged // cells}%)" if cells else ""
        values = f"{judged:,} of {counted(cells, 'cell')} judged{share}" if cells else "no values compared"
        lines.append(f"{counted(runs, 'run')}, {values}")
        names = sorted({name for each in fuzzed for name in each.resolution})
        worst = [f"{max(each.resolution.get(name, 0) for each in fuzzed):.0e} in {name}" for name in names]
        if worst:
            rest = f", and {len(worst) - _MOST_OUTPUTS} more in the JSON report" if len(worst) > _MOST_OUTPUTS else ""
            lines.append(f"smallest relative error that would show: {', '.join(worst[:_MOST_OUTPUTS])}{rest}")
    if proofs := [case.proof for case in cases if case.HasField("proof")]:
        methods = dict.fromkeys(method for proof in proofs for method in proof.methods)
        assumptions = list(dict.fromkeys(assumption for proof in proofs for assumption in proof.assumptions))
        if methods:
            lines.append(f"method: {', '.join(methods)}")
        if cells := sum(proof.cells for proof in proofs):
            groups, calls = sum(proof.groups for proof in proofs), sum(proof.solver_calls for proof in proofs)
            grouping = f" in {counted(groups, 'group')}" if groups else ""
            lines.append(f"{counted(cells, 'cell')}{grouping}, {counted(calls, 'solver call')}")
        lines += [f"assumes: {assumption}" for assumption in assumptions[:_MOST_ASSUMPTIONS]]
        if len(assumptions) > _MOST_ASSUMPTIONS:
            lines.append(f"assumes: {len(assumptions) - _MOST_ASSUMPTIONS} more things, which the JSON report lists")
    for case in cases if with_layouts else ():
        if case.layout.summary:
            lines += (
                [f"{case.name}:", *(f"  {line}" for line in case.layout.summary)]
                if len(cases) > 1
                else case.layout.summary
            )
    return [f"  {line}" for line in lines]
