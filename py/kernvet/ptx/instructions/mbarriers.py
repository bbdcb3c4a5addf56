"""`mbarrier`. Nothing here blocks: a wait that fails is in a polling loop, which lets other lanes run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, known
from kernvet.ptx.instructions.moves import SCOPES
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import Immediate, Operand
from kernvet.ptx.simt import clusters
from kernvet.ptx.simt.grid import BLOCK_SHIFT, Batch
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.ptx.sync.phases import PhasedBarrier
from kernvet.spec.dtypes import PRED, S64, U16, U32, U64, Array
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided

# What a valid object holds in shared memory. Every use reads it, so using one in a race with `init` is a race.
_VALID = constant(0x7265_6972_7261_626D, U64)
_MAX_COUNT = (1 << 20) - 1
# The state that an arrival returns has the phase above this bit, and the pending count below.
_PHASE_SHIFT = 32


class _Objects:
    def __init__(self, batch: Batch) -> None:
        # By block and address.
        self.live: dict[tuple[int, int], PhasedBarrier] = {}
        # By address, its place in a clock.
        self.numbers: dict[int, int] = {}


class _Meeting(NamedTuple):
    """The lanes, as positions, that an instruction brings to one object."""

    barrier: PhasedBarrier
    positions: Array


class _Operation:
    """What all forms share: the modifiers, and finding each lane's object."""

    def __init__(self, decoder: Decoder, pointer: Operand, is_relaxed: bool = False) -> None:
        self.decoder = decoder
        self.instruction = decoder.instruction
        decoder.take("b64")
        decoder.take("shared", "shared::cta", "shared::cluster")
        decoder.take(*SCOPES)
        self.is_relaxed = decoder.take("relaxed", "acquire", "release") == "relaxed" or is_relaxed
        self.addresses = decoder.addresses(pointer)
        self.access = Access(decoder.instruction, "shared", 8)
        # In `cuda::pipeline`, one lane invalidates an mbarrier for its warp with no `__syncwarp`.
        self._use = Access(decoder.instruction, "shared", 8, kind=order.OF_WARP, needs_its_block=not self.is_relaxed)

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

    def expect(self, lanes: Lanes, is_sure: bool) -> None:
        if not is_sure:
            lanes.machine.note_unsure("a thread may meet this mbarrier in another phase", self.instruction)

    def meetings(self, lanes: Lanes, rank: Array | int | None = None) -> Iterator[_Meeting]:
        """With a `rank`, at the same address in that block of the cluster."""
        self.check_unconditional(lanes)
        machine, blocks, addresses = lanes.machine, lanes.blocks, clusters.mapped(self.addresses(lanes), rank)
        held, certain = machine.domain.known(load(lanes, self._use, addresses)[0])
        if machine.cluster_size > 1:
            blocks, addresses = machine.clusters.owners(blocks, addresses)
        objects, keys = machine.state(_Objects).live, blocks << 32 | addresses
        order = np.argsort(keys, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            barrier = objects.get(divmod(int(keys[positions[0]]), 1 << 32))
            if barrier is None or not (certain & (held == _VALID))[positions % len(held)].all():
                message = "an mbarrier is used while it is not initialised"
                raise self.decoder.refuse(lanes, keys == keys[positions[0]], Kind.UNINITIALIZED_READ, message)
            yield _Meeting(barrier, positions)

    def take_part(self, lanes: Lanes, meeting: _Meeting, releases: bool = True, counts: bool = True) -> None:
        machine, threads = lanes.machine, lanes.threads[meeting.positions]
        released = knew = machine.ordering.release_together(threads) if machine.judges_order else 0
        if self.is_relaxed:
            released = int(machine.ordering.clocks.totals(machine.fences.released_by(threads)[0])[0]) if releases else 0
        self.expect(lanes, meeting.barrier.take_part(threads, released, knew * counts))

    def advance(self, lanes: Lanes, barrier: PhasedBarrier) -> None:
        machine, phase = lanes.machine, barrier.phase
        self.expect(
            lanes, barrier.advance_if_complete(order.WARPGROUP_LEVEL if machine.has_products else order.WARP_LEVEL)
        )
        machine.table.changes += barrier.phase != phase

    def arrive(
        self, lanes: Lanes, meeting: _Meeting, counts: Array, drops: bool = False, releases: bool = True
    ) -> Array:
        """Returns each lane's state. More lanes may come than the phase has room for: the rest are in the next."""
        barrier, states, done = meeting.barrier, np.empty(len(counts), S64), 0
        while done < len(counts):
            totals = np.cumsum(counts[done:])
            fitting = int(np.searchsorted(totals, barrier.pending, side="right"))
            if not fitting:
                faulty = np.arange(lanes.count) == meeting.positions[done]
                message = "more threads arrive at an mbarrier than its phase expects"
                raise self.decoder.refuse(lanes, faulty, Kind.BARRIER_DIVERGENCE, message)
            self.expect(lanes, fitting == len(counts))
            these = slice(done, done + fitting)
            self.take_part(lanes, _Meeting(barrier, meeting.positions[these]), releases)
            states[these] = barrier.phase << _PHASE_SHIFT | barrier.pending - totals[:fitting] + counts[these]
            arrived = int(totals[fitting - 1])
            barrier.pending -= arrived
            barrier.expected -= arrived if drops else 0
            self.advance(lanes, barrier)
            done += fitting
        return states

    def attach(self, lanes: Lanes, meeting: _Meeting, queue: int, first: int) -> None:
        """The current phase waits for the lanes' operations from this time on, and releases them alone."""
        what = queue | order.BY_MBARRIER | meeting.barrier.key << order.MBARRIER_SHIFT
        lanes.machine.ordering.add_events(lanes.threads[meeting.positions], what, first)
        meeting.barrier.expect_copies()


def _initialize(decoder: Decoder) -> Step:
    pointer, count = decoder.operands(2)
    operation = _Operation(decoder, pointer)
    read_counts = operation.counts(count, least=1)

    def step(lanes: Lanes) -> None:
        operation.check_unconditional(lanes)
        machine, addresses, counts = lanes.machine, operation.addresses(lanes), read_counts(lanes)
        store(lanes, operation.access, addresses, 0, [_VALID])
        objects = machine.state(_Objects)
        for block, address, expected in np.unique(np.stack([lanes.blocks, addresses, counts], 1), axis=0).tolist():
            if (block, address) in objects.live:
                machine.note_unsure("an mbarrier is initialised twice, perhaps in a race", decoder.instruction)
            if (number := objects.numbers.setdefault(address, len(objects.numbers))) >> BLOCK_SHIFT:
                raise decoder.unsupported(f"a block with over {1 << BLOCK_SHIFT:,} mbarriers")
            in_grid = machine.batch.first_block + block
            objects.live[block, address] = PhasedBarrier(machine.ordering, in_grid, number, expected)

    return step


def _invalidate(decoder: Decoder) -> Step:
    operation = _Operation(decoder, decoder.operands(1)[0])

    def step(lanes: Lanes) -> None:
        operation.check_unconditional(lanes)
        addresses, objects = operation.addresses(lanes), lanes.machine.state(_Objects).live
        store(lanes, operation.access, addresses, 0, [constant(0, U64)])
        for key in zip(lanes.blocks.tolist(), addresses.tolist(), strict=True):
            objects.pop(key, None)

    return step


def _arrive(decoder: Decoder, drops: bool) -> Step:
    target, pointer, *rest = decoder.operands(2, 3)
    form = decoder.take("expect_tx", "noComplete")
    operation, write = _Operation(decoder, pointer), decoder.writer(target, S64)
    read_operand = operation.counts(rest[0] if rest else Immediate(1), least=0 if form == "expect_tx" else 1)

    def step(lanes: Lanes) -> None:
        states, operands = np.empty(lanes.count, S64), read_operand(lanes)
        for meeting in operation.meetings(lanes):
            counts, phase = operands[meeting.positions], meeting.barrier.phase
            if form == "expect_tx":
                meeting.barrier.bytes_due += int(counts.sum())
                counts = np.ones_like(counts)
            states[meeting.positions] = operation.arrive(lanes, meeting, counts, drops)
            if form == "noComplete" and meeting.barrier.phase != phase:
                faulty = np.arange(lanes.count) == meeting.positions[-1]
                raise decoder.refuse(lanes, faulty, Kind.UNDEFINED_VALUE, "a `.noComplete` arrival ends its phase")
        write(lanes, states)

    return step


def _count_bytes(decoder: Decoder, sign: int) -> Step:
    pointer, count = decoder.operands(2)
    operation = _Operation(decoder, pointer, is_relaxed=True)
    read_counts = operation.counts(count, least=0)

    def step(lanes: Lanes) -> None:
        counts = read_counts(lanes)
        for meeting in operation.meetings(lanes):
            operation.take_part(lanes, meeting, counts=sign < 0)
            meeting.barrier.expect_arrival_after(lanes.threads[meeting.positions], sign > 0)
            meeting.barrier.bytes_due += sign * int(counts[meeting.positions].sum())
            operation.advance(lanes, meeting.barrier)

    return step


def _test(decoder: Decoder, may_suspend: bool) -> Step:
    target, pointer, awaited, *_ = decoder.operands(3, 4) if may_suspend else decoder.operands(3)
    by_parity, operation = decoder.take("parity"), _Operation(decoder, pointer)
    write, read = decoder.writer(target, PRED), decoder.reader(awaited, U32 if by_parity else S64)
    is_polled = decoder.instruction in decoder.flow.polls or decoder.analyses.uses.leads_to_poll(decoder.instruction)

    def step(lanes: Lanes) -> None:
        machine = lanes.machine
        operands = np.broadcast_to(known(lanes, read(lanes), "an mbarrier's phase").astype(S64), lanes.count)
        is_over, seen = np.zeros(lanes.count, PRED), np.zeros((2, lanes.count), np.int32)
        for barrier, positions in operation.meetings(lanes):
            own = operands[positions]
            phases_ago = (barrier.phase - own) % 2 if by_parity else barrier.phase - (own >> _PHASE_SHIFT)
            operation.expect(lanes, bool((phases_ago <= 1).all()))
            passing = positions[phases_ago > 0]
            if not (is_polled or (len(passing) == len(positions) and barrier.have_seen(lanes.threads[passing], 1))):
                machine.note_unsure("whether this test succeeds depends on timing", decoder.instruction)
            if len(passing):
                is_over[passing], seen[0, passing] = True, barrier.completed
                operation.expect(lanes, barrier.see_end(lanes.threads[passing], bool(by_parity)))
        if machine.judges_order:
            machine.fences.observe(lanes.threads, seen, not operation.is_relaxed, is_narrow=True)
        write(lanes, is_over)

    return step


def arrive_after_copies(decoder: Decoder) -> Step:
    """`cp.async.mbarrier.arrive`. Without `.noinc` it adds one to the pending count first, and so changes nothing."""
    decoder.require("arrive")
    counts, operation = decoder.take("noinc"), _Operation(decoder, decoder.operands(1)[0], is_relaxed=True)

    def arrive(lanes: Lanes) -> None:
        for meeting in operation.meetings(lanes):
            operation.attach(lanes, meeting, order.COPIES, 0)
            if counts:
                operation.arrive(lanes, meeting, np.ones(len(meeting.positions), S64), releases=False)
            else:
                operation.take_part(lanes, meeting, releases=False, counts=False)
                meeting.barrier.expect_arrival_after(lanes.threads[meeting.positions], True)

    return arrive


def recipients(decoder: Decoder, mask: Operand | None) -> Callable[[Lanes], Iterator[tuple[Lanes, int | None]]]:
    """For each block that a multicast goes to, the lanes that send to it and its rank. With no mask, all and None."""
    read = None if mask is None else decoder.reader(mask, U16)

    def each(lanes: Lanes) -> Iterator[tuple[Lanes, int | None]]:
        if read is None:
            yield lanes, None
            return
        size = lanes.machine.cluster_size
        masks = np.broadcast_to(known(lanes, read(lanes), "a mask of blocks"), lanes.count).astype(S64)
        if (is_outside := masks >> size != 0).any():
            message = f"a multicast to the blocks {masks[is_outside][0]:#b} goes beyond its cluster of {size}"
            raise decoder.refuse(lanes, is_outside, Kind.OUT_OF_BOUNDS_WRITE, message)
        for rank in range(size):
            if len(senders := np.flatnonzero(masks >> rank & 1)):
                yield lanes.subset(senders), rank if size > 1 else None

    return each


def arrive_after_products(decoder: Decoder) -> Step:
    """`tcgen05.commit`, which arrives once all the thread's products so far are done."""
    decoder.require("mbarrier::arrive::one")
    pointer, *mask = decoder.operands(2 if decoder.take("multicast::cluster") else 1)
    operation, targets = _Operation(decoder, pointer), recipients(decoder, next(iter(mask), None))

    def arrive(lanes: Lanes) -> None:
        for senders, rank in targets(lanes):
            for meeting in operation.meetings(senders, rank):
                operation.attach(senders, meeting, order.PRODUCTS, 0)
                operation.arrive(senders, meeting, np.ones(len(meeting.positions), S64))

    return arrive


def deliver_bytes(
    decoder: Decoder, pointer: Operand, queue: int, in_pairs: bool = False
) -> Callable[[Lanes, Array, int, int | None], None]:
    """What a copy does to its mbarrier, given each lane's number of bytes, the time at which it began, and a rank.

    In pairs, it signals the block of that rank's pair that is on the same side as the mbarrier named.
    """
    operation = _Operation(decoder, pointer, is_relaxed=True)

    def deliver(lanes: Lanes, lengths: Array, start: int, rank: int | None) -> None:
        ranks: Array | int | None = rank
        if in_pairs and rank is not None:
            own = lanes.machine.clusters
            ranks = rank & ~1 | own.ranks[own.owners(lanes.blocks, operation.addresses(lanes))[0]] & 1
        for meeting in operation.meetings(lanes, ranks):
            operation.attach(lanes, meeting, queue, start)
            operation.take_part(lanes, meeting, releases=False)
            meeting.barrier.bytes_due -= int(lengths[meeting.positions].sum())
            operation.advance(lanes, meeting.barrier)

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
            lanes.machine.note_unsure("an mbarrier's pending count depends on timing", decoder.instruction)
            pending(lanes)

        return count_pending
    if action.startswith("arrive"):
        return _arrive(decoder, drops=action == "arrive_drop")
    if action.endswith("_tx"):
        return _count_bytes(decoder, 1 if action == "expect_tx" else -1)
    if action.endswith("_wait"):
        return _test(decoder, may_suspend=action == "try_wait")
    return _initialize(decoder) if action == "init" else _invalidate(decoder)
