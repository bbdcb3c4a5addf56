"""`kernvet hunt`."""

import argparse
import contextlib
from pathlib import Path

from kernvet.api.driver import release_in_force
from kernvet.cli import loops
from kernvet.cli.exits import Status
from kernvet.cli.flags import add_declaration_flags, attributes_of
from kernvet.cli.kernels import kernel_from
from kernvet.frontends.table import runs_on_xla
from kernvet.hunt import state, text
from kernvet.hunt.coordinator import ROLES, Context, HuntTarget, Options, pursue
from kernvet.hunt.focus import Focus
from kernvet.hunt.models import Models
from kernvet.hunt.sandbox import Sandbox, choose_confinement
from kernvet.spec.kernel import Kernel, Language
from kernvet.support import budget
from kernvet.support.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, loops.at_least(1)
    parser.usage = "kernvet hunt [FILE [REFERENCE]] [options]"
    add("file", nargs="?", metavar="FILE", help="a kernel, as `kernvet fuzz` takes it; with none, XLA is hunted")
    add("second_file", nargs="?", metavar="REFERENCE", help="the kernel's reference")
    add("--focus", action="append", default=[], metavar="WHAT", help="an op, a pass, a file or a diff to aim at")
    add("--top", type=positive, default=3, metavar="N", help="findings to show (default 3)")
    tries = "for the proposer, for mutation, and for the fixer on each finding (default %(default)s)"
    add("--tries", type=positive, default=Options.tries, metavar="N", help=tries)
    lines = "the most lines that a patch may add and remove (default %(default)s)"
    add("--patch-lines", type=positive, default=Options.patch_lines, metavar="N", help=lines)
    add("--strict", action="store_true", help="count warnings as findings")
    add("--executor", choices=["x86"], default="x86", help="where tests run")
    loops.add_loop_flags(parser, ROLES, budget.CHECK_SECONDS)
    add = parser.add_argument_group(
        "patching XLA", "With all three and a model, the fixer writes patches."
    ).add_argument
    add("--tree", type=Path, metavar="DIR", help="XLA's source, which is copied and never changed")
    add("--build", metavar="COMMAND", help="builds the copy, in the sandbox")
    add("--test", metavar="COMMAND", help="tests that build on the finding in the folder $KERNVET_FINDING")
    add("--readable", type=Path, action="append", default=[], metavar="DIR", help="a folder that those commands need")
    add_declaration_flags(parser, "hunt")


def run(options: argparse.Namespace) -> Status:
    endpoint, focus = loops.endpoint_from(options, ROLES), Focus.of(options.focus)
    kernel = kernel_from(options) if options.file else None
    _check_flags(options, kernel)
    confinement = endpoint and choose_confinement(options.allow_unsandboxed)
    with loops.session(options) as (folder, deadline), contextlib.ExitStack() as stack:
        shown = [folder / state.FINDINGS, folder / state.WORK]
        for each in shown:
            each.mkdir(exist_ok=True)
        shown += [path.absolute() for path in filter(None, [options.tree, *options.readable])]
        releases = (kernel.jaxlib if kernel else options.jaxlib) or [""]
        if len(releases) > 1:
            raise InputError("a hunt takes one release", "--jaxlib", "Run one hunt for each.")
        stack.enter_context(release_in_force(releases[0]))
        sandbox = stack.enter_context(Sandbox(confinement, shown, loops.memory_of(options))) if confinement else None
        settings = Options(folder, deadline, options.seed, focus, options.tries, options.patch_lines)
        context = Context(
            settings, Models(endpoint, folder, deadline), sandbox, progress=loops.progress_until(deadline)
        )
        hunt = pursue(_target(options, kernel, context), context)
    print(state.to_json(hunt) if options.json else text.render(hunt, options.top, folder))
    return loops.status_of(hunt.verdict)


def _is_xla(kernel: Kernel | None) -> bool:
    """With no reference, what can be wrong with a JAX function or an HLO module is XLA."""
    return kernel is None or (runs_on_xla(kernel) and kernel.reference is None)


def _check_flags(options: argparse.Namespace, kernel: Kernel | None) -> None:
    declared = attributes_of(options).keys() - {"jaxlib"} or attributes_of(options, "reference_") or options.reference
    if kernel is None and declared:
        raise InputError("a kernel is declared, but its FILE is missing", remedy="Write `kernvet hunt FILE ...`.")
    if kernel is not None and kernel.language is Language.HLO and kernel.reference is not None:
        raise InputError("an HLO module cannot be patched", remedy="Leave out the reference, or use `kernvet equiv`.")
    for_a_tree = [options.tree, options.build, options.test]
    if any(for_a_tree) and not (all(for_a_tree) and options.endpoint and _is_xla(kernel)):
        remedy = "Give all three and --endpoint, in a hunt over XLA."
        raise InputError("--tree, --build and --test are for a model to patch XLA with", remedy=remedy)
    for folder in filter(None, [options.tree, *options.readable]):
        if not folder.is_dir():
            raise InputError("no such folder", str(folder), "Check the path.")


def _target(options: argparse.Namespace, kernel: Kernel | None, context: Context) -> HuntTarget:
    if kernel is not None and not _is_xla(kernel):
        from kernvet.hunt.kernels import KernelTarget

        return KernelTarget(kernel, context)
    from kernvet.hunt.xla import Tree, XlaTarget

    tree = options.tree and Tree(options.tree.absolute(), options.build, options.test)
    return XlaTarget(kernel, tree, options.strict, context)
