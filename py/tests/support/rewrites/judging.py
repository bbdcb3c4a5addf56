"""Asks kernvet about a specimen, and keeps the answer in its folder."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cache
from pathlib import Path

import kernvet
from kernvet.spec.kernel import Kernel
from kernvet.support.files import write_atomically
from support.rewrites.sample import Specimen, Truth

_FUZZ_SECONDS = 60


class Outcome(StrEnum):
    CAUGHT_BY_FUZZ = "caught by fuzz"
    CAUGHT_BY_EQUIV = "caught by equiv"
    MISSED = "missed"
    CLEAN = "clean"
    WARNED = "warned"
    UNDECIDED = "undecided"
    FALSE_ALARM = "false alarm"


@dataclass(frozen=True)
class Judgement:
    # Verdicts, each empty if it was not asked for.
    fuzz: str
    equiv: str
    # Fuzzing a missed mutant with the ground truth's input shows whether the inputs or the oracle are to blame.
    with_witness: str
    findings: list[str]
    warnings: list[str]
    seconds: float

    @property
    def failed(self) -> bool:
        return "failed" in (self.fuzz, self.equiv)

    def outcome(self, truth: Truth) -> Outcome:
        if truth == Truth.WRONG:
            if not self.failed:
                return Outcome.MISSED
            return Outcome.CAUGHT_BY_EQUIV if self.equiv else Outcome.CAUGHT_BY_FUZZ
        if self.failed:
            return Outcome.FALSE_ALARM
        if self.fuzz != "passed":
            return Outcome.UNDECIDED
        return Outcome.WARNED if self.warnings else Outcome.CLEAN

    def __str__(self) -> str:
        witness = self.with_witness and f"{self.with_witness} on the witness"
        return ", ".join(filter(None, [self.fuzz, self.equiv, witness, *self.findings, *self.warnings]))


@dataclass(frozen=True)
class Judge:
    seed: int = 0
    # 0 leaves `equiv` out.
    proof_seconds: float = 60
    keep_agreed: bool = False

    def __call__(self, specimen: Specimen) -> Judgement:
        """A saved judgement stands until kernvet's code changes, or with `keep_agreed` for as long as it is correct."""
        record, version = specimen.folder / "judgement.json", f"{_digest_of_kernvet()} {self.seed} {self.proof_seconds}"
        if record.exists():
            fields = json.loads(record.read_text())
            is_current, saved = fields.pop("version") == version, Judgement(**fields)
            is_agreed = saved.outcome(specimen.truth) in (Outcome.CAUGHT_BY_FUZZ, Outcome.CLEAN)
            if is_current or (self.keep_agreed and is_agreed):
                return saved
        judgement = self._anew(specimen)
        write_atomically(record, json.dumps({"version": version, **asdict(judgement)}))
        return judgement

    def _anew(self, specimen: Specimen) -> Judgement:
        start, kernel = time.monotonic(), specimen.kernel
        reports: list[kernvet.Report] = []

        def verdict(check: Callable[..., kernvet.Report], kernel: Kernel, seconds: float) -> str:
            try:
                reports.append(check(kernel, seed=self.seed, seconds=seconds))
            except kernvet.KernvetError as error:
                return f"{type(error).__name__}: {error.message}"
            return str(reports[-1].verdict)

        fuzz = verdict(kernvet.fuzz, kernel, _FUZZ_SECONDS)
        equiv = verdict(kernvet.equiv, kernel, self.proof_seconds) if fuzz != "failed" and self.proof_seconds else ""
        findings = sorted({each.kind for report in reports for each in report.findings})
        warnings = sorted({each.kind for report in reports for each in report.warnings})
        judgement = Judgement(fuzz, equiv, "", findings, warnings, round(time.monotonic() - start, 2))
        if judgement.outcome(specimen.truth) == Outcome.MISSED:
            informed = replace(kernel, corpus=(specimen.folder / "witness.npz",))
            judgement = replace(judgement, with_witness=verdict(kernvet.fuzz, informed, _FUZZ_SECONDS))
        (specimen.folder / "report.txt").write_text("\n\n".join(map(str, reports)))
        return judgement


@cache
def _digest_of_kernvet() -> str:
    files = sorted(Path(kernvet.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
