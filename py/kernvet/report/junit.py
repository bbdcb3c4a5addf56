"""A report as JUnit XML, with one test case per choice of sizes."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from kernvet.report import findings, text
from kernvet.spec.proto.report_pb2 import CaseResult, Report
from kernvet.spec.verdicts import UNDECIDED, Verdict, case_is_ok

# XML 1.0 cannot hold these even when escaped.
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def render(report: Report) -> str:
    name = text.title(report)
    cases = [_case(name, case) for case in report.cases]
    if report.verdict == Verdict.SKIPPED:
        cases.append(_test_case(name, report.check, Element("skipped", message=report.reason)))
    for key in report.stale:
        lines = text.stale_lines(name, key)
        cases.append(_test_case(name, f"known_findings {key}", _element("failure", "\n".join(lines), message=lines[1])))
    return _document(name, cases)


def render_error(name: str, message: str) -> str:
    """For a test that could not get as far as its cases."""
    return _document(name, [_test_case(name, "set-up", _element("error", message, message=message.split("\n")[0]))])


def _case(name: str, case: CaseResult) -> Element:
    details = text.render_case(name, case)
    if case_is_ok(case):
        undecided = case.verdict in UNDECIDED
        outcome = _element("skipped", details, message=case.excuse) if undecided else _element("system-out", details)
    elif failing := [finding for finding in case.findings if not finding.excuse]:
        outcome = _element("failure", details, message=findings.headline(failing[0]), type=failing[0].kind)
    else:
        outcome = _element("failure", details, message=case.reason.split("\n")[0], type=case.verdict)
    return _test_case(name, case.name, outcome, case.seconds)


def _element(tag: str, content: str, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = content
    return element


def _test_case(suite: str, name: str, outcome: Element, seconds: float = 0.0) -> Element:
    element = Element("testcase", name=name, classname=suite, status="run", time=f"{seconds:.3f}")
    element.append(outcome)
    return element


def _document(name: str, cases: list[Element]) -> str:
    totals = {"tests": str(len(cases)), "time": f"{sum(float(case.attrib['time']) for case in cases):.3f}"}
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        totals[total] = str(sum(case.find(tag) is not None for case in cases))
    root = Element("testsuites", totals)
    ElementTree.SubElement(root, "testsuite", totals, name=name).extend(cases)
    ElementTree.indent(root)
    xml = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'
