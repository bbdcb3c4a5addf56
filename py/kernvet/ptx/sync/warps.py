"""Instructions that the lanes of a warp execute together. Of these only `bar.warp.sync` orders memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernvet.ptx.cfg.analyses import analyses_of
from kernvet.ptx.instructions import decode
from kernvet.ptx.instructions.synchronization import decoder_of, lanes_present, members_of
from kernvet.ptx.parse.syntax import TYPES, Group, Instruction, Operand, Register, Sink
from kernvet.ptx.simt.activations import ThreadGroup
from kernvet.ptx.simt.columns import spread
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Machine
from kernvet.ptx.sync.order import WARP_LEVEL, WARPGROUP_LEVEL
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value

# Lanes may meet at different instructions of these kinds, if they have the same modifiers and mask.
_MEET_ANYWHERE = ("bar", "shfl", "vote", "match", "redux", "elect")


def meeting_place(group: ThreadGroup) -> object:
    step = group.instruction
    return step.name if step.opcode in _MEET_ANYWHERE else (id(group.activation), group.place)


def teams_of(lanes: Lanes, instruction: Instruction) -> Array:
    """By lane, its warp and the mask that it gives."""
    members = members_of(lanes, instruction)
    if (is_outside := members >> lanes.lane_ids & 1 == 0).any():
        lane = int(np.argmax(is_outside))
        mask = f"the mask {members[lane]:#010x}, which leaves it out"
        message = f"lane {lanes.lane_ids[lane]} executes `{instruction.opcode}` with {mask}"
        site = lanes.machine.site("executes", instruction, int(lanes.threads[lane]))
        lanes.fault(is_outside, Finding(kind=Kind.UNDEFINED_VALUE, message=message, sites=[site]))
    return np.asarray(lanes.warps << WARP | members)


def are_ready(machine: Machine, index: Array, teams: Array, instruction: Instruction) -> Array:
    """Which of these lanes have all the live lanes of their teams among them."""
    batch = machine.batch
    if instruction.opcode == "wgmma":
        groups = batch.thread_in_grid >> WARPGROUP_LEVEL
        is_missing = machine.is_alive
        is_missing[index] = False
        return ~np.isin(groups[index], groups[is_missing])
    _, team = np.unique(teams, return_inverse=True)
    present = np.bincount(team, 1 << batch.lane_in_warp[index]).astype(np.int64)[team]
    return np.asarray(teams & machine.alive[teams >> WARP] & ~present == 0)


def synchronize(machine: Machine, index: Array, teams: Array) -> None:
    """For `bar.warp.sync`."""
    # A lane that has exited is ordered only if the mask names it.
    threads, is_whole = machine.batch.thread_in_grid[index], ~teams & machine.batch.lanes_of_warps[teams >> WARP] == 0
    machine.open_sides.expect_barrier()
    if machine.path is None:
        machine.fences.meet(threads, np.unique(teams, return_inverse=True)[1])
    if is_whole.any():
        machine.ordering.meet(threads[is_whole], WARP_LEVEL)
    if not is_whole.all() and machine.judges_order:
        machine.ordering.meet_in_teams(threads[~is_whole], np.unique(teams[~is_whole], return_inverse=True)[1])


def are_whole_warps(lanes: Lanes) -> Array:
    return np.asarray((lanes.machine.alive & ~lanes_present(lanes))[lanes.warps] == 0)


def run_together(groups: list[ThreadGroup]) -> None:
    """For lanes that meet at different instructions: runs one that stands for them all."""
    parts = [(group.instruction, group.lanes()) for group in groups]
    (model, first), index = parts[0], np.concatenate([group.index for group in groups])
    domain, order = first.machine.domain, np.argsort(index)
    together = Lanes(first.machine, first.frame, index[order], None, None)
    value_type = PRED if model.opcode == "vote" else TYPES["b64"] if "b64" in model.modifiers else U32
    operands: list[Operand] = []
    for position in range(1, len(model.operands)):
        dtype = value_type if position == 1 and model.opcode != "elect" else U32
        values = [
            spread(domain, decoder_of(own, step).reader(step.operands[position], dtype)(own), own.count)
            for step, own in parts
        ]
        together[position + 2] = domain.rearrange(lambda *cells: np.concatenate(cells)[order], *values)
        operands.append(Register(position + 2, "an operand", dtype))
    results = Register(1, "a result", PRED if "pred" in model.modifiers else U32), Register(2, "a test", PRED)
    has_test = model.opcode in ("shfl", "elect") or (model.opcode == "match" and "all" in model.modifiers)
    common = replace(model, operands=(Group(results) if has_test else results[0], *operands))
    decode(common, analyses_of(first.frame.flow.function), domain)(together)
    for step, own in parts:
        targets = step.operands[0].items if isinstance(step.operands[0], Group) else (step.operands[0], Sink())
        for target, result in zip(targets, results[: 1 + has_test], strict=False):
            write: Callable[[Lanes, Value], None] = decoder_of(own, step).writer(target, result.dtype)
            write(own, together.read(result.number, np.searchsorted(together.index, own.index)))
        own.publish()
