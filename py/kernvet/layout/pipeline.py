"""Lays out any program: build, profile, order, relink, verify, compare and measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.layout import callgrind, propeller, timing
from kernvet.layout.binary import Binary
from kernvet.layout.block_map import block_map
from kernvet.layout.build import Buildable
from kernvet.layout.gain import shortfall
from kernvet.layout.graph import Order
from kernvet.layout.policies import EXT_TSP, Policy
from kernvet.layout.profile import graph_of
from kernvet.layout.result import Failure, Result, count_blocks
from kernvet.layout.verify import departures
from kernvet.layout.workload import Workload
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.layout_pb2 import Layout
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import Crashed, TimedOut

# A run that is cut off sooner than this says more about the deadline than about the program.
_SHORTEST_HANG_SECONDS = 1.0
_REPEATS_FOR_NONDETERMINISM = 4
_MOST_DETAILS = 8


@dataclass(frozen=True)
class Plan:
    """The order comes from the `profiled` workloads alone, and is measured on `held_out` alone."""

    target: Buildable
    profiled: Sequence[Workload]
    held_out: Workload
    policy: Policy = EXT_TSP
    min_gain: float | None = None
    # A native run that takes longer has hung.
    patience: float = float("inf")


def optimize(plan: Plan, scratch: Path, out: Path | None, deadline: Deadline) -> Result:
    """Builds under `scratch`, and saves Propeller's two files in `out`."""
    result = Result(Layout(policy=plan.policy.name, parameters=plan.policy.values))
    layout, runner = result.layout, Runner(plan.target.name, deadline, plan.patience)
    with result.recording():
        before = plan.target.build(None, scratch / "old", deadline)
        expected = {each: runner.outputs(before.path, each) for each in (*plan.profiled, plan.held_out)}
        graph = graph_of(before, [callgrind.record(before.path, each, deadline) for each in plan.profiled])
        count_blocks(graph, layout)
        order = plan.policy.order(graph)
        layout.block_map.CopyFrom(block_map(graph, order))
        if out is not None:
            layout.files.extend(map(str, propeller.write(order, out)))
        after = None
        if _moves_something(order, before):
            after = plan.target.build(order, scratch / "new", deadline)
            require_applied(order, after)
            for workload, outputs in expected.items():
                runner.compare(before.path, after.path, workload, outputs)
        runner.measure(before.path, after.path if after else None, plan.held_out, layout, plan.min_gain)
    return result


def _moves_something(order: Order, binary: Binary) -> bool:
    """False if each function begins with its blocks in this order. The order of a kernel's few functions is moot."""
    present = {function.name: [block.id for block in function.blocks] for function in binary.functions}
    wanted = {
        name: [block for piece in pieces for block in piece.blocks] for name, pieces in order.by_function().items()
    }
    return any(present[name][: len(blocks)] != blocks for name, blocks in wanted.items())


def require_applied(order: Order, binary: Binary) -> None:
    if found := departures(order, binary):
        message = f"the new order is not in the binary: {found[0]}"
        remedy = "Look for a section attribute or a compiler option that fixes where this code goes."
        raise Failure(Finding(kind=Kind.ORDER_NOT_APPLIED, message=message, details=[*found[1:_MOST_DETAILS], remedy]))


@dataclass(frozen=True)
class Runner:
    """Runs the builds of one program. Whatever goes wrong is a Failure."""

    name: str
    deadline: Deadline
    patience: float = float("inf")

    def outputs(self, program: Path, workload: Workload, reordered: bool = False) -> Mapping[str, bytes]:
        what = f"{self.name}{', once reordered,' if reordered else ''}"
        seconds = min(self.patience, self.deadline.seconds_left / 2)
        try:
            return workload.run(program, what, seconds)
        except Crashed as crash:
            details = [line.strip() for line in crash.remedy.splitlines()]
            finding = Finding(kind=Kind.CRASH, message=f"{crash.message} on {workload.name}", details=details)
        except TimedOut:
            if seconds < min(self.patience, _SHORTEST_HANG_SECONDS):
                raise
            finding = Finding(kind=Kind.TIMEOUT, message=f"{what} did not finish {workload.name} in {seconds:.3g} s")
        raise Failure(finding)

    def require_steady(self, program: Path, workload: Workload, expected: Mapping[str, bytes] = {}) -> None:
        expected = expected or self.outputs(program, workload)
        if unstable := _difference(workload, expected, self.outputs(program, workload)):
            unstable.kind = Kind.NONDETERMINISM
            unstable.message = f"two runs of one binary on {workload.name} disagree: {unstable.message}"
            if not workload.region:
                unstable.details.append("Set `ignore` to a regular expression for what may differ, such as times.")
            raise Failure(unstable)

    def compare(self, before: Path, after: Path, workload: Workload, expected: Mapping[str, bytes] = {}) -> None:
        expected = expected or self.outputs(before, workload)
        changed = _difference(workload, expected, self.outputs(after, workload, reordered=True))
        if changed is None:
            return
        for _ in range(_REPEATS_FOR_NONDETERMINISM):
            self.require_steady(before, workload, expected)
        changed.message = f"the new layout changes the result on {workload.name}: {changed.message}"
        changed.details.append("Look for undefined behaviour, or a result that depends on the address of code.")
        raise Failure(changed)

    def measure(
        self, before: Path, after: Path | None, workload: Workload, layout: Layout, min_gain: float | None
    ) -> None:
        """With no `after`, there was nothing to reorder."""
        layout.before.CopyFrom(callgrind.simulate(before, workload, self.deadline))
        layout.reordered = after is not None
        if after is not None:
            layout.after.CopyFrom(callgrind.simulate(after, workload, self.deadline))
            # A kernel is timed at every size in CI, so briefly unless something hangs on the result.
            is_brief = bool(workload.region) and min_gain is None
            try:
                layout.timing.CopyFrom(timing.compare(before, after, workload, self.deadline, is_brief))
            except Crashed as crash:
                details = ["One round succeeds, so the program may keep state from one call to the next."]
                raise Failure(Finding(kind=Kind.CRASH, message=crash.message, details=details)) from None
        if min_gain is not None and (finding := shortfall(layout, min_gain)):
            raise Failure(finding)


def _difference(workload: Workload, one: Mapping[str, bytes], two: Mapping[str, bytes]) -> Finding | None:
    unequal = (name for name in workload.outputs if one[name] != two[name])
    return next((workload.difference(name, one[name], two[name]) for name in unequal), None)
