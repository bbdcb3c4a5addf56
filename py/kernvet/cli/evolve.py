"""`kernvet evolve`."""

import argparse

from kernvet.cli import layout_program, loops
from kernvet.cli.exits import Status
from kernvet.cli.flags import add_declaration_flags
from kernvet.hunt import state
from kernvet.hunt.models import Models
from kernvet.hunt.sandbox import choose_confinement
from kernvet.support import budget
from kernvet.support.errors import InputError

_ROLES = ("evolver",)
_TRIALS = 8


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "kernvet evolve SOURCE... --workload ARGUMENTS --held-out ARGUMENTS --endpoint URL --model NAME"
    parser.epilog = (
        f"--policy is the policy to start from, and --tune the trials for each candidate (default {_TRIALS})."
    )
    add("file", metavar="SOURCE", help="a C or C++ program, as `kernvet layout` takes it")
    add("--iterations", type=loops.at_least(0), default=20, metavar="N", help="candidates to ask for (default 20)")
    patience = "how long a candidate may take over one order (default 120)"
    add("--policy-seconds", type=loops.at_least(0.01), default=120.0, metavar="N", help=patience)
    add("--executor", choices=["x86"], default="x86", help="where the program runs")
    loops.add_loop_flags(parser, _ROLES, budget.PROGRAM_LAYOUT_SECONDS)
    layout_program.add_flags(parser)
    add_declaration_flags(parser, "layout")
    parser.set_defaults(tune=_TRIALS)


def run(options: argparse.Namespace) -> Status:
    endpoint = loops.endpoint_from(options, _ROLES)
    if endpoint is None:
        remedy = "Give --endpoint and --model. To tune a policy's numbers alone, use `kernvet layout --tune`."
        raise InputError("evolving needs a model, and there is no default host", remedy=remedy)
    if options.tune < 1:
        raise InputError("expected 1 or more trials", "--tune")
    for name in ("order", "state", "save"):
        if getattr(options, name):
            raise InputError("this flag is for `kernvet layout`", f"--{name}", "Here, everything is kept in --out.")
    from kernvet.hunt.evolve import loop, text
    from kernvet.hunt.evolve.candidates import Enclosure

    declared, confinement = layout_program.declaration_from(options), choose_confinement(options.allow_unsandboxed)
    if declared.held_out in declared.workloads:
        raise InputError("it is one of the workloads that the search sees", "--held-out", "Give another.")
    with loops.session(options) as (folder, deadline):
        enclosure = Enclosure(confinement, loops.memory_of(options), options.policy_seconds, folder / "graph.npz")
        plan = loop.Plan(
            declared, folder, enclosure, endpoint.url, options.iterations, options.tune, options.cost, options.seed
        )
        search = deadline.allot(budget.SEARCHING)
        evolution = loop.evolve(
            plan, Models(endpoint, folder, search), search, deadline, loops.progress_until(deadline)
        )
    print(state.to_json(evolution) if options.json else text.render(evolution))
    return loops.status_of(evolution.verdict)
