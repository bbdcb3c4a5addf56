"""A report as one self-contained HTML page, and an index of many."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from textwrap import dedent
from urllib.parse import quote

from kernvet.report import figures, findings, graphs, text
from kernvet.report.excerpts import excerpts
from kernvet.report.markup import Content, Markup, page, table, tag
from kernvet.spec.case import ONLY_CASE
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.proto.layout_pb2 import Layout
from kernvet.spec.proto.report_pb2 import Report
from kernvet.spec.verdicts import ACCEPTED, Verdict, case_is_ok
from kernvet.support.text import abridged, counted

_LONGEST_LINE = 400


def render(report: Report) -> str:
    about = f"{counted(len(report.cases), 'case')} on {report.device or report.executor}, seed {report.seed}"
    if report.HasField("launches"):
        about = f"{text.launch_counts(report.launches)}, on {report.device}"
    accepted = [case for case in report.cases if case.verdict in ACCEPTED]
    evidence = [line.strip() for line in text.evidence(accepted, with_layouts=False) + text.notes(report.cases)]
    return page(
        f"{_word(report)} {text.title(report)}",
        tag("h1", _verdict(report), " ", text.title(report)),
        tag("p", about, class_="faint"),
        tag("pre", report.reason, class_="prose") if report.reason else "",
        (tag("section", tag("pre", "\n".join(text.stale_lines(text.title(report), key)))) for key in report.stale),
        (_finding(group, is_warning=False) for group in findings.grouped(report.findings)),
        (_isolation(each) for case in report.cases for each in case.fuzzing.isolations),
        (_layout(case.name, case.layout) for case in report.cases if case.HasField("layout")),
        (_finding(group, is_warning=True) for group in findings.grouped(report.warnings)),
        [tag("h2", "Evidence"), tag("ul", (tag("li", line) for line in evidence))] if evidence else "",
        [tag("h2", "Cases"), table(("Case", "Verdict", "Seconds", ""), _case_rows(report))] if report.cases else "",
    )


def render_index(reports: Mapping[str, Report]) -> str:
    """By the name of each one's page. Those that need attention come first."""
    ordered = sorted(reports.items(), key=lambda item: (item[1].ok, text.title(item[1])))
    rows = (
        (_verdict(report), tag("a", text.title(report), href=f"./{quote(name)}"), str(len(report.cases)), _gist(report))
        for name, report in ordered
    )
    failing = sum(not report.ok for report in reports.values())
    heading = (
        f"{failing} of {counted(len(reports), 'check')} failing"
        if failing
        else f"{counted(len(reports), 'check')}, none failing"
    )
    return page(heading, tag("h1", heading), table(("Verdict", "Check", "Cases", "In short"), rows))


def _word(report: Report) -> str:
    is_excused = report.ok and report.verdict not in (*ACCEPTED, Verdict.SKIPPED)
    return "failed" if report.stale else "excused" if is_excused else report.verdict


def _coloured(word: str) -> Markup:
    return tag("b", word, class_="bad" if word == Verdict.FAILED else "good" if word in ACCEPTED else "doubt")


def _verdict(report: Report) -> Markup:
    return _coloured(_word(report))


def _gist(report: Report) -> str:
    if report.stale:
        return f"{counted(len(report.stale), 'known finding')} did not occur"
    first = findings.headline(report.findings[0]) if report.findings else report.reason.partition("\n")[0]
    layouts = [_outcome(case.layout).removeprefix(": ") for case in report.cases]
    warnings = [counted(len(findings.grouped(report.warnings)), "warning")] if report.warnings else []
    accepted = [case for case in report.cases if case.verdict in ACCEPTED]
    facts = [*filter(None, reversed(layouts)), *text.evidence(accepted), *text.notes(accepted)][:1]
    return abridged(first or "; ".join([*warnings, *map(str.strip, facts)]), 140)


