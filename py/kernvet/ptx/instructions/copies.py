"""`cp.async`, and its bulk and tensor forms."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.instructions import mbarriers
from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.moves import take_hints
from kernvet.ptx.instructions.runs import load_runs, regroup, store_runs
from kernvet.ptx.instructions.tensor_maps import CHUNK, Boxes
from kernvet.ptx.memory.access import Access
from kernvet.ptx.memory.transfers import Groups, asynchronous, take_issued
from kernvet.ptx.parse.syntax import Negated, Operand, Register
from kernvet.ptx.simt.lanes import Lanes, blend
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.exact import Exact

_MAX_BULK_BYTES = 1 << 18


class _Copies(Groups):
    """The groups of `cp.async`."""


class _BulkCopies(Groups):
    """The groups of `cp.async.bulk`."""


def _groups(decoder: Decoder, lanes: Lanes, kind: type[Groups]) -> Groups:
    if lanes.machine.path is not None:
        reason = "asynchronous operations are committed or waited for under a condition that depends on data"
        lanes.machine.doubt(reason, decoder.instruction)
    groups: Groups = lanes.machine.state(kind)
    return groups


def commit(decoder: Decoder, kind: type[Groups]) -> Step:
    decoder.operands(0)
    return lambda lanes: _groups(decoder, lanes, kind).commit(lanes)


def wait(decoder: Decoder, kind: type[Groups], reads_only: bool = False) -> Step:
    groups_left = decoder.integer(decoder.operands(1)[0])
    if groups_left < 0:
        raise decoder.malformed("a negative number of groups")
    return lambda lanes: _groups(decoder, lanes, kind).wait(lanes, groups_left, reads_only)


def _wait_for_all(decoder: Decoder) -> Step:
    commit_all = commit(decoder, _Copies)

    def step(lanes: Lanes) -> None:
        commit_all(lanes)
        _groups(decoder, lanes, _Copies).wait(lanes, 0)

    return step


class _Copy:
    """Moves `length` bytes for each lane."""

    def __init__(self, decoder: Decoder, spaces: tuple[str, str], length: int) -> None:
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
        store_runs(decoder, lanes, self._access(lanes, self._target_space, self._length, size), targets, runs)

    def clipped(self, lanes: Lanes, targets: Array, sources: Array, present: Array) -> None:
        """Only the first `present` bytes are written."""
        decoder, size = self._decoder, self._word_size(lanes, sources, targets)
        for length in np.unique(present[present > 0]).tolist():
            which, unit = np.flatnonzero(present == length), min(size, length & -length)
            some = lanes.subset(which)
            runs = load_runs(decoder, some, self._access(lanes, self._source_space, length, unit), sources[which])
            store_runs(decoder, some, self._access(lanes, self._target_space, length, unit), targets[which], runs)

    def _word_size(self, lanes: Lanes, sources: Array, targets: Array) -> int:
        """That of the buffer's elements, so that abstract ones stay whole."""
        if isinstance(self._decoder.domain, Exact):
            return min(8, self._length)
        region = lanes.machine.addresses.find(int((sources if self._source_space == "global" else targets)[0]))
        return min(region.item_size, self._length) if region is not None and region.buffer else 4

    def _access(self, lanes: Lanes, space: str, length: int, size: int) -> Access:
        strength = asynchronous(lanes.machine)
        return Access(self._decoder.instruction, space, size, length // size, strength, alignment=self._length)

    def _read(self, lanes: Lanes, sources: Array, length: int, size: int) -> Value:
        decoder, unit = self._decoder, min(size, length & -length)
        runs = load_runs(decoder, lanes, self._access(lanes, self._source_space, length, unit), sources)
        if length < self._length:
            zeros = np.zeros((lanes.count, (self._length - length) // unit), runs.dtype)
            runs = decoder.domain.rearrange(lambda *cells: np.concatenate(cells, 1), runs, zeros)
        return regroup(decoder, runs, size)


def _is_predicate(operand: Operand) -> bool:
    return isinstance(operand, Negated) or (isinstance(operand, Register) and operand.dtype == PRED)


def _copy(decoder: Decoder) -> Step:
    decoder.require("shared", "shared::cta")
    decoder.require("global")
    policies = take_hints(decoder)
    operands = decoder.operands(3 + policies, 4 + policies)
    target, source = (decoder.addresses(operand) for operand in operands[:2])
    if (length := decoder.integer(operands[2])) not in (4, 8, 16):
        raise decoder.malformed("a size that is not 4, 8 or 16")
    copy, limit = _Copy(decoder, ("shared", "global"), length), operands[len(operands) - policies - 1]
    is_switch = _is_predicate(limit)
    read_limit = decoder.reader(limit, PRED if is_switch else U32)

    def step(lanes: Lanes) -> None:
        present = np.broadcast_to(known(lanes, read_limit(lanes), "the size of a copy"), lanes.count)
        if is_switch:
            present = np.where(present, 0, length)
        elif (too_long := present > length).any():
            message = f"a copy of {length} bytes is told that its source has {present[too_long][0]}"
            raise decoder.refuse(lanes, too_long, Kind.UNDEFINED_VALUE, message)
        copy(lanes, target(lanes), source(lanes), present)
        lanes.machine.state(_Copies).add(take_issued(lanes.machine))

    return step


def _move_bytes(decoder: Decoder, spaces: tuple[str, str], operands: tuple[Operand, ...]) -> Callable[[Lanes], Array]:
    """A function that copies, and returns each lane's number of bytes."""
    target, source = (decoder.addresses(operand) for operand in operands[:2])
    read_length, copy = decoder.reader(operands[2], U32), _Copy(decoder, spaces, CHUNK)

    def move(lanes: Lanes) -> Array:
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
            copy(lanes.subset(owners), targets, sources, constant(CHUNK, U32))
        return lengths

    return move


def _move_boxes(decoder: Decoder, spaces: tuple[str, str], operands: tuple[Operand, ...]) -> Callable[[Lanes], Array]:
    """What lies outside the tensor is read as zeros, and is not written."""
    decoder.take("tile")
    rank, loads = decoder.choose({f"{rank}d": rank for rank in range(1, 6)}), spaces[0] == "shared"
    boxes, copy = Boxes(decoder, rank, operands[loads], operands[not loads]), _Copy(decoder, spaces, CHUNK)

    def move(lanes: Lanes) -> Array:
        owners, in_tensor, in_shared, present = boxes(lanes)
        if loads:
            copy(lanes.subset(owners), in_shared, in_tensor, present)
        else:
            copy.clipped(lanes.subset(owners), in_tensor, in_shared, present)
        return np.bincount(owners) * CHUNK

    return move


def _bulk_copy(decoder: Decoder) -> Step:
    if any(modifier.startswith(("multicast", "im2col", "tile::", "cp_mask")) for modifier in decoder.modifiers):
        raise decoder.unsupported()
    names = ("shared::cluster", "shared::cta", "global")
    target_space, source_space = (decoder.require(*names).partition("::")[0] for _ in range(2))
    signals = decoder.require("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    count, mover = (2, _move_boxes) if decoder.take("tensor") else (3, _move_bytes)
    operands = decoder.operands(count + signals + take_hints(decoder))
    move = mover(decoder, (target_space, source_space), operands)
    signal = mbarriers.deliver_bytes(decoder, operands[count]) if signals else None

    def step(lanes: Lanes) -> None:
        lengths, transfers = move(lanes), take_issued(lanes.machine)
        if signal is None:
            lanes.machine.state(_BulkCopies).add(transfers)
        else:
            signal(lanes, lengths, [(transfer, np.arange(len(transfer.lanes))) for transfer in transfers])

    return step


def _bulk(decoder: Decoder) -> Step:
    if decoder.take("prefetch"):
        decoder.modifiers.clear()
        return do_nothing
    if decoder.take("commit_group"):
        return commit(decoder, _BulkCopies)
    if decoder.take("wait_group"):
        return wait(decoder, _BulkCopies, reads_only=bool(decoder.take("read")))
    return _bulk_copy(decoder)


@decodes("cp")
def _asynchronous_copy(decoder: Decoder) -> Step:
    decoder.require("async")
    if decoder.take("reduce"):
        raise decoder.unsupported()
    action = decoder.take("bulk", "commit_group", "wait_group", "wait_all", "mbarrier")
    if action == "bulk":
        return _bulk(decoder)
    if action == "mbarrier":
        arrive = mbarriers.arrive_after_copies(decoder)
        return lambda lanes: arrive(lanes, lanes.machine.state(_Copies).pending(lanes))
    if action == "commit_group":
        return commit(decoder, _Copies)
    if action == "wait_group":
        return wait(decoder, _Copies)
    return _wait_for_all(decoder) if action else _copy(decoder)
