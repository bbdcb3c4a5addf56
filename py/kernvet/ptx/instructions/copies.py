"""`cp.async`, and its bulk and tensor forms."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions import mbarriers
from kernvet.ptx.instructions.bulk_reductions import Reduction
from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.floating import element_of
from kernvet.ptx.instructions.moves import take_hints
from kernvet.ptx.instructions.runs import load_runs, regroup, store_runs
from kernvet.ptx.instructions.tensor_maps import CHUNK, Boxes
from kernvet.ptx.loop import copies
from kernvet.ptx.loop.traces import Trace
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.tensor_map import ELEMENT_TYPES
from kernvet.ptx.parse.syntax import TYPES, Negated, Operand, Register
from kernvet.ptx.simt import clusters
from kernvet.ptx.simt.columns import blend
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.spec.dtypes import PRED, U8, U32, Array
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.values.domain import Value

_MAX_BULK_BYTES = 1 << 18
# Copies, to the block of this rank if there is one, and returns each lane's number of bytes.
_Mover = Callable[[Lanes, int | None], Array]


class GroupEvents(Lowered):
    """Commits a group of a queue, or waits for all but the latest few, or both. Each event is as in `add_events`."""

    def __init__(self, decoder: Decoder, *events: tuple[int, int]) -> None:
        self._place, self._events = decoder.instruction.place, events

    def __call__(self, lanes: Lanes) -> None:
        if lanes.machine.path is not None and lanes.machine.judges_order:
            reason = "asynchronous operations are committed or waited for under a condition that depends on data"
            raise Undecided(reason, str(self._place))
        for what, groups_left in self._events:
            lanes.machine.ordering.add_events(lanes.threads, what, 0, groups_left)

    def lower(self, trace: Trace, registers: Lanes) -> None:
        for what, groups_left in self._events:
            trace.emit((copies.commit_or_wait, copies.commit_or_wait), access=what, immediate=groups_left)


def commit(decoder: Decoder, queue: int) -> GroupEvents:
    decoder.operands(0)
    return GroupEvents(decoder, (queue | order.COMMIT, -1))


def wait(decoder: Decoder, queue: int) -> GroupEvents:
    groups_left = decoder.integer(decoder.operands(1)[0])
    if groups_left < 0:
        raise decoder.malformed("a negative number of groups")
    return GroupEvents(decoder, (queue, groups_left))


class _Copy:
    """Moves `length` bytes for each lane."""

    def __init__(self, decoder: Decoder, spaces: tuple[str, str], length: int, queue: int) -> None:
        self._queue = queue
        self._decoder = decoder
        self._target_space, self._source_space = spaces
        self._length = length

    def __call__(self, lanes: Lanes, targets: Array, sources: Array, present: Array) -> None:
        """Only the first `present` bytes are read. The rest are zeros."""
        decoder, size = self._decoder, self._word_size(lanes, sources, targets)
        if (present == self._length).all():
            runs = self._read(lanes, sources, self._length, size)
        else:
            shape = (lanes.count, self._length // size)
            runs = np.zeros(shape, f"u{size}")
            for length in np.unique(present[present > 0]).tolist():
                which = np.flatnonzero(present == length)
                part = self._read(lanes.subset(which), sources[which], length, size)
                runs = blend(decoder.domain, runs, which, part, shape)
        store_runs(decoder, lanes, self._access(self._target_space, self._length, size), targets, runs)

    def clipped(self, lanes: Lanes, targets: Array, sources: Array, present: Array) -> None:
        """Only the first `present` bytes are written."""
        decoder, size = self._decoder, self._word_size(lanes, sources, targets)
        for length in np.unique(present[present > 0]).tolist():
            which, unit = np.flatnonzero(present == length), min(size, length & -length)
            some = lanes.subset(which)
            runs = load_runs(decoder, some, self._access(self._source_space, length, unit), sources[which])
            store_runs(decoder, some, self._access(self._target_space, length, unit), targets[which], runs)

    def _word_size(self, lanes: Lanes, sources: Array, targets: Array) -> int:
        """That of the buffer's elements, so that abstract ones stay whole."""
        if self._decoder.domain.is_real:
            return min(8, self._length)
        region = lanes.machine.addresses.find(int((sources if self._source_space == "global" else targets)[0]))
        return min(region.item_size, self._length) if region is not None and region.buffer else 4

    def _access(self, space: str, length: int, size: int) -> Access:
        return Access(self._decoder.instruction, space, size, length // size, self._queue, alignment=self._length)

    def _read(self, lanes: Lanes, sources: Array, length: int, size: int) -> Value:
        decoder, unit = self._decoder, min(size, length & -length)
        runs = load_runs(decoder, lanes, self._access(self._source_space, length, unit), sources)
        if length < self._length:
            zeros = np.zeros((lanes.count, (self._length - length) // unit), runs.dtype)
            runs = decoder.domain.rearrange(lambda *cells: np.concatenate(cells, 1), runs, zeros)
        return regroup(decoder, runs, size)


def _is_predicate(operand: Operand) -> bool:
    return isinstance(operand, Negated) or (isinstance(operand, Register) and operand.dtype == PRED)


class _PlainCopy(Lowered):
    def __init__(self, decoder: Decoder) -> None:
        decoder.require("shared", "shared::cta")
        decoder.require("global")
        policies = take_hints(decoder)
        operands = decoder.operands(3 + policies, 4 + policies)
        self._decoder, self._pointers, self._length = decoder, operands[:2], decoder.integer(operands[2])
        self._target, self._source = map(decoder.addresses, self._pointers)
        if self._length not in (4, 8, 16):
            raise decoder.malformed("a size that is not 4, 8 or 16")
        self._copy = _Copy(decoder, ("shared", "global"), self._length, order.COPIES)
        self._is_switch = _is_predicate(limit := operands[len(operands) - policies - 1])
        self._read_limit = decoder.reader(limit, PRED if self._is_switch else U32)

    def _present(self, lanes: Lanes) -> Value:
        limit, select = self._read_limit(lanes), self._decoder.domain.select
        return select(limit, constant(0, U32), constant(self._length, U32)) if self._is_switch else limit

    def __call__(self, lanes: Lanes) -> None:
        present = np.broadcast_to(known(lanes, self._present(lanes), "the size of a copy"), lanes.count)
        if (too_long := present > self._length).any():
            message = f"a copy of {self._length} bytes is told that its source has {present[too_long][0]}"
            raise self._decoder.refuse(lanes, too_long, Kind.UNDEFINED_VALUE, message)
        self._copy(lanes, self._target(lanes), self._source(lanes), present)

    def lower(self, trace: Trace, registers: Lanes) -> None:
        (target, to), (source, start) = map(self._decoder.address, self._pointers)
        operands = trace.in_a_row(target(registers)), trace.in_a_row(source(registers)), self._present(registers)
        fields = {"immediate": to, "extra": start, "size": self._length, "access": order.COPIES}
        trace.emit((copies.copy, copies.copy), operands, (), None, True, **fields)


def _move_bytes(decoder: Decoder, spaces: tuple[str, str], queue: int, operands: tuple[Operand, ...]) -> _Mover:
    reduce = Reduction(decoder) if decoder.take("reduce") else None
    dtype = U8 if reduce is None else element_of(decoder.require(*TYPES))
    target, source = (decoder.addresses(operand) for operand in operands[:2])
    read_length, copy = decoder.reader(operands[2], U32), _Copy(decoder, spaces, CHUNK, queue)

    def move(lanes: Lanes, rank: int | None) -> Array:
        lengths = np.broadcast_to(known(lanes, read_length(lanes), "the size of a copy"), lanes.count).astype(np.int64)
        if (ragged := lengths % CHUNK != 0).any():
            message = f"a bulk copy of {lengths[ragged][0]} bytes, which is not a multiple of {CHUNK}"
            raise decoder.refuse(lanes, ragged, Kind.MISALIGNED_ACCESS, message)
        # A longer copy leaves shared memory within this many bytes, which is reported below.
        units = np.minimum(lengths, _MAX_BULK_BYTES) // CHUNK
        owners = np.repeat(np.arange(lanes.count), units)
        if len(owners):
            offsets = (np.arange(len(owners)) - (np.cumsum(units) - units)[owners]) * CHUNK
            targets, sources = (addresses(lanes)[owners] + offsets for addresses in (target, source))
            if reduce:
                reduce(lanes.subset(owners), targets, sources, np.full(len(owners), CHUNK), dtype)
            else:
                copy(lanes.subset(owners), clusters.mapped(targets, rank), sources, constant(CHUNK, U32))
        return lengths

    return move


def _move_boxes(decoder: Decoder, spaces: tuple[str, str], queue: int, operands: tuple[Operand, ...]) -> _Mover:
    """What lies outside the tensor is read as zeros, and is not written."""
    decoder.take("tile")
    reduce = Reduction(decoder) if decoder.take("reduce") else None
    rank, loads = decoder.choose({f"{rank}d": rank for rank in range(1, 6)}), spaces[0] == "shared"
    boxes, copy = Boxes(decoder, rank, operands[loads], operands[not loads]), _Copy(decoder, spaces, CHUNK, queue)

    def move(lanes: Lanes, rank: int | None) -> Array:
        owners, in_tensor, in_shared, present, types = boxes(lanes)
        if reduce:
            for number in np.unique(types).tolist():
                own = types == number
                reduce(lanes.subset(owners[own]), in_tensor[own], in_shared[own], present[own], ELEMENT_TYPES[number])
        elif loads:
            copy(lanes.subset(owners), clusters.mapped(in_shared, rank), in_tensor, present)
        else:
            copy.clipped(lanes.subset(owners), in_tensor, in_shared, present)
        return np.bincount(owners) * CHUNK

    return move


def _bulk_copy(decoder: Decoder) -> Step:
    if any(modifier.startswith(("im2col", "tile::", "cp_mask")) for modifier in decoder.modifiers):
        raise decoder.unsupported()
    names = ("shared::cluster", "shared::cta", "global")
    target_space, source_space = (decoder.require(*names).partition("::")[0] for _ in range(2))
    signals = decoder.require("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    count, mover = (2, _move_boxes) if decoder.take("tensor") else (3, _move_bytes)
    in_pairs = decoder.take("cta_group::1", "cta_group::2") == "cta_group::2"
    is_multicast = bool(decoder.take("multicast::cluster"))
    operands = decoder.operands(count + signals + is_multicast + take_hints(decoder))
    recipients = mbarriers.recipients(decoder, operands[count + signals] if is_multicast else None)
    move = mover(decoder, (target_space, source_space), order.SIGNALLED if signals else order.BULK_COPIES, operands)
    signal = mbarriers.deliver_bytes(decoder, operands[count], order.SIGNALLED, in_pairs) if signals else None

    def step(lanes: Lanes) -> None:
        for senders, rank in recipients(lanes):
            send(senders, rank)

    def send(lanes: Lanes, rank: int | None) -> None:
        start, lengths = lanes.machine.ordering.synchronize(), move(lanes, rank)
        if signal is not None:
            signal(lanes, lengths, start, rank)
        elif lanes.machine.path is None and lanes.machine.judges_order and lengths.any():
            time = lanes.machine.ordering.stamp(decoder.instruction, order.BULK_COPIES)
            lanes.machine.bulk_stores |= dict.fromkeys(lanes.threads.tolist(), time)

    return step


def _bulk(decoder: Decoder) -> Step:
    if decoder.take("prefetch"):
        decoder.modifiers.clear()
        return do_nothing
    if decoder.take("commit_group"):
        return commit(decoder, order.BULK_COPIES)
    if decoder.take("wait_group"):
        return wait(decoder, order.BULK_COPIES | order.READS_ONLY * bool(decoder.take("read")))
    return _bulk_copy(decoder)


@decodes("cp")
def _asynchronous_copy(decoder: Decoder) -> Step:
    decoder.require("async")
    if "reduce" in decoder.modifiers and "bulk_group" not in decoder.modifiers:
        raise decoder.unsupported()
    action = decoder.take("bulk", "commit_group", "wait_group", "wait_all", "mbarrier")
    if action == "bulk":
        return _bulk(decoder)
    if action == "mbarrier":
        return mbarriers.arrive_after_copies(decoder)
    if action == "commit_group":
        return commit(decoder, order.COPIES)
    if action == "wait_group":
        return wait(decoder, order.COPIES)
    if action == "wait_all":
        decoder.operands(0)
        return GroupEvents(decoder, (order.COPIES | order.COMMIT, -1), (order.COPIES, 0))
    return _PlainCopy(decoder)