def _case_rows(report: Report) -> Iterator[tuple[Content, ...]]:
    for case in report.cases:
        is_excused = case_is_ok(case) and case.verdict not in ACCEPTED
        kinds = ", ".join(dict.fromkeys(finding.kind for finding in case.findings))
        remark = "; ".join(filter(None, [kinds, case.reason, case.excuse]))
        yield case.name, [_coloured(case.verdict), " (excused)" if is_excused else ""], f"{case.seconds:.1f}", remark


def _finding(group: list[Finding], is_warning: bool) -> Markup:
    first = group[0]
    word = "warning" if is_warning else "known" if first.excuse else "failed"
    cases = [name for name in dict.fromkeys(each.case for each in group) if name not in ("", ONLY_CASE)]
    return tag(
        "section",
        tag("h3", _coloured(word), " ", findings.headline(first)),
        tag("p", abridged(f"at {'; '.join(cases)}", _LONGEST_LINE), class_="faint") if cases else "",
        tag("p", f"Excused: {first.excuse}") if first.excuse else "",
        excerpts(first.sites),
        figures.wrong_cells(first.buffer, first.cells) if first.cells.rows else "",
        _prose(first.details),
        (tag("pre", line) for line in findings.replay_command(first)),
    )


def _prose(lines: Iterable[str]) -> Iterator[Markup]:
    """Indented lines are code."""
    for is_code, group in groupby((line for each in lines for line in each.splitlines()), lambda line: line[:1] == " "):
        run = list(group)
        yield tag("pre", dedent("\n".join(run))) if is_code else tag("ul", (tag("li", line) for line in run))


def _isolation(isolation: Isolation) -> Markup:
    facts = {
        "Faulty pass": isolation.faulty_pass,
        "Fusion": isolation.fusion,
        "First wrong instruction": isolation.instruction,
        "Avoided by": isolation.avoiding_flag,
    }
    return tag(
        "section",
        tag("h3", f"Cause: {isolation.cause}"),
        tag("ul", (tag("li", f"{name}: ", tag("code", value)) for name, value in facts.items() if value)),
        graphs.around_the_fusion(isolation),
        graphs.of_the_small_module(isolation),
        tag("details", tag("summary", "As HLO"), tag("pre", isolation.small_module)),
    )


def _layout(name: str, layout: Layout) -> Markup:
    counts = {
        field.name.replace("_", " ").replace("tlb", "TLB"): (value, getattr(layout.after, field.name))
        for field, value in layout.before.ListFields()
        if isinstance(value, int)
    }
    timing = layout.timing
    counts |= {
        name: (value, timing.counters_after.get(name, 0)) for name, value in sorted(timing.counters_before.items())
    }
    rows = [
        (what, f"{old:,}", f"{new:,}", f"{new / old - 1:+.1%}" if old and new != old else "")
        for what, (old, new) in counts.items()
    ]
    if timing.pairs:
        rows.append(("seconds a run", f"{timing.seconds_before:.4g}", f"{timing.seconds_after:.4g}", ""))
    is_measured = layout.HasField("after")
    return tag(
        "section",
        tag("h3", "Layout" if name == ONLY_CASE else f"Layout at {name}", _outcome(layout)),
        figures.gain(timing) if timing.pairs else "",
        figures.block_order(layout.block_map),
        table(("", "Before", "After", "Change"), rows, "numbers") if rows and is_measured else "",
        tag("details", tag("summary", "How it was measured"), _prose(layout.summary))
        if is_measured
        else _prose(layout.summary),
        (_layout(f"step {number}", step) for number, step in enumerate(layout.steps, 1)),
    )


def _outcome(layout: Layout) -> str:
    timing, before, after = layout.timing, layout.before.taken_branches, layout.after.taken_branches
    if timing.pairs and not timing.gain_low <= 0 <= timing.gain_high:
        return f": {abs(timing.gain):.1%} {'less' if timing.gain > 0 else 'more'} {timing.clock or 'time'}"
    if not (layout.HasField("after") and before):
        return ""
    return f": {after / before - 1:+.1%} taken branches" + (
        ", and no measurable change in time" if timing.pairs else ""
    )
