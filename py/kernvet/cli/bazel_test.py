"""One check of one kernel, as a Bazel test."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from kernvet.api.checks import save_report, settings_for
from kernvet.api.driver import drive
from kernvet.cli import bazel_protocol as bazel
from kernvet.cli.exits import Status, cut_off_after, describe, guarded, status_of
from kernvet.frontends import artifacts
from kernvet.report import junit, text
from kernvet.report.model import Report
from kernvet.spec.declare import EXECUTORS
from kernvet.spec.proto import report_pb2
from kernvet.spec.serialize import from_spec, read_spec
from kernvet.spec.settings import Settings
from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import InternalError, KernvetError, NoDevice


def add_test_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--executor", default="x86")
    parser.add_argument("--label", required=True)
    parser.add_argument("--seed", type=int, help="for --test_arg; it takes the place of TEST_RANDOM_SEED")


def as_bazel_test(
    options: argparse.Namespace,
    check: Callable[[Settings], Report],
    xml_of: Callable[[report_pb2.Report], str] = junit.render,
) -> Status:
    """Runs any check within Bazel's time limit, and answers in Bazel's files. `options` are `add_test_flags`'."""
    # The file stays if anything, such as the user's code, ends the process early. Bazel then fails the test.
    bazel.write("TEST_PREMATURE_EXIT_FILE", "")
    bazel.write("TEST_SHARD_STATUS_FILE", "")
    try:
        with our_bugs_named():
            status = _publish(_in_time(options, check), options.label, xml_of)
    except KernvetError as error:
        message, status = describe(error)
        print(f"FAILED {options.label}\n{message}")
        bazel.write("XML_OUTPUT_FILE", junit.render_error(options.label, message))
        if isinstance(error, InternalError | NoDevice) or options.executor not in EXECUTORS:
            bazel.write("TEST_INFRASTRUCTURE_FAILURE_FILE", f"kernvet\n{message.splitlines()[0]}\n")
    bazel.remove("TEST_PREMATURE_EXIT_FILE")
    return status


def _in_time(options: argparse.Namespace, check: Callable[[Settings], Report]) -> Report:
    seconds, cut_off = bazel.time_limits()
    seed = bazel.seed() if options.seed is None else options.seed
    settings = settings_for(options.executor, seed, seconds, bazel.path_in("TEST_UNDECLARED_OUTPUTS_DIR"))
    with cut_off_after(cut_off):
        return check(settings)


def _check_kernel(options: argparse.Namespace, settings: Settings) -> Report:
    artifacts.use(options.artifacts, writable=False)
    kernel = from_spec(read_spec(options.spec), Path())
    return drive(kernel, options.check, settings, bazel.selection(), options.label)


def _publish(report: Report, label: str, xml_of: Callable[[report_pb2.Report], str]) -> Status:
    message = report.message
    if out := bazel.path_in("TEST_UNDECLARED_OUTPUTS_DIR"):
        _move_paths(report, out, bazel.outputs_as_seen(label))
    print(report)
    save_report(report, out)
    bazel.write("XML_OUTPUT_FILE", xml_of(message))
    if message.warnings:
        bazel.write("TEST_WARNINGS_OUTPUT_FILE", text.render_warnings(message) + "\n")
    return status_of(report)


def _move_paths(report: Report, folder: Path, seen: Path) -> None:
    def moved(text: str) -> str:
        return text.replace(f"{folder}/", f"{seen}/")

    in_cases = [finding for case in report.cases for finding in (*case.findings, *case.warnings)]
    for finding in (*report.findings, *report.warnings, *in_cases):
        finding.reproducer = moved(finding.reproducer)
    for layout in (case.layout for case in report.cases if case.HasField("layout")):
        layout.files[:] = [moved(file) for file in layout.files]
        layout.summary[:] = [moved(line) for line in layout.summary]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, required=True)
    parser.add_argument("--check", choices=["fuzz", "equiv", "layout"], required=True)
    parser.add_argument("--artifacts", type=Path)
    add_test_flags(parser)
    options = parser.parse_args(arguments)
    return guarded(lambda: as_bazel_test(options, lambda settings: _check_kernel(options, settings)))


if __name__ == "__main__":
    sys.exit(main())
