"""Which columns of its tensor memory each block holds. An address there is a lane, and below it a column."""

from dataclasses import dataclass, field

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step
from kernvet.ptx.instructions.matrix.fragments import by_warp, require_whole_warps
from kernvet.ptx.memory.access import store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.variables import TENSOR_COLUMNS, TENSOR_LANES
from kernvet.ptx.parse.syntax import Instruction, Operand
from kernvet.ptx.simt.grid import WARP, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.sync.order import OF_WARP, PIPELINED, THREAD_MASK, TIME_SHIFT
from kernvet.spec.dtypes import U32, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided

LANE_SHIFT = 16
COLUMN_MASK = (1 << LANE_SHIFT) - 1
_SIZES = (32, 64, 128, 256, 512)


@dataclass
class _Allocation:
    columns: int
    site: Site
    # By thread and instruction, the record of its last use.
    uses: dict[tuple[int, Instruction], int] = field(default_factory=dict)


class _Allocations:
    def __init__(self, batch: Batch) -> None:
        # By block, and then by first column.
        self.held: list[dict[int, _Allocation]] = [{} for _ in range(batch.blocks)]
        self.may_allocate = [True] * batch.blocks
        # By block, what it has done that its peer must do too.
        self.collective: list[list[Site]] = [[] for _ in range(batch.blocks)]

    def require_peers(self, machine: Machine) -> None:
        blocks = np.arange(len(self.held))
        for even, odd in zip(*(machine.clusters.in_pair(blocks, side).tolist() for side in (0, 1)), strict=True):
            fewer, more = sorted((self.collective[even], self.collective[odd]), key=len)
            if len(fewer) < len(more):
                message = "deadlock: only one block of a pair allocates or frees its tensor memory"
                raise Fault(Finding(kind=Kind.TIMEOUT, message=message, sites=[more[len(fewer)]]))

    def require_none(self) -> None:
        for allocation in (each for held in self.held for each in held.values()):
            message = f"the kernel ends with {allocation.columns} columns of tensor memory still allocated"
            raise Fault(Finding(kind=Kind.CRASH, message=message, sites=[allocation.site]))


def sides_of(decoder: Decoder, lanes: Lanes) -> tuple[int | None, ...]:
    """The blocks that an instruction works on: both of a pair, or None for the lane's own."""
    if "cta_group::2" not in decoder.instruction.modifiers:
        return (None,)
    if lanes.machine.cluster_size % 2:
        message = f"a cluster of {lanes.machine.cluster_size} has no pairs of blocks"
        raise decoder.refuse(lanes, np.ones(lanes.count, bool), Kind.CRASH, message)
    return 0, 1


def addresses_of(
    decoder: Decoder, lanes: Lanes, rows: Array, columns: Array, kind: int, side: int | None = None
) -> Array:
    """Of the cells at these lanes and columns, which have a row for each of `lanes` and must be allocated.

    `kind` tells when the use is over, for a later `dealloc`.
    """
    machine = lanes.machine
    time, state = machine.ordering.stamp(decoder.instruction, kind), machine.state(_Allocations)
    lows, highs = (bound(columns.reshape(lanes.count, -1), 1).tolist() for bound in (np.min, np.max))
    blocks = lanes.blocks if side is None else machine.clusters.in_pair(lanes.blocks, side)
    for at, (block, thread) in enumerate(zip(blocks.tolist(), lanes.threads.tolist(), strict=True)):
        held = (
            each for start, each in state.held[block].items() if start <= lows[at] <= highs[at] < start + each.columns
        )
        if (allocation := next(held, None)) is None:
            message = f"columns {lows[at]} to {highs[at]} of tensor memory are used, and are not allocated"
            raise decoder.refuse(
                lanes,
                np.arange(lanes.count) == at,
                Kind.USE_AFTER_FREE if not state.held[block] else Kind.OUT_OF_BOUNDS_READ,
                message,
            )
        allocation.uses[thread, decoder.instruction] = time << TIME_SHIFT | thread
    assert rows.max() < TENSOR_LANES
    return np.asarray(machine.variables.tensor_memory.base + 4 * (rows * TENSOR_COLUMNS + columns))


