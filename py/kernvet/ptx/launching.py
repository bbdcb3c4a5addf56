"""Launches a kernel under each schedule that could make a difference."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from kernvet.ptx.cfg.features import features_of
from kernvet.ptx.confirmation import judged
from kernvet.ptx.instructions import check_opcodes
from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.running import Plan, Run
from kernvet.ptx.signature import check_launch, check_shape
from kernvet.ptx.simt.live import Live
from kernvet.ptx.simt.sessions import BlockObserver
from kernvet.ptx.sync.exploration import Exploration, too_many_orders
from kernvet.ptx.sync.schedules import Infeasible, Schedule
from kernvet.ptx.sync.sequential import forbidden_reads
from kernvet.spec import dtypes
from kernvet.spec.case import Case
from kernvet.spec.dtypes import F64
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import OtherOrder
from kernvet.values.outcome import Outcome
from kernvet.values.terms import Terms

# What a real run may spend on other schedules, in the loop's stops. It always tries one.
_STOPS_FOR_EXPLORING = 250


def launch(
    module: Module,
    entry: str,
    case: Case,
    inputs: Mapping[str, Value] | Live,
    domain: Domain,
    deadline: Deadline,
    diagnose: bool = True,
    on_block: BlockObserver | None = None,
    for_reasoning: Callable[[], Module] | None = None,
) -> Outcome:
    """Without `diagnose`, only faults that would stop a GPU too are found. `on_block` sees lanes start a block."""
    if isinstance(inputs, Live):
        check_shape(module.functions[entry], case)
    else:
        check_launch(module, entry, case)
    check_opcodes(module, entry)
    plan, features = Plan(module, entry, case, inputs, domain, deadline, diagnose, on_block), features_of(module, entry)
    for_reasoning = for_reasoning or (lambda: module)
    run = partial(_next_run, plan, for_reasoning)
    explore = partial(Exploration, not features.reads_block_index)
    with np.errstate(all="ignore"):
        if not (features.may_depend_on_order and diagnose and domain.judges_order):
            return judged(plan, for_reasoning).outcome
        if not isinstance(domain, Terms):
            return _for_real(run, domain, explore())
        outcome = _in_a_proof(run, domain, explore)
    if features.gives_up and not outcome.faults:
        raise Undecided("this wait may give up, as another thread can take any time", str(features.gives_up.place))
    return outcome


def _next_run(plan: Plan, for_reasoning: Callable[[], Module], exploration: Exploration) -> Run | None:
    """Under the current schedule, or the first after it that some run follows."""
    while True:
        plan.deadline.check("trying the orders in which threads may arrive")
        own = replace(plan, schedule=exploration.current)
        try:
            run = judged(own, for_reasoning)
        except Infeasible:
            if not exploration.advance():
                return None
            continue
        plan.needs_all_blocks = own.needs_all_blocks
        forbidden = forbidden_reads(run.cells, run.sequential_fences) if own.schedule.is_stale else []
        if forbidden or not run.outcome.faults:
            exploration.learn(run.cells, plan.domain)
        if forbidden:
            exploration.rule_out(forbidden)
            if not exploration.advance():
                return None
            continue
        for stagger in (1, -1) if run.unsure else ():
            exploration.add(Schedule(stagger=stagger))
        if run.asks_who_is_active and plan.domain.is_symbolic:
            exploration.add(Schedule(splits_warps=True))
        return run


def _in_a_proof(run: Callable[[Exploration], Run | None], terms: Terms, explore: Callable[[], Exploration]) -> Outcome:
    """One schedule. The prover comes back for the next."""
    exploration = terms.choices.current(explore) if terms.choices else explore()
    assert isinstance(exploration, Exploration)
    found = run(exploration) or run(explore())
    assert found is not None
    if not found.outcome.faults:
        if found.unsure:
            raise Undecided(*found.unsure)
        if exploration.obstacle or (terms.choices is None and exploration.advance()):
            raise too_many_orders(exploration.obstacle)
    return found.outcome


def _for_real(run: Callable[[Exploration], Run | None], domain: Domain, exploration: Exploration) -> Outcome:
    """The first run with a fault, or else the usual one. `OtherOrder` asks for the one that is furthest from that."""
    first, is_thorough = run(exploration), isinstance(domain, OtherOrder)
    assert first is not None
    budget = _STOPS_FOR_EXPLORING * (40 if is_thorough else 1)
    distance, found, chosen = 0.0, first, first
    while not found.outcome.faults and budget > 0 and exploration.advance():
        if (other := run(exploration)) is None:
            break
        found = other
        budget -= 20 + other.stops + sum(len(cell.writes) for cell in other.cells.values()) // 4
        first.outcome.discarded = first.outcome.discarded or found.outcome.discarded
        if is_thorough and not found.outcome.faults and (apart := _distance(first.outcome, found.outcome)) > distance:
            chosen, distance = found, apart
    return found.outcome if found.outcome.faults else chosen.outcome


def _distance(first: Outcome, second: Outcome) -> float:
    """The greatest difference in an output, against the size of its values."""
    largest = 0.0
    for name, value in first.outputs.items():
        ours, theirs = np.asarray(value), np.asarray(second.outputs[name])
        if ours.tobytes() != theirs.tobytes():
            a, b = ours.astype(F64), theirs.astype(F64)
            gap = np.nan_to_num(np.abs(a - b).max() / np.abs(a).max(), nan=1.0) if dtypes.is_float(ours.dtype) else 1.0
            largest = max(largest, float(gap), 1e-30)
    return largest
