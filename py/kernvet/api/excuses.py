"""Which findings a kernel's `known_findings` excuses."""

import importlib.metadata
from collections.abc import Iterable

from kernvet.spec.expectations import covers, parse_known_finding
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding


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
        return next((known.reason for known in self._known if known.matches(finding)), "")

    def missing_from(self, findings: Iterable[Finding]) -> list[str]:
        """The keys that should occur, and match none of `findings`."""
        findings = list(findings)
        expected = (known for known in self._known if not known.flaky)
        return [known.key for known in expected if not any(known.matches(finding) for finding in findings)]


def jaxlib_version() -> str:
    return importlib.metadata.version("jaxlib")
