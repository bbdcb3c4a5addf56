"""Lays out any program: build, profile, order, relink, verify, compare and measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernvet.layout import callgrind, propeller, timing
from kernvet.layout.binary import Binary
from kernvet.layout.build import Target, build
from kernvet.layout.gain import shortfall
from kernvet.layout.graph import Graph, Order
from kernvet.layout.policies import EXT_TSP, Policy
from kernvet.layout.profile import Profile, graph_of
from kernvet.layout.summary import summarize
from kernvet.layout.verify import departures
from kernvet.layout.workload import Workload
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.layout_pb2 import Layout, Simulation
from kernvet.spec.settings import Deadline
from kernvet.spec.verdicts import Kind
from kernvet.workers import Crashed, TimedOut

# A run that is cut off sooner than this says more about the deadline than about the program.
_SHORTEST_HANG_SECONDS = 1.0
_REPEATS_FOR_NONDETERMINISM = 4
_MOST_DETAILS = 8


@dataclass(frozen=True)
class Plan:
    """The order comes from the `profiled` workloads alone, and is measured on `held_out` alone."""

    target: Target
    profiled: Sequence[Workload]
    held_out: Workload
    policy: Policy = EXT_TSP
    min_gain: float | None = None
    # A native run that takes longer has hung.
    patience: float = float("inf")


@dataclass
class Result:
    layout: Layout = field(default_factory=Layout)
    finding: Finding | None = None
    # The workload on which the program failed before it was reordered, if it did.
    failed_on: Workload | None = None


class _Failure(Exception):
    def __init__(self, finding: Finding, failed_on: Workload | None = None) -> None:
        self.finding = finding
        self.failed_on = failed_on


def optimize(plan: Plan, scratch: Path, out: Path | None, deadline: Deadline) -> Result:
    """Builds under `scratch`, and saves Propeller's two files in `out`."""
    result = Result(Layout(policy=plan.policy.name, parameters=plan.policy.values))
    try:
        _Run(plan, scratch, out, deadline, result.layout).all_steps()
    except _Failure as failure:
        result.finding, result.failed_on = failure.finding, failure.failed_on
    result.layout.summary.extend(summarize(result.layout))
    return result


@dataclass
class _Run:
    plan: Plan
    scratch: Path
    out: Path | None
    deadline: Deadline
    layout: Layout

    def all_steps(self) -> None:
        plan = self.plan
        # The folders' names are as long as each other, or the two programs' stacks would be aligned differently.
        before = build(plan.target, None, self.scratch / "old", self.deadline)
        expected = {each: self._outputs(before, each, reordered=False) for each in (*plan.profiled, plan.held_out)}
        order = self._order(before)
        self.layout.before.CopyFrom(self._simulate(before))
        self.layout.reordered = _moves_something(order, before)
        if self.layout.reordered:
            after = build(plan.target, order, self.scratch / "new", self.deadline)
            self._verify(order, after)
            for workload, outputs in expected.items():
                self._compare(before, after, workload, outputs)
            self.layout.after.CopyFrom(self._simulate(after))
            self._time(before, after)
        if plan.min_gain is not None and (finding := shortfall(self.layout, plan.min_gain)):
            raise _Failure(finding)

    def _order(self, binary: Binary) -> Order:
        graph = graph_of(binary, [self._profile(binary, workload) for workload in self.plan.profiled])
        self._count_blocks(graph)
        order = self.plan.policy.order(graph)
        if self.out is not None:
            self.layout.files.extend(map(str, propeller.write(order, self.out)))
        return order

    def _count_blocks(self, graph: Graph) -> None:
        hot = [block for block in graph.blocks if block.count]
        functions = {block.function for block in hot}
        self.layout.hot_functions = len(functions)
        self.layout.hot_blocks = len(hot)
        self.layout.blocks = sum(len(graph.functions[function].blocks) for function in functions)

    def _profile(self, binary: Binary, workload: Workload) -> Profile:
        profile = callgrind.record(binary.path, workload, self.deadline)
        profile.name = f"{self.plan.target.name} on {workload.name}"
        return profile

    def _simulate(self, binary: Binary) -> Simulation:
        profile = self._profile(binary, self.plan.held_out)
        return Simulation(
            instructions=profile.instructions,
            taken_branches=profile.taken_branches,
            instruction_cache_misses=profile.instruction_cache_misses,
        )

    def _time(self, before: Binary, after: Binary) -> None:
        try:
            self.layout.timing.CopyFrom(timing.compare(before.path, after.path, self.plan.held_out, self.deadline))
        except Crashed as crash:
            details = ["One round succeeds, so the program may keep state from one call to the next."]
            raise _Failure(Finding(kind=Kind.CRASH, message=crash.message, details=details)) from None

    def _verify(self, order: Order, binary: Binary) -> None:
        if found := departures(order, binary):
            message = f"the new order is not in the binary: {found[0]}"
            remedy = "Look for a section attribute or a compiler option that fixes where this code goes."
            raise _Failure(
                Finding(kind=Kind.ORDER_NOT_APPLIED, message=message, details=[*found[1:_MOST_DETAILS], remedy])
            )

    def _outputs(self, binary: Binary, workload: Workload, reordered: bool) -> Mapping[str, bytes]:
        what = f"{self.plan.target.name}{', once reordered,' if reordered else ''}"
        seconds = min(self.plan.patience, self.deadline.seconds_left / 2)
        try:
            return workload.run(binary.path, what, seconds)
        except Crashed as crash:
            details = [line.strip() for line in crash.remedy.splitlines()]
            finding = Finding(kind=Kind.CRASH, message=f"{crash.message} on {workload.name}", details=details)
        except TimedOut:
            if seconds < min(self.plan.patience, _SHORTEST_HANG_SECONDS):
                raise
            finding = Finding(kind=Kind.TIMEOUT, message=f"{what} did not finish {workload.name} in {seconds:.3g} s")
        raise _Failure(finding, None if reordered else workload)

    def _compare(self, before: Binary, after: Binary, workload: Workload, expected: Mapping[str, bytes]) -> None:
        changed = _difference(workload, expected, self._outputs(after, workload, reordered=True))
        if changed is None:
            return
        for _ in range(_REPEATS_FOR_NONDETERMINISM):
            if unstable := _difference(workload, expected, self._outputs(before, workload, reordered=False)):
                unstable.kind = Kind.NONDETERMINISM
                unstable.message = f"two runs of one binary on {workload.name} disagree: {unstable.message}"
                raise _Failure(unstable, workload)
        changed.message = f"the new layout changes the result on {workload.name}: {changed.message}"
        changed.details.append("Look for undefined behaviour, or a result that depends on the address of code.")
        raise _Failure(changed)


def _difference(workload: Workload, one: Mapping[str, bytes], two: Mapping[str, bytes]) -> Finding | None:
    unequal = (name for name in workload.outputs if one[name] != two[name])
    return next((workload.difference(name, one[name], two[name]) for name in unequal), None)


def _moves_something(order: Order, binary: Binary) -> bool:
    """False if the blocks that ran are in this order already, with no others among them."""
    wanted = [(piece.function, block) for piece in order.pieces for block in piece.blocks]
    present = [(function.name, block.id) for function in binary.functions for block in function.blocks]
    first = present.index(wanted[0]) if wanted else 0
    return present[first : first + len(wanted)] != wanted
