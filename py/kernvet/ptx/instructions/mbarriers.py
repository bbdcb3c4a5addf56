"""`mbarrier`. Nothing here blocks: a wait that fails is in a polling loop, which lets other lanes run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, known
from kernvet.ptx.instructions.moves import SCOPES
from kernvet.ptx.memory.access import Access, load, store
from kernvet.ptx.parse.syntax import Immediate, Operand
from kernvet.ptx.simt.grid import WARP, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.phases import Cargo, PhasedBarrier
from kernvet.spec.dtypes import PRED, S64, U32, U64, Array
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided

# What a valid object holds in shared memory. Every use reads it, so using one in a race with `init` is a race.
_VALID = constant(0x7265_6972_7261_626D, U64)
_MAX_COUNT = (1 << 20) - 1
# The state that an arrival returns has the phase above this bit, and the pending count below.
_PHASE_SHIFT = 32


def _objects(batch: Batch) -> dict[tuple[int, int], PhasedBarrier]:
    """By block and address."""
    return {}


@dataclass(frozen=True)
class _Meeting:
    """The lanes, as positions, that an instruction brings to one object, and their warps in its block."""

    barrier: PhasedBarrier
    positions: Array
    warps: Array


class _Operation:
    """What all forms share: the modifiers, and finding each lane's object."""

    def __init__(self, decoder: Decoder, pointer: Operand) -> None:
        self.decoder = decoder
        self.instruction = decoder.instruction
        decoder.take("b64")
        decoder.take("shared", "shared::cta", "shared::cluster")
        decoder.take(*SCOPES)
        self._is_relaxed = decoder.take("relaxed", "acquire", "release") == "relaxed"
        self.addresses = decoder.addresses(pointer)
        self.access = Access(decoder.instruction, "shared", 8)

    def counts(self, operand: Operand, least: int) -> Callable[[Lanes], Array]:
        read = self.decoder.reader(operand, U32)

        def checked(lanes: Lanes) -> Array:
            counts = np.broadcast_to(known(lanes, read(lanes), "an mbarrier's count").astype(S64), lanes.count)
            if (wrong := (counts < least) | (counts > _MAX_COUNT)).any():
                message = f"an mbarrier's count must be from {least} to {_MAX_COUNT:,}, and is {counts[wrong][0]:,}"
                raise self.decoder.refuse(lanes, wrong, Kind.UNDEFINED_VALUE, message)
            return counts

        return checked

    def check_unconditional(self, lanes: Lanes) -> None:
        if lanes.machine.path is not None:
            raise Undecided("an mbarrier is used under a condition that depends on data", str(self.instruction.place))

    def meetings(self, lanes: Lanes) -> Iterator[_Meeting]:
        self.check_unconditional(lanes)
        machine, addresses = lanes.machine, self.addresses(lanes)
        held, certain = machine.domain.known(load(lanes, self.access, addresses)[0])
        if (invalid := (held != _VALID) | ~certain).any():
            message = "an mbarrier is used while it is not initialised"
            raise self.decoder.refuse(lanes, invalid, Kind.UNINITIALIZED_READ, message)
        objects, keys = machine.state(_objects), lanes.blocks << 32 | addresses
        order = np.argsort(keys, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            warps = np.flatnonzero(np.bincount(lanes.warps[positions] % machine.batch.warps_per_block))
            yield _Meeting(objects[divmod(int(keys[positions[0]]), 1 << 32)], positions, warps)

    def note_generosity(self, lanes: Lanes, positions: Array, warps: Array) -> None:
        """Order is kept by warp, so one lane orders its whole warp. A relaxed form orders as the others do."""
        if self._is_relaxed:
            lanes.machine.doubt("races cannot be ruled out where an mbarrier is relaxed", self.instruction)
        if len(positions) < WARP * len(warps):
            reason = "races cannot be ruled out where only some lanes of a warp use an mbarrier"
            lanes.machine.doubt(reason, self.instruction)

    def release(self, lanes: Lanes, meeting: _Meeting, cargo: Cargo) -> None:
        self.note_generosity(lanes, meeting.positions, meeting.warps)
        meeting.barrier.release(meeting.warps, self.instruction)
        own = lanes.index[meeting.positions]
        for transfer, entries in cargo:
            nearby = entries[slice(*np.searchsorted(transfer.lanes[entries], (own[0], own[-1] + 1)))]
            meeting.barrier.cargo.append((transfer, nearby[np.isin(transfer.lanes[nearby], own)]))

    def arrive(self, lanes: Lanes, meeting: _Meeting, counts: Array, cargo: Cargo, drops: bool = False) -> Array:
        """Returns each lane's state. More lanes may come than the phase has room for: the rest are in the next."""
        barrier, states, done = meeting.barrier, np.empty(len(counts), S64), 0
        while done < len(counts):
            totals = np.cumsum(counts[done:])
            fitting = int(np.searchsorted(totals, barrier.pending, side="right"))
            if not fitting:
                faulty = np.arange(lanes.count) == meeting.positions[done]
                message = "more threads arrive at an mbarrier than its phase expects"
                raise self.decoder.refuse(lanes, faulty, Kind.BARRIER_DIVERGENCE, message)
            if fitting < len(counts):
                barrier.doubt_phase(self.instruction)
            self.release(lanes, meeting, cargo)
            these = slice(done, done + fitting)
            states[these] = barrier.phase << _PHASE_SHIFT | barrier.pending - totals[:fitting] + counts[these]
            arrived = int(totals[fitting - 1])
            barrier.pending -= arrived
            barrier.expected -= arrived if drops else 0
            barrier.advance_if_complete(self.instruction)
            done += fitting
        return states


def _initialize(decoder: Decoder) -> Step:
    pointer, count = decoder.operands(2)
    operation = _Operation(decoder, pointer)
    read_counts = operation.counts(count, least=1)

    def step(lanes: Lanes) -> None:
        operation.check_unconditional(lanes)
        machine, addresses, counts = lanes.machine, operation.addresses(lanes), read_counts(lanes)
        store(lanes, operation.access, addresses, 0, [_VALID])
        objects = machine.state(_objects)
        for block, address, expected in np.unique(np.stack([lanes.blocks, addresses, counts], 1), axis=0).tolist():
            if (block, address) in objects:
                machine.doubt("an mbarrier is initialised twice, perhaps in a race", decoder.instruction)
            objects[block, address] = PhasedBarrier(machine, block, expected)

    return step


def _invalidate(decoder: Decoder) -> Step:
    operation = _Operation(decoder, decoder.operands(1)[0])

    def step(lanes: Lanes) -> None:
        operation.check_unconditional(lanes)
        addresses, objects = operation.addresses(lanes), lanes.machine.state(_objects)
        store(lanes, operation.access, addresses, 0, [constant(0, U64)])
        for key in zip(lanes.blocks.tolist(), addresses.tolist(), strict=True):
            objects.pop(key, None)

    return step


def _arrive(decoder: Decoder, drops: bool) -> Step:
    target, pointer, *rest = decoder.operands(2, 3)
    expects_bytes = decoder.take("expect_tx", "noComplete") == "expect_tx"
    operation, write = _Operation(decoder, pointer), decoder.writer(target, S64)
    read_operand = operation.counts(rest[0] if rest else Immediate(1), least=0 if expects_bytes else 1)

    def step(lanes: Lanes) -> None:
        states, operands = np.empty(lanes.count, S64), read_operand(lanes)
        for meeting in operation.meetings(lanes):
            counts = operands[meeting.positions]
            if expects_bytes:
                meeting.barrier.bytes_due += int(counts.sum())
                counts = np.ones_like(counts)
            states[meeting.positions] = operation.arrive(lanes, meeting, counts, [], drops)
        write(lanes, states)

    return step


def _count_bytes(decoder: Decoder, sign: int) -> Step:
    pointer, count = decoder.operands(2)
    operation = _Operation(decoder, pointer)
    read_counts = operation.counts(count, least=0)

    def step(lanes: Lanes) -> None:
        counts = read_counts(lanes)
        for meeting in operation.meetings(lanes):
            meeting.barrier.doubt_phase(decoder.instruction)
            meeting.barrier.bytes_due += sign * int(counts[meeting.positions].sum())
            meeting.barrier.advance_if_complete(decoder.instruction)

    return step


def _test(decoder: Decoder, may_suspend: bool) -> Step:
    target, pointer, awaited, *_ = decoder.operands(3, 4) if may_suspend else decoder.operands(3)
    by_parity, operation = decoder.take("parity"), _Operation(decoder, pointer)
    write, read = decoder.writer(target, PRED), decoder.reader(awaited, U32 if by_parity else S64)
    is_polled = decoder.instruction in decoder.flow.polls

    def step(lanes: Lanes) -> None:
        machine = lanes.machine
        if not is_polled:
            machine.depend_on_order(decoder.instruction)
        operands = np.broadcast_to(known(lanes, read(lanes), "an mbarrier's phase").astype(S64), lanes.count)
        is_over = np.zeros(lanes.count, PRED)
        for meeting in operation.meetings(lanes):
            barrier, own = meeting.barrier, operands[meeting.positions]
            phases_ago = (barrier.phase - own) % 2 if by_parity else barrier.phase - (own >> _PHASE_SHIFT)
            if (phases_ago > 1).any():
                barrier.doubt_phase(decoder.instruction)
            if len(passing := meeting.positions[phases_ago > 0]):
                is_over[passing] = True
                warps = np.unique(lanes.warps[passing]) % machine.batch.warps_per_block
                operation.note_generosity(lanes, passing, warps)
                barrier.acquire(warps, decoder.instruction)
        write(lanes, is_over)

    return step


def arrive_after_copies(decoder: Decoder) -> Callable[[Lanes, Cargo], None]:
    """`cp.async.mbarrier.arrive`. Without `.noinc` it adds one to the pending count first, and so changes nothing."""
    decoder.require("arrive")
    counts, operation = decoder.take("noinc"), _Operation(decoder, decoder.operands(1)[0])

    def arrive(lanes: Lanes, cargo: Cargo) -> None:
        lanes.machine.doubt("races cannot be ruled out where copies arrive at an mbarrier", decoder.instruction)
        for meeting in operation.meetings(lanes):
            if counts:
                operation.arrive(lanes, meeting, np.ones(len(meeting.positions), S64), cargo)
            else:
                operation.release(lanes, meeting, cargo)

    return arrive


def deliver_bytes(decoder: Decoder, pointer: Operand) -> Callable[[Lanes, Array, Cargo], None]:
    """What a bulk copy does to its mbarrier, given each lane's number of bytes."""
    operation = _Operation(decoder, pointer)

    def deliver(lanes: Lanes, lengths: Array, cargo: Cargo) -> None:
        lanes.machine.doubt("races cannot be ruled out where copies arrive at an mbarrier", decoder.instruction)
        for meeting in operation.meetings(lanes):
            operation.release(lanes, meeting, cargo)
            meeting.barrier.bytes_due -= int(lengths[meeting.positions].sum())
            meeting.barrier.advance_if_complete(decoder.instruction)

    return deliver


@decodes("mbarrier")
def _mbarrier(decoder: Decoder) -> Step:
    action = decoder.require(
        "init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait", "pending_count"
    )
    if action == "pending_count":
        decoder.require("b64")
        pending = decoder.computes(lambda state: decoder.resize(state, U32), U32, U64)

        def count_pending(lanes: Lanes) -> None:
            lanes.machine.depend_on_order(decoder.instruction)
            pending(lanes)

        return count_pending
    if action.startswith("arrive"):
        return _arrive(decoder, drops=action == "arrive_drop")
    if action.endswith("_tx"):
        return _count_bytes(decoder, 1 if action == "expect_tx" else -1)
    if action.endswith("_wait"):
        return _test(decoder, may_suspend=action == "try_wait")
    return _initialize(decoder) if action == "init" else _invalidate(decoder)