def _leaders(decoder: Decoder, lanes: Lanes, *operands: Operand) -> list[tuple[Lanes, list[int]]]:
    """The first lane of each warp, with the operands that its warp agrees on."""
    if lanes.machine.path is not None:
        raise Undecided(
            "tensor memory is managed under a condition that depends on data", str(decoder.instruction.place)
        )
    require_whole_warps(decoder, lanes)
    if len(sides_of(decoder, lanes)) > 1 and operands:
        machine, state = lanes.machine, lanes.machine.state(_Allocations)
        machine.final_checks[_Allocations.require_peers] = lambda: state.require_peers(machine)
        for block, thread in zip(lanes.blocks[::WARP].tolist(), lanes.threads[::WARP].tolist(), strict=True):
            state.collective[block].append(machine.site("executes", decoder.instruction, thread))
    values = [by_warp(decoder, lanes, decoder.reader(each, U32)(lanes), "an operand").tolist() for each in operands]
    return [(lanes.subset(np.array([at * WARP])), [each[at] for each in values]) for at in range(lanes.count // WARP)]


def _refuse(decoder: Decoder, leader: Lanes, kind: Kind, message: str) -> Undecided:
    return decoder.refuse(leader, np.ones(1, bool), kind, message)


def allocate(decoder: Decoder) -> Step:
    decoder.take("shared::cta")
    decoder.require("b32")
    pointer, count = decoder.operands(2)
    target, access = decoder.addresses(pointer), Access(decoder.instruction, "shared", 4, kind=OF_WARP | PIPELINED)

    def step(lanes: Lanes) -> None:
        machine, state = lanes.machine, lanes.machine.state(_Allocations)
        machine.final_checks[_Allocations] = state.require_none
        for leader, (columns,) in _leaders(decoder, lanes, count):
            held = state.held[block := int(leader.blocks[0])]
            if columns not in _SIZES:
                raise _refuse(decoder, leader, Kind.CRASH, f"{columns} columns are no power of two from 32 to 512")
            if not state.may_allocate[block]:
                raise _refuse(decoder, leader, Kind.CRASH, "a block allocates after it has given up its permit")
            taken = {at for start, each in held.items() for at in range(start, start + each.columns)}
            start = next(
                (at for at in range(0, TENSOR_COLUMNS, columns) if taken.isdisjoint(range(at, at + columns))), None
            )
            if start is None:
                message = f"deadlock: a block that holds {len(taken)} columns of tensor memory waits for {columns} more"
                raise _refuse(decoder, leader, Kind.TIMEOUT, message)
            held[start] = _Allocation(columns, machine.site("allocates", decoder.instruction, int(leader.threads[0])))
            store(leader, access, target(leader), 0, [np.array([start], U32)])

    return step


def free(decoder: Decoder) -> Step:
    decoder.require("b32")
    operands = decoder.operands(2)

    def step(lanes: Lanes) -> None:
        for leader, (start, columns) in _leaders(decoder, lanes, *operands):
            allocation = lanes.machine.state(_Allocations).held[int(leader.blocks[0])].pop(start, None)
            if allocation is None or allocation.columns != columns:
                message = f"{columns} columns of tensor memory are freed at {start:#x}, where no such allocation starts"
                raise _refuse(decoder, leader, Kind.CRASH, message)
            _require_unused(lanes.machine, allocation, decoder.instruction, int(leader.threads[0]))

    return step


def _require_unused(machine: Machine, allocation: _Allocation, instruction: Instruction, thread: int) -> None:
    records = np.array(list(allocation.uses.values()), np.int64)
    if machine.judges_order and (late := records[~machine.ordering.precede(records, np.array(thread))].tolist()):
        used = machine.site("uses", machine.ordering.instruction_of(late[0]), late[0] & THREAD_MASK)
        message = "race on tensor memory, which is freed while it may be in use"
        raise Fault(Finding(kind=Kind.RACE, message=message, sites=[used, machine.site("frees", instruction, thread)]))


def relinquish(decoder: Decoder) -> Step:
    decoder.operands(0)

    def step(lanes: Lanes) -> None:
        for leader, _ in _leaders(decoder, lanes):
            lanes.machine.state(_Allocations).may_allocate[int(leader.blocks[0])] = False

    return step
