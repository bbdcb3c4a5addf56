"""`kernvet layout SOURCE... --workload ARGUMENTS`: a whole program, where there would be a kernel."""

import argparse
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from kernvet.api.driver import report_of
from kernvet.cli.flags import attributes_of, spelling
from kernvet.cli.progress import progress_line
from kernvet.report.model import Report
from kernvet.spec.attributes import CONVERTERS
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Verdict
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.files import write_atomically
from kernvet.support.workers import scratch

if TYPE_CHECKING:
    from collections.abc import Callable

    from kernvet.layout.programs.declaration import Declaration
    from kernvet.layout.result import Result

_SHARED_WITH_KERNELS = ("hdrs", "includes", "defines", "copts")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """They go with a positional `file`, and the flags that declare a kernel."""
    parser.add_argument("more_files", nargs="*", metavar="SOURCE", help="a whole program's other files")
    group = parser.add_argument_group("a whole program", "-I, -D, --copt and --min-gain apply too.")

    def add_list(flag: str, dest: str, metavar: str, text: str) -> None:
        group.add_argument(flag, dest=dest, action="append", default=[], metavar=metavar, help=text)

    add_list("--workload", "workloads", "ARGUMENTS", 'a run to profile, such as --workload="--size 2 < in.txt"')
    group.add_argument("--held-out", metavar="ARGUMENTS", help="the run to measure on")
    add_list("--data", "data", "PATH", "a file or folder that the runs need; each starts in a new folder")
    add_list("--output", "outputs", "FILE", "a file that a run writes, compared like its standard output")
    group.add_argument("--ignore", default="", metavar="REGEX", help="the parts of outputs that may differ")
    add_list("--linkopt", "linkopts", "OPTION", "a linker option; write it as --linkopt=-lz")
    group.add_argument("--pgo", action="store_true", help="optimise with the workloads' counts first")
    group.add_argument("--thin-lto", action="store_true", help="optimise across files first")
    group.add_argument("--profiler", default="callgrind", metavar="NAME", help="callgrind (the default) or perf")
    add_list("--profile", "profiles", "FILE", "a perf.data or callgrind file of OUT/plain, used in place of profiling")
    policies = "interprocedural (the default), ext_tsp, cdsort, hot_cold or a .py file"
    group.add_argument("--policy", default="", metavar="NAME", help=policies)
    group.add_argument("--parameters", default="", metavar="FILE", help="the policy's parameters, as tuning saves them")
    group.add_argument(
        "--order", nargs=2, metavar=("CLUSTERS", "SYMBOLS"), help="Propeller's files, in place of a policy"
    )
    group.add_argument("--tune", type=int, default=0, metavar="TRIALS", help="search for better parameters first")
    add_tuning_flags(group)


def add_tuning_flags(group: argparse._ActionsContainer) -> None:
    costs = ("simulated", "time")
    group.add_argument("--cost", choices=costs, default=costs[0], help="what tuning lowers (default %(default)s)")
    group.add_argument("--state", metavar="DIR", help="keeps the trials, so that tuning can be resumed")
    group.add_argument("--save", metavar="FILE", help="where to save the tuned parameters")


def is_wanted(options: argparse.Namespace) -> bool:
    """Whether any flag is one that only a whole program takes."""
    parser = argparse.ArgumentParser()
    add_flags(parser)
    return any(getattr(options, name) != default for name, default in vars(parser.parse_args([])).items())


def declaration_from(options: argparse.Namespace) -> "Declaration":
    from kernvet.layout.programs.declaration import Declaration

    given = attributes_of(options)
    for attribute in given.keys() - {*_SHARED_WITH_KERNELS, "min_gain"}:
        raise InputError("this flag is for a kernel, not a whole program", spelling(attribute))
    lists = {name: tuple(given.get(name, ())) for name in _SHARED_WITH_KERNELS}
    lists |= {name: tuple(getattr(options, name)) for name in ("workloads", "outputs", "linkopts", "profiles")}
    plain = ("held_out", "ignore", "pgo", "thin_lto", "profiler", "policy", "parameters")
    declared = Declaration(
        name=Path(options.file).stem,
        srcs=(options.file, *options.more_files),
        data={path: path for path in options.data},
        min_gain=CONVERTERS["min_gain"](given["min_gain"]) if "min_gain" in given else None,
        **(lists | {name: getattr(options, name) for name in plain}),  # type: ignore[arg-type]
    )
    # Mistakes in these should not wait for the compiler.
    _ = declared.compared, declared.testing
    return declared


def report(options: argparse.Namespace, settings: Settings) -> Report:
    declared = declaration_from(options)
    if settings.executor != "x86":
        raise InputError("a whole program is laid out for x86", "--executor")
    if options.tune < 0 or (options.tune and options.order):
        raise InputError("give a positive number of trials, and no --order", "--tune")
    return report_on(declared, settings, lambda: _all_steps(declared, options, settings))


def report_on(declared: "Declaration", settings: Settings, steps: "Callable[[], Result]", label: str = "") -> Report:
    name = declared.held_out or "no arguments"
    try:
        case = steps().as_case(name)
    except (Unsupported, Undecided) as error:
        verdict = Verdict.UNSUPPORTED if isinstance(error, Unsupported) else Verdict.UNKNOWN
        case = CaseResult(name=name, verdict=verdict, reason=str(error))
    return report_of(Kernel(name=declared.name, language=Language.CC), "layout", settings, [case], label)


def _all_steps(declared: "Declaration", options: argparse.Namespace, settings: Settings) -> "Result":
    from kernvet.layout import propeller
    from kernvet.layout.policies import Policy, load_policy, save_parameters, with_parameters
    from kernvet.layout.programs import steps, tuning
    from kernvet.layout.result import Result

    out, notes, result = settings.out, list[str](), Result()
    assert out is not None
    if options.order:
        given = propeller.read(*map(Path, options.order))
        policy = Policy(options.order[0], lambda graph: given)
    else:
        policy = with_parameters(load_policy(declared.policy), declared.parameters)
    with scratch.folder() as folder, result.recording():
        with progress_line("compiling") as show:
            compiled = steps.Compiled.from_sources(declared, folder, settings.deadline)
            files = [Path(shutil.copy(compiled.plain, out))]
            # A workload that fails or varies should not wait for the slow steps.
            for workload in (*declared.compared, declared.testing):
                compiled.runner.require_steady(compiled.plain, workload)
            show("profiling")
            graph = compiled.profile()
        bench = tuning.Bench(compiled, graph, options.cost)
        if options.tune:
            policy, notes = tuning.tune(
                bench, policy, options.tune, settings.seed, options.state and Path(options.state)
            )
            files.append(Path(options.save or out / "parameters.json"))
            save_parameters(policy, files[-1])
        with progress_line("ordering") as show:
            order = bench.order(policy)
            files += propeller.write(order, out)
            if spacers := propeller.spacers(files[-1]):
                files.append(out / propeller.SPACERS)
                write_atomically(files[-1], spacers)
            show("relinking")
            files.append(Path(shutil.copy(compiled.relink(order).path, out / "optimized")))
            show("measuring")
            measured = compiled.measure(files[-1], graph, policy)
        result.layout, result.finding = measured.layout, measured.finding
        result.layout.files.extend(map(str, files))
    result.layout.summary[:0] = notes
    return result
