"""Barriers and fences. The scheduler does the waiting; these steps do what follows it."""

import numpy as np

from kernvet.ptx.cfg.analyses import analyses_of
from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.moves import SCOPES, is_narrow_scope
from kernvet.ptx.instructions.segments import fold_teams
from kernvet.ptx.parse.syntax import Instruction, Operand
from kernvet.ptx.simt.columns import spread
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.clocks import PROXIED_GLOBAL, PROXIED_SHARED
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.values.ops import Op

EVERY_LANE = 0xFFFFFFFF
BARRIERS = 16
# The count of a barrier that names none.
WHOLE_BLOCK = -1


def _known_operand(lanes: Lanes, decoder: Decoder, operand: Operand, what: str) -> Array:
    return np.broadcast_to(known(lanes, decoder.reader(operand, U32)(lanes), what).astype(np.int64), lanes.count)


def decoder_of(lanes: Lanes, instruction: Instruction) -> Decoder:
    return Decoder(instruction, analyses_of(lanes.frame.flow.function), lanes.machine.domain)


def lanes_present(lanes: Lanes) -> Array:
    """By warp of the batch, a bit set of the lanes that are among these."""
    return np.bincount(lanes.warps, 1 << lanes.lane_ids, len(lanes.machine.alive)).astype(np.int64)


def members_of(lanes: Lanes, instruction: Instruction) -> Array:
    """By lane, a bit set of the lanes that it executes a warp-wide instruction with."""
    if "aligned" in instruction.modifiers:
        return np.broadcast_to(EVERY_LANE, lanes.count)
    if "sync" not in instruction.modifiers:
        return np.asarray(lanes_present(lanes)[lanes.warps])
    decoder = decoder_of(lanes, instruction)
    return _known_operand(lanes, decoder, decoder.operands(1, 2, 3, 5)[-1], "a mask of lanes")


def barrier_of(lanes: Lanes, instruction: Instruction) -> tuple[Array, Array]:
    """By lane, the barrier's number and how many threads it waits for."""
    decoder = decoder_of(lanes, instruction)
    operands = decoder.operands(3, 4)[1:-1] if "red" in instruction.modifiers else decoder.operands(1, 2)
    numbers = _known_operand(lanes, decoder, operands[0], "a barrier's number")
    if len(operands) == 1:
        return numbers, np.broadcast_to(WHOLE_BLOCK, lanes.count)
    return numbers, _known_operand(lanes, decoder, operands[1], "a barrier's count of threads")


@decodes("bar", "barrier")
def _barrier(decoder: Decoder) -> Step:
    if decoder.take("cluster"):
        decoder.modifiers.clear()
        return do_nothing
    decoder.drop(lambda modifier: modifier in ("cta", "aligned", "warp"))
    if decoder.require("sync", "arrive", "red") != "red":
        return do_nothing
    op = decoder.choose({"popc": Op.ADD, "and": Op.AND, "or": Op.OR})
    dtype = U32 if decoder.require("u32" if op == Op.ADD else "pred") == "u32" else PRED
    operands = decoder.operands(3, 4)
    write, read = decoder.writer(operands[0], dtype), decoder.reader(operands[-1], PRED)

    def step(lanes: Lanes) -> None:
        votes = spread(decoder.domain, read(lanes), lanes.count)
        if dtype == U32:
            votes = decoder.domain.select(votes, constant(1, U32), constant(0, U32))
        teams = lanes.blocks * BARRIERS + barrier_of(lanes, decoder.instruction)[0]
        write(lanes, fold_teams(decoder, op, votes, teams))

    return step


def _proxy_fence(decoder: Decoder) -> Step:
    """What a thread knows of when it passes one, the async proxy sees in all that follows."""
    kind, space = decoder.take("async", "async::generic"), decoder.take("global", "shared::cta", "shared::cluster")
    decoder.modifiers.clear()
    views = {"": (PROXIED_SHARED, PROXIED_GLOBAL), "global": (PROXIED_GLOBAL,)}.get(space, (PROXIED_SHARED,))

    def step(lanes: Lanes) -> None:
        if (machine := lanes.machine).judges_order:
            machine.open_sides.expect_barrier()
            fenced = machine.ordering.release_by_warps(lanes.threads)
            for view in views:
                machine.ordering.acquire(lanes.threads, fenced, view)

    return step if kind else do_nothing


@decodes("membar", "fence")
def _fence(decoder: Decoder) -> Step:
    if decoder.take("proxy"):
        return _proxy_fence(decoder)
    if decoder.take("mbarrier_init") and is_narrow_scope(decoder, "cluster"):
        decoder.modifiers.clear()
        return do_nothing
    decoder.take("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    semantics = decoder.take("sc", "acq_rel", "acquire", "release")
    is_narrow = is_narrow_scope(decoder, decoder.require(*SCOPES, "gl"))
    is_sequential = semantics == "sc" or decoder.instruction.opcode == "membar"

    def step(lanes: Lanes) -> None:
        machine = lanes.machine
        machine.open_sides.expect_barrier()
        machine.fences.fence(
            lanes.threads, is_narrow, semantics != "release", semantics != "acquire" and not machine.path
        )
        if is_sequential and not machine.path:
            machine.fences.note_sequential(lanes.threads, is_narrow)

    return step
