"""`cp.async`, and its bulk forms that need no tensor map."""

import numpy as np

from kernvet.ptx.instructions import mbarriers
from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.moves import take_hints
from kernvet.ptx.instructions.runs import load_runs, regroup, store_runs
from kernvet.ptx.lanes import Lanes, blend
from kernvet.ptx.memory.access import Access
from kernvet.ptx.memory.transfers import Groups, asynchronous, take_issued
from kernvet.ptx.syntax import Negated, Operand, Register
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Value
from kernvet.values.exact import Exact

_BULK_UNIT = 16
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


def _bulk_copy(decoder: Decoder) -> Step:
    names = ("shared::cluster", "shared::cta", "global")
    target_space, source_space = (decoder.require(*names).partition("::")[0] for _ in range(2))
    signals = decoder.require("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    policies = take_hints(decoder)
    decoder.finish()
    operands = decoder.operands(3 + signals + policies)
    target, source = (decoder.addresses(operand) for operand in operands[:2])
    read_length, copy = decoder.reader(operands[2], U32), _Copy(decoder, (target_space, source_space), _BULK_UNIT)
    signal = mbarriers.deliver_bytes(decoder, operands[3]) if signals else None

    def step(lanes: Lanes) -> None:
        lengths = np.broadcast_to(known(lanes, read_length(lanes), "the size of a copy"), lanes.count).astype(np.int64)
        if (ragged := lengths % _BULK_UNIT != 0).any():
            message = f"a bulk copy of {lengths[ragged][0]} bytes, which is not a multiple of {_BULK_UNIT}"
            raise decoder.refuse(lanes, ragged, Kind.MISALIGNED_ACCESS, message)
        # A longer copy leaves shared memory within this many bytes, which is reported below.
        units = np.minimum(lengths, _MAX_BULK_BYTES) // _BULK_UNIT
        owners = np.repeat(np.arange(lanes.count), units)
        if len(owners):
            offsets = (np.arange(len(owners)) - (np.cumsum(units) - units)[owners]) * _BULK_UNIT
            targets, sources = (addresses(lanes)[owners] + offsets for addresses in (target, source))
            copy(lanes.subset(owners), targets, sources, constant(_BULK_UNIT, U32))
        transfers = take_issued(lanes.machine)
        if signal is None:
            lanes.machine.state(_BulkCopies).add(transfers)
        else:
            signal(lanes, lengths, [(transfer, np.arange(len(transfer.lanes))) for transfer in transfers])

    return step


def _bulk(decoder: Decoder) -> Step:
    if decoder.take("tensor"):
        raise decoder.unsupported()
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
