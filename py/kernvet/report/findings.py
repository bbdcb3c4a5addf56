"""A finding as text, read like a compiler's error: what, where, the smallest input, what to do next."""

import re
import shlex
from collections.abc import Iterable

from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.support.text import abridged

_LONGEST_SOURCE_LINE = 160


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The same fault at many sizes is one group. The first that can be replayed leads it, and is shown."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        places = frozenset((site.role, site.file, site.line, site.instruction) for site in finding.sites)
        groups.setdefault((finding.kind, finding.buffer, places, finding.excuse), []).append(finding)
    return [sorted(group, key=lambda finding: not finding.reproducer) for group in groups.values()]


def headline(finding: Finding) -> str:
    """Always begins with the kind, which is the word that `known_findings` takes."""
    if re.match(re.escape(finding.kind).replace("_", "[-_ ]") + r"\b", finding.message):
        return finding.kind + finding.message[len(finding.kind) :]
    return f"{finding.kind}: {finding.message}"


def body(finding: Finding) -> list[str]:
    rows = [(site.role, place(site), lane(site)) for site in finding.sites]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    lines = [headline(finding)]
    for row, site in zip(rows, finding.sites, strict=True):
        cells = "".join(f"  {cell:{width}}" for cell, width in zip(row, widths, strict=True) if width)
        lines.append(f"{cells}    {abridged(site.text, _LONGEST_SOURCE_LINE)}".rstrip())
    return lines + [f"  {line}" for detail in finding.details for line in detail.splitlines()]


def replay_command(finding: Finding) -> list[str]:
    return [f"replay: kernvet replay {shlex.quote(finding.reproducer)}"] if finding.reproducer else []


def place(site: Site) -> str:
    location = f"{site.file}:{site.line}" if site.file and site.line else site.file
    return location or site.instruction


def lane(site: Site) -> str:
    return " ".join(
        f"{word} ({','.join(map(str, _without_unused_z(list(index))))})"
        for word, index in (("block", site.block), ("thread", site.thread))
        if index
    )


def _without_unused_z(index: list[int]) -> list[int]:
    return index[:2] if index[2:] == [0] else index
