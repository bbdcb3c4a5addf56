"""`kernvet presubmit`."""

import argparse
import time
from pathlib import Path

from kernvet.cli.exits import Status
from kernvet.presubmit import gate, sarif, summary
from kernvet.presubmit.bazel import Bazel, find_program, workspace_around
from kernvet.presubmit.changes import change_since
from kernvet.spec.verdicts import Verdict
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically

_STATUSES = {Verdict.FAILED: Status.FAILED, Verdict.UNKNOWN: Status.UNDECIDED}


def add_flags(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, metavar: str, text: str) -> None:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")

    parser.epilog = "Exit status: 0 accepted; 1 rejected; 2 bad input; 3 not decided, or an infrastructure failure."
    parser.add_argument("patterns", nargs="*", metavar="TARGETS", help="consider only these (default //...)")
    parser.add_argument("--base", metavar="REF", help="the branch or commit that the change is against")
    parser.add_argument("--seconds", type=float, default=1800, metavar="N", help="the budget (default %(default)s)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to save summary.md, results.sarif, report.json")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--list", action="store_true", help="print the affected tests, and run none")
    parser.add_argument("--bazel", metavar="PATH", help="the program (default tools/bazel, bazelisk or bazel)")
    add("--config", "NAME", "Bazel's --config, such as remote or gpu")
    add("--bazel-flag", "FLAG", "for `bazel test`, written as --bazel-flag=--jobs=4")
    add("--everything-on", "GLOB", "files that affect every test, such as those that a repository rule reads")


def run(options: argparse.Namespace) -> Status:
    if not options.seconds > 0:
        raise InputError(f"expected a positive number, not {options.seconds}", "--seconds")
    workspace = workspace_around(Path.cwd())
    change = change_since(options.base, workspace)
    bazel = Bazel(find_program(options.bazel, workspace), workspace, time.monotonic() + options.seconds)
    result = gate.choose(bazel, change, options.patterns, options.everything_on)
    if options.list and not result.trouble:
        print("".join(f"{each.test.label}\n" for each in result.results), end="")
        return Status.OK
    result = gate.run(bazel, result, [*(f"--config={name}" for name in options.config), *options.bazel_flag])
    if options.out:
        write_atomically(options.out / "summary.md", summary.as_markdown(result))
        write_atomically(options.out / "results.sarif", sarif.render(result))
        write_atomically(options.out / "report.json", summary.as_json(result) + "\n")
    print(summary.as_json(result) if options.json else summary.as_text(result))
    return _STATUSES.get(result.verdict, Status.OK)
