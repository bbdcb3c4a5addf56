"""The layout of one PTX kernel: count, order, rewrite, verify, compare and measure."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kernvet import executors, ptx
from kernvet.frontends.program import Program
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.layout import timing
from kernvet.layout.block_map import block_map
from kernvet.layout.gain import shortfall
from kernvet.layout.graph import Graph, Order
from kernvet.layout.policies import EXT_TSP
from kernvet.layout.ptx import blocks
from kernvet.layout.ptx.counting import Counts
from kernvet.layout.result import Failure, Result, count_blocks
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.layout_pb2 import Layout
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.support.files import write_atomically
from kernvet.values.outcome import Outcome

Inputs = Mapping[str, Array]

# A GPU has no linker that could move a cold part away.
_POLICY = EXT_TSP.using(split_functions=0)
_PAIRS_ON_A_GPU = 60


def optimize(
    program: Program, profiled: Sequence[Inputs], held_out: Sequence[Inputs], out: Path | None, settings: Settings
) -> Result:
    assert isinstance(program, PtxProgram)
    result = Result(Layout(policy=_POLICY.name, parameters=_POLICY.values))
    with result.recording():
        _all_steps(program, profiled, held_out, out, settings, result.layout)
        min_gain = program.kernel.min_gain
        if min_gain is not None and (finding := shortfall(result.layout, min_gain)):
            raise Failure(finding)
    return result


def _all_steps(
    program: PtxProgram,
    profiled: Sequence[Inputs],
    held_out: Sequence[Inputs],
    out: Path | None,
    settings: Settings,
    layout: Layout,
) -> None:
    profile, expected = _count(program, profiled, settings)
    graph = profile.graph()
    count_blocks(graph, layout)
    wanted = _POLICY.order(graph)
    layout.block_map.CopyFrom(block_map(graph, wanted))
    orders = _orders(profile, graph, wanted)
    before, also_expected = _count(program, held_out, settings)
    layout.before.CopyFrom(before.simulation())
    layout.reordered = bool(orders)
    if not orders:
        return
    text = blocks.rewritten(program.module, orders)
    if out is not None:
        write_atomically(out / "reordered.ptx", text)
        layout.files.append(str(out / "reordered.ptx"))
    reordered = PtxProgram(program.kernel, program.case, ptx.parse(text, "reordered.ptx"), program.entry)
    for body, order in orders.items():
        if blocks.order_in(reordered.module.functions[body.function.name]) != order:
            message = f"the new order of {body.function.name} is not in the PTX"
            raise Failure(Finding(kind=Kind.ORDER_NOT_APPLIED, message=message))
    _compare(program, expected, _count(reordered, profiled, settings)[1])
    after, outcomes = _count(reordered, held_out, settings)
    _compare(program, also_expected, outcomes)
    layout.after.CopyFrom(after.simulation())
    if settings.executor == "gpu":
        _time_on_gpu(program, reordered, held_out[0], settings, layout)


def _count(program: PtxProgram, calls: Sequence[Inputs], settings: Settings) -> tuple[Counts, list[Outcome]]:
    counts = Counts(program)
    outcomes = [counts.run(inputs, settings.deadline) for inputs in calls]
    for outcome in outcomes:
        if not outcome.outputs and outcome.faults:
            raise Failure(outcome.faults[0])
    return counts, outcomes


def _orders(profile: Counts, graph: Graph, wanted: Order) -> dict[blocks.Body, list[int]]:
    """For the functions whose order changes."""
    pieces = wanted.by_function()
    orders = {}
    for body, function in zip(profile.bodies, graph.functions, strict=True):
        order = [block for piece in pieces.get(function.name, []) for block in piece.blocks]
        if order != sorted(order):
            orders[body] = order
    return orders


def _compare(program: PtxProgram, expected: Sequence[Outcome], outcomes: Sequence[Outcome]) -> None:
    for one, two in zip(expected, outcomes, strict=True):
        if finding := _difference(program, one, two):
            if {"atom", "red"} & program.module.inventory(program.entry).opcodes.keys():
                message = f"{finding.message}, which the order of the kernel's atomics may explain"
                raise Undecided(message, program.kernel.name, "Skip the layout test, or set `allow_unknown`.")
            raise Failure(finding)


def _difference(program: PtxProgram, one: Outcome, two: Outcome) -> Finding | None:
    for name, value in one.outputs.items():
        old, new = np.asarray(value), np.asarray(two.outputs[name])
        bits = [np.ascontiguousarray(array).reshape(old.size, 1).view(np.uint8) for array in (old, new)]
        unequal = (bits[0] != bits[1]).any(-1).reshape(old.shape) & one.written.get(name, True)
        if unequal.any():
            index = tuple(map(int, np.unravel_index(np.argmax(unequal), old.shape)))
            cell = f"{name}[{', '.join(map(str, index))}]"
            message = f"the new layout changes the result: {cell} was {old[index]}, then {new[index]}"
            return Finding(kind=Kind.WRONG_VALUE, message=message, buffer=name, index=index)
    return None


def _time_on_gpu(before: PtxProgram, after: PtxProgram, inputs: Inputs, settings: Settings, layout: Layout) -> None:
    old, new = (executors.execute(program, inputs, settings.deadline, "gpu") for program in (before, after))
    if faults := [*old.faults, *new.faults]:
        raise Failure(faults[0])
    # On a device, atomics land in another order in every run. The executor has compared such outputs.
    if not {"atom", "red"} & before.module.inventory(before.entry).opcodes.keys():
        _compare(before, [old], [new])
    pairs = executors.time_on_gpu([before, after], inputs, _PAIRS_ON_A_GPU, settings.deadline)
    layout.timing.CopyFrom(timing.summarize(pairs))
    layout.timing.clock = "GPU time"
    layout.timing.uncontrolled.extend(["the GPU's clock rate", "other processes"])
