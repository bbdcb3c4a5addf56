"""From the journal to a report, with a case for each kernel."""

from kernvet.report.model import FORMAT_VERSION
from kernvet.spec.proto.report_pb2 import CaseResult, Launches, Report
from kernvet.spec.verdicts import Verdict, case_is_ok
from kernvet.virtual_gpu.journal import Entries, Event

_WORST_FIRST = (Verdict.FAILED, Verdict.UNSUPPORTED, Verdict.UNKNOWN, Verdict.PASSED)


def launches_in(entries: Entries) -> Launches:
    counts = entries.counts
    return Launches(
        run=counts[Event.RAN],
        skipped=counts[Event.SKIPPED],
        unsupported=counts[Event.UNSUPPORTED],
        configs_left_out=counts[Event.CONFIG_LEFT_OUT],
    )


def report_of(name: str, check: str, entries: Entries, device: str = "") -> Report:
    cases = {kernel: CaseResult(name=kernel, verdict=Verdict.PASSED) for kernel in entries.launches}
    for finding in entries.findings:
        case = cases.setdefault(finding.case, CaseResult(name=finding.case))
        case.verdict = Verdict.FAILED
        case.findings.append(finding)
    refused = [
        CaseResult(name=kernel, verdict=Verdict.UNKNOWN if event is Event.SKIPPED else Verdict.UNSUPPORTED, reason=why)
        for event, kernel, why in dict.fromkeys(entries.refusals)
    ]
    report = Report(format_version=FORMAT_VERSION, kernel=name, check=check, executor="x86", device=device)
    report.cases.extend([*cases.values(), *refused])
    report.findings.extend(sorted(entries.findings, key=lambda finding: bool(finding.excuse)))
    report.launches.CopyFrom(launches_in(entries))
    blamed = [case for case in report.cases if not case_is_ok(case)]
    verdicts = {case.verdict for case in blamed or report.cases}
    report.ok, report.verdict = not blamed, next((each for each in _WORST_FIRST if each in verdicts), Verdict.PASSED)
    return report
