"""A hunt's report as text: the top few findings, each readable in seconds, and what each source gave."""

import shlex
from pathlib import Path

from kernvet.report import findings
from kernvet.spec.case import ONLY_CASE
from kernvet.spec.proto.hunt_pb2 import Hunt, Lead
from kernvet.support.text import abridged, counted, printable

_COLUMNS = ("tries", "tests", "confirmed", "duplicates", "dismissed", "wasted")


def render(hunt: Hunt, top: int, folder: Path) -> str:
    paragraphs = [_lead_lines(rank, lead, hunt) for rank, lead in enumerate(hunt.findings[:top], 1)]
    return printable("\n\n".join("\n".join(lines) for lines in (*paragraphs, _summary(hunt, top, folder))))


def _lead_lines(rank: int, lead: Lead, hunt: Hunt) -> list[str]:
    where = "" if lead.finding.case in ("", ONLY_CASE, lead.cause) else f", at {lead.finding.case}"
    again = f"; {counted(lead.duplicates, 'duplicate')}" if lead.duplicates else ""
    lines = [
        f"#{rank} severity {lead.severity}: {lead.cause}  (found by {lead.source}{where}{again})",
        *findings.body(lead.finding),
        *(f"  confirmed: {line}" for line in lead.evidence),
        *([f"test: {lead.test}"] if lead.test else findings.replay_command(lead.finding)),
        *([f"workaround: XLA_FLAGS={shlex.quote(lead.workaround)}"] if lead.workaround else []),
        *([f"draft bug report: {lead.bug_report}"] if lead.bug_report else []),
    ]
    patch = lead.patch
    first = next((number for number, each in enumerate(hunt.findings, 1) if each.patch.file == patch.file), rank)
    if patch.file and first < rank:
        return [*lines, f"patch: that of #{first} mends this too"]
    if patch.file:
        diff = [f"  {line}" for line in patch.diff.splitlines()]
        return [
            *lines,
            f"patch ({patch.author}): {patch.summary}",
            *diff,
            *(f"  {each}" for each in patch.evidence),
            f"apply: {patch.apply}",
        ]
    if lead.rejected:
        lines.append(
            f"no patch: {len(lead.rejected)} rejected, the last as {abridged(lead.rejected[-1].rejection, 160)}"
        )
    return lines


def _summary(hunt: Hunt, top: int, folder: Path) -> list[str]:
    facts = [counted(len(hunt.findings), "finding") + (f", {top} shown" if len(hunt.findings) > top else "")]
    facts += [f"{count} patched"] if (count := sum(lead.HasField("patch") for lead in hunt.findings)) else []
    facts += [counted(hunt.tokens, "token")] if hunt.tokens else []
    rows = [
        ("source", *_COLUMNS),
        *((each.name, *(f"{getattr(each, name):,}" for name in _COLUMNS)) for each in hunt.sources),
    ]
    return [
        f"{hunt.verdict.upper()} hunt over {hunt.subject}  ({'; '.join(facts)})",
        *(f"  {name:10}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows),
        *(f"  {note}" for note in (*hunt.doubts, *hunt.notes)),
        f"  nothing was applied or sent; all of it is in {folder / 'report.json'}",
    ]
