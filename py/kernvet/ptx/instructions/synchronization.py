"""Barriers and fences. The scheduler does the waiting; these steps do what follows it."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.moves import SCOPES
from kernvet.ptx.instructions.segments import fold_teams
from kernvet.ptx.parse.syntax import Instruction, Operand
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes, spread
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.values.ops import Op

_EVERY_LANE = 0xFFFFFFFF


def _known_operand(lanes: Lanes, decoder: Decoder, operand: Operand, what: str) -> Array:
    return np.broadcast_to(known(lanes, decoder.reader(operand, U32)(lanes), what).astype(np.int64), lanes.count)


def _decoder_of(lanes: Lanes, instruction: Instruction) -> Decoder:
    return Decoder(instruction, lanes.frame.code.flow, lanes.machine.domain)


def lanes_present(lanes: Lanes) -> Array:
    """By warp of the batch, a bit set of the lanes that are among these."""
    batch = lanes.machine.batch
    return np.bincount(lanes.warps, 1 << lanes.lane_ids, batch.blocks * batch.warps_per_block).astype(np.int64)


def members_of(lanes: Lanes, instruction: Instruction) -> Array:
    """By lane, a bit set of the lanes that it executes a warp-wide instruction with."""
    if "aligned" in instruction.modifiers:
        return np.broadcast_to(_EVERY_LANE, lanes.count)
    if "sync" not in instruction.modifiers:
        return np.asarray(lanes_present(lanes)[lanes.warps])
    decoder = _decoder_of(lanes, instruction)
    return _known_operand(lanes, decoder, decoder.operands(1, 2, 3, 5)[-1], "a mask of lanes")


def barrier_of(lanes: Lanes, instruction: Instruction) -> tuple[Array, Array]:
    """By lane, the barrier's number and how many threads it waits for."""
    decoder = _decoder_of(lanes, instruction)
    if "cluster" in instruction.modifiers:
        raise decoder.unsupported()
    operands = decoder.operands(3, 4)[1:-1] if "red" in instruction.modifiers else decoder.operands(1, 2)
    numbers = _known_operand(lanes, decoder, operands[0], "a barrier's number") % 16
    if len(operands) == 1:
        return numbers, np.broadcast_to(WARP * lanes.machine.batch.warps_per_block, lanes.count)
    return numbers, _known_operand(lanes, decoder, operands[1], "a barrier's count of threads")


@decodes("bar", "barrier")
def _barrier(decoder: Decoder) -> Step:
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
        teams = lanes.blocks * 16 + barrier_of(lanes, decoder.instruction)[0]
        write(lanes, fold_teams(decoder, op, votes, teams))

    return step


@decodes("membar", "fence")
def _fence(decoder: Decoder) -> Step:
    if decoder.take("proxy", "mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"):
        decoder.modifiers.clear()
        return do_nothing
    only_acquires = decoder.take("sc", "acq_rel", "acquire", "release") == "acquire"
    block_only = decoder.require(*SCOPES, "gl") == "cta"
    return do_nothing if only_acquires else lambda lanes: lanes.machine.ordering.fence(lanes.index, block_only)
