"""Turns what the shadows see into suspicions about values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.access import Access, Target
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.simt.taints import Suspicion
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Abstract, Value
from kernvet.values.outcome import Hazard

if TYPE_CHECKING:
    from kernvet.ptx.simt.machine import Machine


@dataclass(frozen=True)
class LateWrite:
    """A write that races with reads that came before it. The next run uses it to find them all."""

    suspicion: Suspicion
    time: int
    earliest_read: int
    size: int
    # One entry for each element, by ascending index.
    elements: Array
    threads: Array
    clocks: Array


LateWrites = dict[int, list[LateWrite]]  # by the base of the region


class Races:
    def __init__(self, machine: "Machine", foreseen: LateWrites) -> None:
        self._machine = machine
        self._foreseen = foreseen
        self.late_writes: LateWrites = {}
        # The record of the latest access, less its thread.
        self.stamp = 0
        # Asynchronous accesses, with their stamps and whether they write, until `transfers` takes them.
        self.issued: list[tuple[Target, Access, int, bool]] = []

    def check_read(self, target: Target, access: Access, value: Value, remember: bool) -> Value:
        machine, region = self._machine, target.region
        if not machine.keeps_shadows:
            return value
        parts = region.granules_in(access.size)
        if self._may_be_stale(target, access):
            machine.doubt("the read-only cache may not see what this launch has stored", access.instruction)
        is_guess = access.strength == shadow.PLAIN and access.instruction in target.lanes.frame.code.flow.guesses
        self.stamp = machine.ordering.tick(access.instruction, shadow.VOLATILE if is_guess else access.strength)
        region.was_read = True
        if access.strength == shadow.IN_FLIGHT:
            self.issued.append((target, access, self.stamp, False))
            machine.ordering.issue_times[machine.ordering.now] = machine.ordering.now
        if remember and region.owner is Owner.BLOCK and not self._foreseen:
            when = (target.lanes.threads, self.stamp, machine.ordering.last_full_barrier)
            if shadow.note_settled_reads(target.elements, parts, *when, region.writes, region.readers):
                return value
        status, suspect = self._note_reads(target, parts, self.stamp, remember)
        if status & shadow.UNINITIALIZED:
            value = self._uninitialized(target, access, value, suspect & 0xFF, parts)
        if status & shadow.WRITE_RIVAL and machine.finds_races:
            value = self._read_too_soon(target, access, value, suspect >> 8, parts)
        if status & shadow.CONTENDED and remember:
            machine.depend_on_order(access.instruction)
        for late in self._foreseen.get(region.base, ()) if remember else ():
            if late.earliest_read <= machine.ordering.now < late.time:
                value = self._overwritten_later(target, access, value, late, parts)
        return value

    def note_plain_reads(self, target: Target, access: Access) -> bool:
        """For a bundle. If any of its reads is suspect, notes nothing and returns False."""
        ordering, region, lanes = self._machine.ordering, target.region, target.lanes
        if not self._machine.keeps_shadows:
            return True
        if self._foreseen or self._may_be_stale(target, access):
            return False
        parts, stamp = region.granules_in(access.size), ordering.now + 1 << shadow.TIME_SHIFT
        reads = (target.elements, parts, lanes.staggered_threads, stamp)
        settled = (ordering.last_full_barrier, region.writes, region.readers)
        if region.owner is not Owner.BLOCK or not shadow.note_settled_reads(*reads, *settled):
            if self._note_reads(target, parts, stamp, remember=False)[0]:
                return False
            if len(region.readers):
                shadow.enrol_readers(*reads, region.readers)
        region.was_read = True
        ordering.tick_each(lanes.members)
        return True

    def _may_be_stale(self, target: Target, access: Access) -> bool:
        is_cached = self._machine.is_proof and "nc" in access.instruction.modifiers
        return is_cached and bool(target.region.last_writes(target.elements, access.size).any())

    def _note_reads(self, target: Target, parts: int, stamp: int, remember: bool) -> tuple[int, Array]:
        region, suspect = target.region, np.empty(target.elements.shape, np.uint16)
        reads = (target.elements, parts, target.lanes.threads, stamp, region.is_initialized, remember)
        tables = (region.writes, region.readers, region.writers, self._machine.ordering.tables)
        return shadow.note_reads(*reads, *tables, suspect), suspect

    def check_write(self, target: Target, access: Access, value: Value) -> bool:
        """Does the write too. Returns whether it met another thread's atomic access."""
        machine, region, elements = self._machine, target.region, target.elements
        if not machine.keeps_shadows:
            region.contents.put(elements, value)
            return False
        parts = region.granules_in(access.size)
        if machine.is_proof and machine.open_sides.will_be_undone and len(region.writers):
            records = region.last_writes(elements, access.size)
            threads = np.broadcast_to(target.lanes.threads[:, None], records.shape).flatten()
            if machine.open_sides.would_lose(records.ravel(), threads):
                machine.doubt("a race is ruled out only by a barrier that depends on data", access.instruction)
        self.stamp = machine.ordering.tick(access.instruction, access.strength)
        if access.strength == shadow.IN_FLIGHT:
            self.issued.append((target, access, self.stamp, True))
        rivals = np.zeros((2, *elements.shape), np.int64)
        tables = (region.was_read, region.writes, region.readers, region.writers, machine.ordering.tables)
        status = shadow.note_writes(elements, parts, target.lanes.threads, self.stamp, *tables, rivals)
        races = machine.finds_races and status & (shadow.WRITE_RIVAL | shadow.READ_RIVAL)
        before = region.contents.get(elements, access.size) if races else value
        region.contents.put(elements, value)
        if races and status & shadow.READ_RIVAL:
            self._written_too_soon(target, access, value, before, rivals[1])
        if races and status & shadow.WRITE_RIVAL:
            self._written_twice(target, access, value, before, rivals[0])
        if status & shadow.FORGOTTEN and machine.ordering.is_partial:
            machine.doubt("races cannot be ruled out where only some lanes or warps synchronise", access.instruction)
        is_store = access.instruction.opcode not in ("atom", "red")
        if status & shadow.MEETS_VOLATILE or (status & shadow.CONTENDED and is_store):
            machine.depend_on_order(access.instruction)
        if is_store and access.strength == shadow.ATOMIC:
            region.atomic_operations.add("st")
        return bool(status & shadow.CONTENDED)

    def _finding(self, kind: Kind, template: str, target: Target, access: Access, at: tuple[int, int]) -> Finding:
        region = target.region
        cell, index = region.describe_element(int(target.elements[at]), access.size)
        return Finding(kind=kind, message=template.replace("{}", cell), buffer=region.name, index=index)

    def _race(self, target: Target, access: Access, at: tuple[int, int], rival: int, roles: tuple[str, str]) -> Finding:
        """`roles` are those of the earlier access, `rival`, and of this one."""
        machine, thread, other = self._machine, int(target.lanes.threads[at[1]]), rival & shadow.THREAD_MASK
        if rival >> shadow.STRENGTH_SHIFT & 3 == shadow.IN_FLIGHT:
            cause = "before the asynchronous operation was waited for"
        elif thread ^ other >= 1 << BLOCK_SHIFT:
            cause = "between blocks"
        else:
            cause = "with no barrier between"
        finding = self._finding(Kind.RACE, f"race on {{}}, {cause}", target, access, at)
        finding.sites.append(machine.site(roles[0], machine.ordering.instruction_of(rival), other))
        finding.sites.append(machine.site(roles[1], access.instruction, thread))
        return finding

    def _uninitialized(self, target: Target, access: Access, value: Value, suspect: Array, parts: int) -> Value:
        def describe() -> Finding:
            at = _first(suspect)
            finding = self._finding(
                Kind.UNINITIALIZED_READ, "read of {}, which nothing has written", target, access, at
            )
            finding.sites.append(self._machine.site("read", access.instruction, int(target.lanes.threads[at[1]])))
            if buffer := target.region.buffer:
                finding.details.append(f"If the caller fills {buffer.name} first, declare it `inout`, or add `= 0`.")
            return finding

        suspicion = Suspicion.at(Kind.UNINITIALIZED_READ, access.instruction.place)
        self._machine.suspects.note(suspicion, describe)
        return self._machine.suspects.spoil(suspicion, value, suspect, parts)

    def _read_too_soon(self, target: Target, access: Access, value: Value, suspect: Array, parts: int) -> Value:
        machine, region = self._machine, target.region
        if region.repeated_writes:
            suspect = self._excuse_repeated_writes(target, access, suspect, parts)
        if not suspect.any():
            return value
        at = _first(suspect)
        granule = int(target.elements[at]) * parts + int(suspect[at]).bit_length() - 1
        records = np.append(region.writes[granule], region.writers[granule])
        if access.strength != shadow.PLAIN:
            records = records[np.argsort(records >> shadow.STRENGTH_SHIFT & 3, kind="stable")]
        ordered = machine.ordering.precede(records, np.full(len(records), target.lanes.threads[at[1]]))
        rival = int(records[np.argmin(ordered)])
        suspicion = Suspicion.at(Kind.RACE, access.instruction.place, machine.ordering.instruction_of(rival).place)
        machine.suspects.note(suspicion, lambda: self._race(target, access, at, rival, ("write", "read")))
        return machine.suspects.spoil(suspicion, value, suspect, parts)

    def _excuse_repeated_writes(self, target: Target, access: Access, suspect: Array, parts: int) -> Array:
        """Where several threads stored one value, a reader need only be ordered after one of them."""
        region, ordering = target.region, self._machine.ordering
        offsets, records = region.repeated_writes.current(region.writes, region.granule)
        keys = offsets // region.granule << 32 | records & shadow.THREAD_MASK
        order = np.argsort(keys, kind="stable")
        keys, records, suspect = keys[order], records[order], suspect.copy()
        for part in range(parts if len(keys) else 0):
            element, lane = np.nonzero(suspect >> part & 1)
            granules, threads = target.elements[element, lane] * parts + part, target.lanes.threads[lane]
            # The writers nearest to the reader in the grid are the likeliest to have synchronised with it.
            after = np.searchsorted(keys, granules << 32 | threads, side="right")
            for nearest in (np.maximum(after - 1, 0), np.minimum(after, len(keys) - 1)):
                excused = (keys[nearest] >> 32 == granules) & ordering.precede(records[nearest], threads)
                suspect[element[excused], lane[excused]] &= ~np.uint16(1 << part)
        return suspect

    def _written_too_soon(self, target: Target, access: Access, value: Value, before: Value, rivals: Array) -> None:
        machine = self._machine
        changed = machine.differs(value, before)
        racing = (rivals != 0) & (True if isinstance(changed, Abstract) else changed)
        if not racing.any():
            return
        at = _first(racing)
        rival = int(rivals[at])
        suspicion = Suspicion.at(Kind.RACE, machine.ordering.instruction_of(rival).place, access.instruction.place)
        machine.suspects.note(suspicion, lambda: self._race(target, access, at, rival, ("read", "write")))
        element, lane = np.nonzero(racing)
        elements, first = np.unique(target.elements[element, lane], return_index=True)
        threads = target.lanes.threads[lane[first]]
        clocks = machine.ordering.clocks_of(threads)
        # An asynchronous read took its value when it was issued, perhaps several barriers ago.
        for time in machine.ordering.issue_times.keys() & set(np.unique(rivals[racing] >> shadow.TIME_SHIFT).tolist()):
            clocks = np.minimum(clocks, machine.ordering.issue_times[time] - 1)
        earliest = 0 if target.region.owner is Owner.LAUNCH else int(clocks.min())
        late = LateWrite(suspicion, machine.ordering.now, earliest, access.size, elements, threads, clocks)
        self.late_writes.setdefault(target.region.base, []).append(late)

    def _overwritten_later(self, target: Target, access: Access, value: Value, late: LateWrite, parts: int) -> Value:
        region, threads = target.region, target.lanes.threads
        suspect = np.zeros(target.elements.shape, np.uint16)
        for part in range(parts):
            wanted = (target.elements * parts + part) * region.granule // late.size
            entry = np.minimum(np.searchsorted(late.elements, wanted), len(late.elements) - 1)
            distance = late.threads[entry] ^ threads
            unordered = late.clocks[entry, threads >> 5 & 31] < self._machine.ordering.now
            in_flight = access.strength == shadow.IN_FLIGHT
            racing = (late.elements[entry] == wanted) & (in_flight | (distance > 0)) & (unordered | (distance >= 1024))
            suspect |= racing.astype(np.uint16) << part
        return self._machine.suspects.spoil(late.suspicion, value, suspect, parts) if suspect.any() else value

    def _written_twice(self, target: Target, access: Access, value: Value, before: Value, rivals: Array) -> None:
        """Harmless if all lanes agree with the one that won, and with what an earlier instruction stored."""
        machine, region, elements = self._machine, target.region, target.elements
        element, lane = np.nonzero(rivals)
        if target.lanes.guard is None:
            self._remember_repeats(region, access, elements[element, lane], self.stamp | target.lanes.threads[lane])
        contested = np.isin(elements, elements[element, lane])
        follows = (rivals != 0) & (rivals >> shadow.TIME_SHIFT < machine.ordering.now)
        after = region.contents.get(elements, access.size)
        for involved, other in ((contested, after), (follows, before)):
            differs = machine.differs(value[involved], other[involved])
            bits, certain = machine.domain.known(differs)
            if not certain.all():
                at = _first(rivals)
                assert isinstance(differs, Abstract)
                finding = self._race(target, access, at, int(rivals[at]), ("write", "write"))
                machine.hazards.append(Hazard(differs[~certain], finding))
            if len(clashing := elements[involved][bits & certain]):
                self._clash(target, access, np.unique(clashing), rivals)

    def _clash(self, target: Target, access: Access, elements: Array, rivals: Array) -> None:
        machine, contents = self._machine, target.region.contents
        at = _first(np.isin(target.elements, elements) & (rivals != 0))
        rival = int(rivals[at])
        suspicion = Suspicion.at(Kind.RACE, access.instruction.place, machine.ordering.instruction_of(rival).place)
        machine.suspects.note(suspicion, lambda: self._race(target, access, at, rival, ("write", "write")))
        held = contents.get(elements, access.size)
        contents.put(elements, machine.suspects.spoil(suspicion, held, np.ones(len(elements), np.uint8)))

    @staticmethod
    def _remember_repeats(region: Region, access: Access, elements: Array, records: Array) -> None:
        if access.strength != shadow.IN_FLIGHT:
            offsets = elements[:, None] * access.size + np.arange(0, access.size, region.granule)
            records = np.repeat(records, offsets.shape[1])
            region.repeated_writes.add(offsets.ravel(), records, region.writes, region.granule)


def _first(mask: Array) -> tuple[int, int]:
    """The element and lane of the first lane that is set."""
    lane, element = np.argwhere(mask.T)[0]
    return int(element), int(lane)
