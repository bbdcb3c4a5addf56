"""A `virtual_gpu_test` on one GPU, as a Bazel test. Bazel keeps a pass, so one must rest on launches that ran."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

from kernvet.api.selection import Selection
from kernvet.cli import bazel_protocol as bazel
from kernvet.cli.bazel_runs import Run, run_program, run_pytest
from kernvet.cli.bazel_test import add_test_flags, as_bazel_test
from kernvet.cli.exits import guarded
from kernvet.frontends.gpu_models import capability_of
from kernvet.report import junit
from kernvet.report.model import Report
from kernvet.spec import settings as of_checks
from kernvet.spec.expectations import KnownFinding, parse_known_finding
from kernvet.spec.proto import report_pb2
from kernvet.spec.verdicts import Verdict, case_is_ok
from kernvet.support import cores
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import scratch
from kernvet.virtual_gpu.environment import caches_in
from kernvet.virtual_gpu.settings import Settings

_WORST_FIRST = (Verdict.FAILED, Verdict.UNSUPPORTED, Verdict.UNKNOWN)


@dataclass(frozen=True)
class Spec:
    """As rules/private/virtual_gpu.bzl writes it. It has either `tests` or `sources`."""

    tests: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    seconds: float = 0
    sources: list[str] = field(default_factory=list)
    copts: list[str] = field(default_factory=list)
    linkopts: list[str] = field(default_factory=list)
    known_findings: dict[str, str] = field(default_factory=dict)

    def known_on(self, arch: str) -> list[KnownFinding]:
        """A key may start with the one GPU that it holds for."""
        known = []
        for key, reason in self.known_findings.items():
            first, *rest = key.split()
            if first == f"{arch}:" or not first.endswith(":"):
                known.append(parse_known_finding(" ".join(rest) if first.endswith(":") else key, reason, "exec"))
        return known


class VirtualGpuTest:
    def __init__(self, spec: Spec, arch: str, label: str, arguments: Sequence[str]) -> None:
        self._spec, self._arch, self._label, self._arguments = spec, arch, label, arguments
        self._suites: list[ElementTree.Element] = []

    def check(self, settings: of_checks.Settings) -> Report:
        self._prepare_environment()
        selection = bazel.selection()
        run = self._run(selection, settings.deadline, settings.out or scratch.new_folder())
        self._suites, report = run.suites, run.report
        report.kernel, report.reason = self._label, ""
        # Only pytest's own `seconds` makes a test that is beyond the budget a skip.
        for case in report.cases:
            if case.verdict == Verdict.UNKNOWN and self._spec.seconds:
                case.excuse = f"its test is skipped, since seconds = {self._spec.seconds}"
        if run.trouble:
            report.cases.add(name="run", verdict=run.trouble[0], reason=run.trouble[1])
        elif selection.shard == 0 and all(map(case_is_ok, report.cases)):
            report.cases.extend(self._shortfalls(run, selection, settings.deadline))
        blamed = {case.verdict for case in report.cases if not case_is_ok(case)}
        report.ok, report.verdict = not blamed, next((each for each in _WORST_FIRST if each in blamed), Verdict.PASSED)
        return Report(report)

    def xml(self, report: report_pb2.Report) -> str:
        """A case for each of pytest's tests, and then one for each kernel."""
        root = ElementTree.fromstring(junit.render(report))
        root.attrib.clear()
        root[:0] = self._suites
        return ElementTree.tostring(root, encoding="unicode", xml_declaration=True)

    def _prepare_environment(self) -> None:
        # Nothing is kept from an earlier run, or from the user's home.
        folder = bazel.path_in("TEST_TMPDIR") or scratch.new_folder()
        os.environ.update(caches_in(folder))
        os.environ.setdefault("OMP_NUM_THREADS", str(cores.count()))
        os.environ.setdefault("MAX_JOBS", str(cores.count()))
        # After the toolchains, so that a library's own copy of PyTorch is not taken for the one that we built against.
        paths = [os.environ.get("PYTHONPATH"), *map(os.path.abspath, self._spec.imports)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def _run(self, selection: Selection, deadline: Deadline, out: Path) -> Run:
        spec, known = self._spec, {each.key: each.reason for each in self._spec.known_on(self._arch)}
        seconds = spec.seconds or max(deadline.seconds_left, 1)
        settings = Settings(capability_of(self._arch, "--arch"), seconds, str(out.absolute()), "", known)
        if not spec.tests:
            return run_program([*spec.copts, *spec.sources, *spec.linkopts], self._arguments, settings, deadline)
        here, seen = f"{settings.out}/", f"{bazel.outputs_as_seen(self._label)}/"
        return run_pytest(
            spec.tests, self._arguments, settings, deadline, selection, lambda text: text.replace(here, seen)
        )

    def _shortfalls(self, own: Run, selection: Selection, deadline: Deadline) -> list[report_pb2.CaseResult]:
        """The first shard answers for the whole. It runs the others' tests only for what its own have not shown."""
        runs = [own]
        while (missing := list(self._missing(runs, selection))) and len(runs) < selection.shards:
            print(f"\nkernvet: running shard {len(runs) + 1} too, since so far: {missing[0].reason.splitlines()[0]}")
            runs.append(self._run(replace(selection, shard=len(runs)), deadline, scratch.new_folder()))
            if trouble := runs[-1].trouble:
                return [report_pb2.CaseResult(name=f"shard {len(runs)}", verdict=trouble[0], reason=trouble[1])]
        return missing

    def _missing(self, runs: Sequence[Run], selection: Selection) -> Iterator[report_pb2.CaseResult]:
        if not any(run.passed for run in runs):
            reason = "Every test was skipped, so nothing was checked.\n  Choose an `arch` that they run on."
            yield report_pb2.CaseResult(name="run", verdict=Verdict.UNKNOWN, reason=reason)
        elif not any(run.report.launches.run for run in runs):
            reason = "No kernel was launched, so nothing was checked.\n  PyTorch's own operators do not count."
            yield report_pb2.CaseResult(name="run", verdict=Verdict.UNKNOWN, reason=reason)
        elif selection.judges_staleness and not any(run.report.launches.skipped for run in runs):
            findings = [finding for run in runs for finding in run.report.findings]
            for known in self._spec.known_on(self._arch):
                if not (known.flaky or any(map(known.matches, findings))):
                    remedy = "Remove it, add `flaky`, or start it with the GPU that it occurs on, such as `sm_90:`."
                    reason = f'The known finding "{known.key}" did not occur.\n  {remedy}'
                    yield report_pb2.CaseResult(name="known_findings", verdict=Verdict.FAILED, reason=reason)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, required=True)
    parser.add_argument("--arch", required=True)
    add_test_flags(parser)
    # The rule's flags end with the label. What follows is `args` and --test_arg, for pytest or the program.
    end = next((at + 1 for at, word in enumerate(arguments) if word.startswith("--label=")), len(arguments))
    options = parser.parse_args(arguments[:end])
    spec = Spec(**json.loads(options.spec.read_bytes()))
    test = VirtualGpuTest(spec, options.arch, options.label, arguments[end:])
    return guarded(lambda: as_bazel_test(options, test.check, test.xml))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
