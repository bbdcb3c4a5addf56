"""The actions of `layout_binary`, the test of `layout_test`, and its tuner."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from kernvet.cli import layout_program
from kernvet.cli.bazel_test import add_test_flags, as_bazel_test
from kernvet.cli.exits import Status, guarded
from kernvet.layout import graph_file, propeller
from kernvet.layout.policies import Policy, load_policy, save_parameters, with_parameters
from kernvet.layout.programs import compiling, declaration, tuning
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled
from kernvet.layout.result import Failure, Result
from kernvet.report.model import Report
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.workers import scratch

_PATHS = {
    "compile": ("out",),
    "profile": ("compiled", "out"),
    "order": ("graph", "clusters", "symbols"),
    "link": ("compiled", "clusters", "symbols", "out"),
    "test": ("compiled", "graph", "program"),
    "tune": ("compiled", "graph"),
}


def _policy(declared: Declaration) -> Policy:
    return with_parameters(load_policy(declared.policy), declared.parameters)


def _step(options: argparse.Namespace, folder: Path) -> None:
    declared = declaration.read(options.spec)
    if options.step == "compile":
        compiled = Compiled.from_sources(declared, folder, Deadline())
        compiling.save(compiled.target, compiled.plain, options.out)
    elif options.step == "order":
        written = propeller.write(_policy(declared).order(graph_file.load(options.graph)), folder)
        for file, wanted in zip(written, (options.clusters, options.symbols), strict=True):
            shutil.copyfile(file, wanted)
    else:
        compiled = Compiled.from_folder(declared, options.compiled, folder, Deadline())
        if options.step == "profile":
            graph_file.save(compiled.profile(), options.out)
        elif options.step == "link":
            shutil.copy(compiled.relink(propeller.read(options.clusters, options.symbols)).path, options.out)
        else:
            _tune(options, compiled)


def _tune(options: argparse.Namespace, compiled: Compiled) -> None:
    if options.trials < 1:
        raise InputError("give a positive number", "--trials")
    home = Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""))
    bench = tuning.Bench(compiled, graph_file.load(options.graph), options.cost)
    state = home / options.state if options.state else None
    winner, notes = tuning.tune(bench, _policy(compiled.declared), options.trials, options.seed, state)
    file = options.save or f"{compiled.declared.name.removesuffix('.binary')}_parameters.json"
    save_parameters(winner, home / file)
    print(*notes, f"saved {file}: check it in, and name it in `parameters`", sep="\n")


def _test(options: argparse.Namespace, settings: Settings) -> Report:
    declared = declaration.read(options.spec)

    def measure() -> Result:
        with scratch.folder() as folder:
            compiled = Compiled.from_folder(declared, options.compiled, folder, settings.deadline)
            return compiled.measure(options.program, graph_file.load(options.graph), _policy(declared))

    return layout_program.report_on(declared, settings, measure, options.label)


def _run(options: argparse.Namespace) -> Status:
    if options.step == "test":
        return as_bazel_test(options, lambda settings: _test(options, settings))
    try:
        with scratch.folder() as folder:
            _step(options, folder)
    except Failure as failure:
        print(
            f"{failure.finding.kind}: {failure.finding.message}", *failure.finding.details, sep="\n  ", file=sys.stderr
        )
        return Status.FAILED
    return Status.OK


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)
    for name, paths in _PATHS.items():
        step = steps.add_parser(name)
        for flag in ("spec", *paths):
            step.add_argument(f"--{flag}", type=Path, required=True)
        if name == "test":
            add_test_flags(step)
        elif name == "tune":
            step.add_argument("--trials", type=int, default=30, metavar="N", help="in all (default %(default)s)")
            step.add_argument("--seed", type=int, default=0, metavar="N")
            layout_program.add_tuning_flags(step)
    options = parser.parse_args(arguments)
    return guarded(lambda: _run(options))


if __name__ == "__main__":
    sys.exit(main())
