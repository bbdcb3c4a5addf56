"""Which findings a kernel's `known_findings` excuses."""

import importlib.metadata
import re
from collections.abc import Iterable
from pathlib import PurePath

from kernvet.spec.expectations import KnownFinding, covers, parse_known_finding
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding, Site


class Excuses:
    """The known findings that apply to one test, under one release of jaxlib: by default, the one installed."""

    def __init__(self, kernel: Kernel, test: str, release: str = "") -> None:
        parsed = (parse_known_finding(key, reason) for key, reason in kernel.known_findings.items())
        self._known = [
            known
            for known in parsed
            if covers(known.test, test) and (not known.conditions or known.applies_to(release or jaxlib_version()))
        ]

    def reason_for(self, finding: Finding) -> str:
        return next((known.reason for known in self._known if _matches(known, finding)), "")

    def missing_from(self, findings: Iterable[Finding]) -> list[str]:
        """The keys that should occur, and match none of `findings`."""
        findings = list(findings)
        expected = (known for known in self._known if not known.flaky)
        return [known.key for known in expected if not any(_matches(known, finding) for finding in findings)]


def jaxlib_version() -> str:
    return importlib.metadata.version("jaxlib")


def _matches(known: KnownFinding, finding: Finding) -> bool:
    if known.kind != finding.kind:
        return False
    place = known.place
    cell = f"{finding.buffer}[{','.join(map(str, finding.index))}]"
    return (
        place in ("", finding.buffer)
        or place.replace(" ", "") == cell
        or set(place.split()) <= set(finding.case.split())
        or any(_is_at(site, place) for site in finding.sites)
    )


def _is_at(site: Site, place: str) -> bool:
    if site.instruction and site.instruction.removeprefix("%") == place.removeprefix("%"):
        return True
    file, line = match.group(1, 2) if (match := re.fullmatch(r"(.+):([0-9]+)", place)) else (place, str(site.line))
    tail = PurePath(file).parts
    return line == str(site.line) and PurePath(site.file).parts[-len(tail) :] == tail
