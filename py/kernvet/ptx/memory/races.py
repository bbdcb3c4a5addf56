"""Turns the conflicts that shadow memory finds into tainted values."""

from dataclasses import replace

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.late_writes import LateWrite
from kernvet.ptx.memory.region import LARGEST_GRANULE, Owner
from kernvet.ptx.memory.targets import Access, Target
from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.simt.taints import Taint
from kernvet.ptx.sync import order
from kernvet.ptx.sync.order import THREAD_MASK, TIME_SHIFT
from kernvet.spec.dtypes import PRED, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard
from kernvet.values.pointers import address_of


class _Check:
    """One access to one region, as the compiled checks take it."""

    def __init__(self, target: Target, access: Access, sides: int, remembers: bool = True) -> None:
        self.target, self.access, self.machine = target, access, target.lanes.machine
        region, ordering = target.region, self.machine.ordering
        offsets, threads, length = target.elements[0] * access.size, target.lanes.threads, access.length
        if region.fold is not None:
            offsets, threads, length = (
                target.elements.T.ravel() * access.size,
                threads.repeat(access.count),
                access.size,
            )
        granule = min(length & -length, access.alignment or length, LARGEST_GRANULE)
        region.prepare(ordering.table.address, granule, len(offsets) * length, bool(access.kind & order.STRONG))
        self._conflicts = np.zeros((sides, target.lanes.count, access.length // region.granule), np.int64)
        self._arrays = offsets, threads = np.ascontiguousarray(offsets), np.ascontiguousarray(threads)
        self.time = ordering.stamp(
            access.instruction, access.kind | order.CONDITIONAL * (self.machine.path is not None)
        )
        self._accesses = shadow.Accesses(
            len(offsets),
            *map(address_of, self._arrays),
            length,
            self.time,
            address_of(self._conflicts),
            remembers,
        )
        self.tables = ordering.table.address, region.table.address, self._accesses.address

    def conflicts(self, side: int = 0) -> Array:
        """[element, lane, granule of the element]"""
        by_lane, count = self._conflicts[side], self.access.count
        if by_lane.shape[1] < count:
            by_lane = by_lane.repeat(count // by_lane.shape[1], axis=1)
        return np.asarray(by_lane.reshape(len(by_lane), count, -1).transpose(1, 0, 2))

    def finding(self, kind: Kind, template: str, at: tuple[int, int]) -> Finding:
        region = self.target.region
        cell, index = region.describe_element(int(self.target.elements[at]), self.access.size)
        return Finding(kind=kind, message=template.replace("{}", cell), buffer=region.name, index=index)

    def race(self, at: tuple[int, int], other: int, roles: tuple[str, str]) -> Finding:
        """`roles` are those of the earlier access, whose record is `other`, and of this one."""
        machine, thread = self.machine, int(self.target.lanes.threads[at[1]])
        finding = self.finding(Kind.RACE, f"race on {{}}, {self._cause(other, thread)}", at)
        finding.sites.append(machine.site(roles[0], machine.ordering.instruction_of(other), other & THREAD_MASK))
        finding.sites.append(machine.site(roles[1], self.access.instruction, thread))
        return finding

    def _cause(self, other: int, thread: int) -> str:
        ordering, kind = self.machine.ordering, self.access.kind
        earlier, is_foreign = ordering.kind_of(other), (other & THREAD_MASK ^ thread) >> BLOCK_SHIFT
        if kind & order.NON_COHERENT:
            return "as the read-only cache need not see what the launch has stored"
        if earlier & order.ASYNCHRONOUS:
            if not ordering.precede(np.array(other), np.array(other & THREAD_MASK)):
                return "before the asynchronous operation was waited for"
        elif kind & order.ASYNC_PROXY and ordering.precede(np.array(other), np.array(thread)):
            return "with no `fence.proxy.async` between"
        if is_foreign and kind & order.STRONG and earlier & order.STRONG and (kind | earlier) & order.NARROW:
            return "between blocks, though an access has the scope of one block"
        return _lack_of_order(thread, other & THREAD_MASK)

    def note_race(self, mask: Array, conflicts: Array, roles: tuple[str, str], is_ours: bool = True) -> Taint:
        """`is_ours` tells whether the value of this access is the tainted one, and not the earlier one's."""
        at = _first(mask)
        other = int(conflicts[at].max())
        places = self.access.instruction.place, self.machine.ordering.instruction_of(other).place
        taint = Taint.at(Kind.RACE, *places[:: 1 if is_ours else -1])
        self.machine.taints.note(taint, lambda: self.race(at, other, roles))
        return taint


def check_read(target: Target, access: Access, value: Value, remembers: bool) -> Value:
    machine = target.lanes.machine
    if not machine.keeps_shadows:
        return value
    check = _Check(target, access, 1, remembers)
    status = shadow.check_reads(*check.tables)
    if status & shadow.UNINITIALIZED:
        value = _uninitialized(check, value, check.conflicts() == shadow.UNWRITTEN)
    racing = check.conflicts() > 0 if status & shadow.AFTER_WRITE else None
    if target.region.guarded.are_in_conflict or (racing is not None and target.region.guarded):
        value = machine.domain.select(_meets_guarded_store(check), machine.domain.undefined((), value.dtype), value)
        if racing is not None and tells_guards_apart(target, access):
            racing &= ~target.region.guarded.are_among(check.conflicts())
    if racing is not None and racing.any():
        taint = check.note_race(racing, check.conflicts(), ("write", "read"))
        value = machine.taints.poison(taint, value, racing)
    if remembers and target.region.table.is_special:
        threads, offsets = target.lanes.threads, target.elements * access.size
        for found in machine.late_writes.overwriting(target.region, offsets, access.size, threads, access.kind):
            value = _overwritten(check, value, *found)
    return value


def remember_read(target: Target, access: Access) -> None:
    check = _Check(target, access, 1)
    shadow.check_reads(*check.tables)


def check_write(target: Target, access: Access, value: Value) -> None:
    """Does the write too."""
    if not target.lanes.machine.keeps_shadows:
        target.region.contents.put(target.elements, value)
        return
    check = _Check(target, access, 2)
    status, before = _store(check, value)
    if status & shadow.AFTER_WRITE:
        _written_twice(check, value, before)


def tells_guards_apart(target: Target, access: Access) -> bool:
    """Whether this access races with a store under a guard only where that guard holds."""
    region, machine = target.region, target.lanes.machine
    is_plain = not (access.kind or region.table.has_strong or region.table.is_read_only or region.fold)
    return is_plain and machine.domain.is_symbolic and machine.keeps_shadows and bool(region.table.finds_races)


def check_guarded_write(target: Target, access: Access, value: Value, held: Value) -> None:
    """Lanes may store to one element, as a scatter's do, if no input makes two of them do it with different values."""
    machine, stores = target.lanes.machine, target.region.guarded
    domain, offsets = machine.domain, target.elements.ravel() * access.size
    check, guard = _Check(target, access, 2), target.lanes.guard or np.ones(1, bool)
    # The shadow forgets a store once another follows it, even under a guard.
    for which, earlier in target.region.weak_writes(offsets, access.size):
        is_new = ~stores.are_among(earlier)
        stores.add(offsets[which[is_new]], access.size, earlier[is_new], domain.cells(np.ones(1, bool)))
    merged, records = domain.select(guard, value, held), check.time << TIME_SHIFT | target.lanes.threads
    status, before = _store(check, merged)
    if status & shadow.AFTER_WRITE or stores.are_in_conflict:
        stores.are_in_conflict = target.region.table.is_special = True
        meets = domain.apply(Op.AND, guard, _meets_guarded_store(check))
        clash = domain.settle(domain.select(meets, domain.differs(value, held), np.zeros(1, bool)))
        bits, certain = domain.known(clash)
        if (possible := bits | ~certain).any():
            others = np.where(check.conflicts().any(-1), check.conflicts().max(-1), records)
            finding = check.race(at := _first(possible), int(others[at]), ("write", "write"))
            machine.hazards.append(Hazard(Abstract(domain.cells(clash)[possible], clash.dtype), finding))
        if len(np.unique(offsets)) < len(offsets):
            _written_twice(check, merged, before)
    records, guards = (np.broadcast_to(each, target.elements.shape).ravel() for each in (records, domain.cells(guard)))
    stores.add(offsets, access.size, records, guards, is_guarded=True)


def _store(check: _Check, value: Value) -> tuple[int, Value]:
    """The shadow's status, and what the elements held if that is not 0. It deals with earlier reads."""
    machine, region, elements, access = check.machine, check.target.region, check.target.elements, check.access
    if machine.open_sides.will_be_undone and region.table.finds_races:
        records = region.last_writes(elements, access.size)
        if machine.open_sides.would_lose(records, check.target.lanes.threads[:, None]):
            reason = "a race is ruled out only by a barrier that depends on data"
            raise Undecided(reason, str(access.instruction.place))
    status = shadow.check_writes(*check.tables)
    before = region.contents.get(elements, access.size) if status else value
    region.contents.put(elements, value)
    if status & shadow.AFTER_READ:
        _written_too_soon(check, value, before)
    return status, before


def _meets_guarded_store(check: _Check) -> Value:
    """By element, the condition on which a store that does not happen before this access has been made."""
    target, access, machine = check.target, check.access, check.machine
    domain, threads = machine.domain, np.broadcast_to(target.lanes.threads, target.elements.shape).ravel()
    which, records, guards = target.region.guarded.overlapping(target.elements.ravel() * access.size, access.size)
    is_unordered = ~machine.ordering.precede(records, threads[which], access.kind)
    which, guards = which[is_unordered], guards[is_unordered]
    ranks = np.arange(len(which)) - np.searchsorted(which, which)
    table = np.full((len(threads), ranks.max(initial=0) + 1), domain.cells(np.zeros((), bool)))
    table[which, ranks] = guards
    return domain.settle(domain.reduce(Op.OR, Abstract(table, PRED))).reshape(target.elements.shape)


def _uninitialized(check: _Check, value: Value, unwritten: Array) -> Value:
    machine, instruction = check.machine, check.access.instruction

    def describe() -> Finding:
        at = _first(unwritten)
        finding = check.finding(Kind.UNINITIALIZED_READ, "read of {}, which nothing has written", at)
        finding.sites.append(machine.site("read", instruction, int(check.target.lanes.threads[at[1]])))
        if buffer := check.target.region.buffer:
            finding.details.append(f"If the caller fills {buffer.name} first, declare it `inout`, or add `= 0`.")
        return finding

    taint = Taint.at(Kind.UNINITIALIZED_READ, instruction.place)
    machine.taints.note(taint, describe)
    return machine.taints.poison(taint, value, unwritten)


def _overwritten(check: _Check, value: Value, late: LateWrite, racing: Array, writers: Array) -> Value:
    machine, instruction = check.machine, check.access.instruction
    taints, narrow = machine.taints, replace(late.taint, only_read=(instruction.place.file, instruction.place.line))
    if late.taint in taints.poisoned and narrow not in taints.overwritten:
        at = _first(racing)
        reader, writer = int(check.target.lanes.threads[at[1]]), int(writers[at][racing[at]][0])
        finding = check.finding(Kind.RACE, f"race on {{}}, {_lack_of_order(reader, writer)}", at)
        finding.sites.extend(
            [machine.site("read", instruction, reader), machine.site("write", late.instruction, writer)]
        )
        taints.overwritten[narrow] = finding
    return taints.poison(narrow if narrow in taints.poisoned else late.taint, value, racing)


def _lack_of_order(thread: int, other: int) -> str:
    return "between blocks" if (thread ^ other) >> BLOCK_SHIFT else "with no barrier between"


def _written_too_soon(check: _Check, value: Value, before: Value) -> None:
    machine, target, reads = check.machine, check.target, check.conflicts(1)
    changed = machine.domain.differs(value, before)
    racing = np.asarray(reads.any(-1) & (True if isinstance(changed, Abstract) else changed) | (reads < 0).any(-1))
    reads = np.abs(reads)
    if not racing.any():
        return
    taint = check.note_race(racing, reads, ("read", "write"), is_ours=False)
    element, lane = np.nonzero(racing)
    ordering, written, writers = machine.ordering, target.elements[element, lane], target.lanes.threads[lane]
    overtakes = bool((ordering.table.array("kinds")[reads[racing] >> TIME_SHIFT] & order.ASYNCHRONOUS).any())
    earliest = machine.batch_start if overtakes else ordering.table.settled
    earliest = 0 if target.region.owner is Owner.LAUNCH else earliest
    # Of several writers of one element, the two that lie furthest apart.
    for step in (1, -1) if len(np.unique(written)) < len(written) else (1,):
        elements, first = np.unique(written[::step], return_index=True)
        threads, access = writers[::step][first], check.access
        clocks = ordering.knowledge(threads)
        late = LateWrite(
            taint, earliest, ordering.table.now, access.size, elements, clocks, threads, access.instruction, overtakes
        )
        machine.late_writes.add(target.region, late)


def _written_twice(check: _Check, value: Value, before: Value) -> None:
    """Harmless if all lanes agree with the one that won, and with what an earlier instruction stored."""
    machine, contents, elements = check.machine, check.target.region.contents, check.target.elements
    conflicts, size = check.conflicts(), check.access.size
    others = conflicts.max(-1)
    contested = np.isin(elements, elements[others != 0])
    # Within one instruction, the first lane to come to an element meets only what was there before.
    is_first = np.zeros(elements.size, bool)
    is_first[np.unique(elements.T, return_index=True)[1]] = True
    follows = (others != 0) & (is_first.reshape(elements.T.shape).T | (others >> TIME_SHIFT != check.time))
    for involved, other in ((contested, contents.get(elements, size)), (follows, before)):
        differs = machine.domain.differs(value[involved], other[involved])
        if check.access.kind & order.READ_MODIFY_WRITE:
            # An update may be lost.
            differs = np.ones(differs.shape, bool)
        bits, certain = machine.domain.known(differs)
        if not certain.all():
            at = _first(others != 0)
            assert isinstance(differs, Abstract)
            machine.hazards.append(Hazard(differs[~certain], check.race(at, int(others[at]), ("write", "write"))))
        if len(clashing := np.unique(elements[involved][bits & certain])):
            taint = check.note_race(np.isin(elements, clashing) & (others != 0), conflicts, ("write", "write"))
            earlier = machine.ordering.table.array("kinds")[others[others != 0] >> TIME_SHIFT]
            if (earlier & order.STRONG != check.access.kind & order.STRONG).any() or check.access.kind & order.ATOMIC:
                # A later strong write would hide the poison, though it is not ordered after both.
                check.target.lanes.fault(
                    np.asarray(np.isin(elements, clashing).any(axis=0)), machine.taints.found[taint]
                )
            whole = np.ones((len(clashing), 1), bool)
            contents.put(clashing, machine.taints.poison(taint, contents.get(clashing, size), whole))


def _first(mask: Array) -> tuple[int, int]:
    """The element and lane of the first lane that is set."""
    lane, element, *_ = np.argwhere(mask.swapaxes(0, 1))[0]
    return int(element), int(lane)
