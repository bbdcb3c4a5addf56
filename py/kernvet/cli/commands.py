"""The subcommands of `kernvet`."""

import argparse
import contextlib
import importlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import kernvet
from kernvet.api import driver, solutions
from kernvet.api.checks import save_report, settings_for
from kernvet.api.pytorch import is_solution
from kernvet.cli import layout_program
from kernvet.cli.exits import Status, cut_off_after, status_of
from kernvet.cli.flags import add_declaration_flags
from kernvet.cli.kernels import declared_by
from kernvet.cli.progress import progress_line
from kernvet.report.model import Report
from kernvet.spec.case import Case
from kernvet.spec.settings import Settings
from kernvet.support import budget
from kernvet.support.errors import InputError

_CHECKS = {
    "fuzz": "run a kernel on generated inputs, and judge it against its reference; or XLA, with --generate",
    "equiv": "prove a kernel equal to its reference for all inputs",
    "layout": "profile a kernel, reorder its basic blocks and measure the change",
}
# Each is a module of this package, with `add_flags(parser)` and `run(options) -> int`, imported only when chosen.
_TOOLS = {
    "exec": "run a command on a virtual GPU, and check every launch that it makes",
    "hunt": "find, confirm, rank and mend faults in a kernel or in XLA, with or without a language model",
    "evolve": "evolve a layout policy's source with a language model",
    "init": "draft the declaration of a CUDA, PTX or Triton kernel, or a PyTorch function, from its signature",
    "report": "turn the reports of a run into HTML pages with an index",
    "doctor": "show what works on this machine, and how to install the rest",
    "presubmit": "run the Bazel tests that a git change affects, and gate on them",
}
_STATUSES = "Exit status: 0 proved, safe or passed; 1 failed; 2 bad input; 3 unknown or unsupported; 4 internal error."
_FILE = (
    "HLO or StableHLO (.hlo .mlir .pb, or a folder that XLA dumped), CUDA (.cu), PTX (.ptx), JAX, PyTorch or Triton "
    "(.py), C or C++ (.c .cc), or a KernelSpec (.json)"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, remedy=f"See `{self.prog} --help`.")


def dispatch(arguments: Sequence[str]) -> int:
    if not arguments:
        _parser("").print_help(sys.stderr)
        return Status.BAD_INPUT
    options = parse(arguments)
    if options.command in _TOOLS:
        return int(_tool(options.command).run(options))
    if options.command == "layout" and layout_program.is_wanted(options):
        if not any(argument.partition("=")[0] == "--seconds" for argument in arguments):
            options.seconds = budget.PROGRAM_LAYOUT_SECONDS
        return publish(options, layout_program.report)
    return publish(options, _report)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    return _parser(arguments[0], generates="--generate" in arguments).parse_args(arguments)


def _tool(name: str) -> ModuleType:
    return importlib.import_module(f"kernvet.cli.{name}")


def publish(options: argparse.Namespace, check: Callable[[argparse.Namespace, Settings], Report]) -> Status:
    """Runs a check as the flags of `add_common_flags` say, and prints and saves its report."""
    # With no --out, files go to a temporary folder, which stays only if the report points into it.
    out = Path(options.out or tempfile.mkdtemp(prefix="kernvet-"))
    keep = bool(options.out)
    try:
        settings = settings_for(options.executor, options.seed, options.seconds, out)
        # Users' code may print, and standard output is for the report alone.
        with cut_off_after(options.seconds + budget.CHECK_GRACE_SECONDS), contextlib.redirect_stdout(sys.stderr):
            report = check(options, settings)
        keep = keep or _names_files_in(report, out)
        save_report(report, out)
    finally:
        if not keep:
            shutil.rmtree(out, ignore_errors=True)
    print(report.to_json() if options.json else report)
    return status_of(report)


def _report(options: argparse.Namespace, settings: Settings) -> Report:
    if options.command == "replay":
        with progress_line(f"replaying {options.directory}"):
            return driver.replay(Path(options.directory), settings, options.strict)
    if getattr(options, "generate", False):
        report: Report = _tool("generate").report(options, settings)
        return report
    with progress_line(f"reading {options.file}") as show:

        def show_case(done: int, total: int, case: Case) -> None:
            show(f"{options.command} [{done + 1}/{total}] {case.name}")

        if is_solution(kernel := declared_by(options)):
            return solutions.drive(kernel, options.command, settings)
        return driver.drive(kernel, options.command, settings, progress=show_case)


def _names_files_in(report: Report, folder: Path) -> bool:
    reproducers = [finding.reproducer for finding in (*report.findings, *report.warnings)]
    profiles = [file for case in report.cases for file in case.layout.files]
    return any(Path(path).is_relative_to(folder) for path in (*reproducers, *profiles))


def _parser(chosen: str, generates: bool = False) -> argparse.ArgumentParser:
    summary = "Fuzz tests, equivalence proofs and layout benchmarks for kernels."
    parser = _Parser(prog="kernvet", description=summary, epilog=_STATUSES, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"kernvet {kernvet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str, operands: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name,
            help=purpose,
            description=_sentence(purpose),
            usage=f"kernvet {name} {operands} [options]",
            epilog=_STATUSES,
            allow_abbrev=False,
        )
        add_common_flags(command)
        return command

    for check, purpose in _CHECKS.items():
        if check == "fuzz" and generates:
            _tool("generate").add_flags(add_command(check, "check XLA on generated programs", "--generate"))
            continue
        command = add_command(check, purpose, "FILE [SOURCE...]" if check == "layout" else "FILE [REFERENCE]")
        command.add_argument("file", metavar="FILE", help=_FILE)
        if check != "layout":
            command.add_argument("second_file", nargs="?", metavar="REFERENCE", help="a file of any of those kinds")
        add_declaration_flags(command, check)
        if check == "layout":
            layout_program.add_flags(command)
    command = add_command("replay", "run a saved finding again", "DIR")
    command.add_argument("directory", metavar="DIR", help="the folder that a report names after `replay:`")
    for name, purpose in _TOOLS.items():
        command = commands.add_parser(name, help=purpose, description=_sentence(purpose), allow_abbrev=False)
        if name == chosen:
            _tool(name).add_flags(command)
    return parser


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def add_common_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the report as JSON")
    command.add_argument(
        "--out", metavar="DIR", help="where to save report.json, report.html, reproducers and profiles"
    )
    command.add_argument(
        "--seed", type=int, default=0, metavar="N", help="chooses inputs and sampled sizes (default 0)"
    )
    command.add_argument("--executor", default="x86", metavar="NAME", help="where the kernel runs (default x86)")
    command.add_argument("--strict", action="store_true", help="fail on warnings too")
    seconds_help = "the time limit, after which the verdict is unknown (default %(default).0f)"
    command.add_argument("--seconds", type=float, default=budget.CHECK_SECONDS, metavar="N", help=seconds_help)
