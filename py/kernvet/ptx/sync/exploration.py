"""Which other schedules could make a run come out differently, worked out from the history of its strong accesses.

Most need not be tried:

- Atomics that commute, and whose results are unused, may come in any order.
- A loop that only waits has the least to acquire if it sees each write as late as it may, so one run does that.
- Tickets that are only compared with one number differ just in who gets that number.
- A loop that waits for a value which is later overwritten is also made to miss it.
- Turns at a lock under which threads only accumulate can be swapped.
- Blocks that never read their index are alike.

For the rest, each write is moved before each that it was not known to follow, and each read sees each other write.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.history import MOST_WRITES, Cell, CellKey, Read, Write, commute
from kernvet.ptx.sync.schedules import Schedule
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Domain

GRID_BARRIER = "the grid's barrier"
# Schedules for a launch, besides one for each holder of a ticket.
_MOST_SCHEDULES = 160
# Past this many writes whose order matters, a proof gives up, and a real run lets the last few go first.
MOST_UNORDERED = 64
_STALE = Schedule(is_stale=True)

_Turns = tuple[CellKey, str, tuple[int, ...]]


def too_many_orders(place: str) -> Undecided:
    message = "the result may depend on the order in which threads arrive here, and there are too many to try"
    return Undecided(message, place, "Use fewer blocks or threads.")


class Exploration:
    """A queue of schedules. `obstacle` is the place of an access whose orders are too many to try."""

    def __init__(self, are_blocks_alike: bool) -> None:
        self._are_blocks_alike = are_blocks_alike
        self.current = Schedule()
        self.obstacle = ""
        self._pending = deque[Schedule]()
        self._queued = {self.current}
        self._finished: list[tuple[dict[CellKey, tuple[int, ...]], set[object]]] = []
        self._room = _MOST_SCHEDULES
        self._missed: set[object] = set()

    def advance(self) -> bool:
        while self._pending:
            self.current = self._pending.popleft()
            if not self._is_covered(self.current):
                return True
        return False

    def add(self, schedule: Schedule) -> None:
        if schedule not in self._queued:
            self._queued.add(schedule)
            self._pending.append(schedule)

    def learn(self, cells: Mapping[CellKey, Cell], domain: Domain) -> None:
        """From the run of `current`."""
        cells = {key: cell for key, cell in cells.items() if cell.name != GRID_BARRIER and not _follows(key, cells)}
        if (
            any(read.earliest < read.index for cell in cells.values() for read in cell.all_reads())
            and not self.current.is_stale
        ):
            self.add(_STALE)
            return
        if self.current.stagger or self.current.splits_warps:
            return
        for cell in cells.values():
            cell.is_contended = bool(_unordered(cell))
        for schedule in self._misses(cells) if not self.current.sights else ():
            self.add(schedule)
            self._room += 1
        reduced: dict[CellKey, list[_Turns]] = {}
        general: list[CellKey] = []
        for key, cell in cells.items():
            if cell.last >= MOST_WRITES and (cell.reads or _unordered(cell, only_if_sensitive=True)):
                self.obstacle = _place(cell)
            elif (orders := self._few_orders(key, cells, domain)) is None:
                general.append(key)
            elif orders:
                reduced[key] = orders
        if crowded := [key for key in general if _is_crowded(cells[key])]:
            self.obstacle = _place(cells[crowded[0]])
            if not self.current.turns:
                self.add(replace(_STALE, turns=frozenset(_last_go_first(key, cells[key]) for key in crowded)))
        sights = list(self._other_sights(cells)) if not self.obstacle else []
        blocks = Counter(block for orders in reduced.values() for block in {t >> BLOCK_SHIFT for t in orders[0][2]})
        if general or sights or max(blocks.values(), default=0) > 1:
            general, reduced = [*general, *reduced], {}
        if not (self.current.turns or self.current.sights):
            for round_number in range(most := max(map(len, reduced.values()), default=0)):
                self.add(replace(_STALE, turns=frozenset(each[round_number % len(each)] for each in reduced.values())))
            self._room += most
        for schedule, place in (*sights, *(each for key in general for each in self._other_turns(key, cells, domain))):
            if not self.obstacle:
                self.add(schedule)
                self.obstacle = place if len(self._queued) > 8 * self._room or len(self._finished) > self._room else ""
        orders_of = {key: tuple(write.thread for write in cell.writes if write.source) for key, cell in cells.items()}
        self._finished.append((orders_of, set(_sights(cells, 1 << 62))))

    def rule_out(self, reads: list[Read]) -> None:
        """The run of `current` cannot happen, because of these. What a loop that waits sees is not varied."""
        for read in reads:
            if read.source.uses.only_waits(read.source.instruction):
                self.obstacle = str(read.source.instruction.place)

    def _is_covered(self, schedule: Schedule) -> bool:
        return bool(schedule.turns or schedule.sights) and any(
            schedule.sights <= sights
            and all(
                not only and orders.get(key, ())[: len(threads)] == threads for key, only, threads in schedule.turns
            )
            for orders, sights in self._finished
        )

    def _few_orders(self, key: CellKey, cells: Mapping[CellKey, Cell], domain: Domain) -> list[_Turns] | None:
        """The orders of its writes that stand for all, or None if there is no such short list."""
        cell = cells[key]
        unordered = _unordered(cell)
        if not unordered:
            return []
        writes = [write for write in cell.writes if write.source]
        if _is_accumulating_lock(writes) and not _waits_while_held(writes, key, cells):
            threads = tuple(write.thread for write in writes)
            return [(key, "", threads[::-1]), (key, "", threads[2:] + threads[:2])]
        first = unordered[0].source
        assert first is not None
        if not first.operation or any(w.source is None or w.source.operation != first.operation for w in unordered):
            return None
        name = first.instruction.name
        rounds = _rounds(
            [(at, w) for at, w in enumerate(cell.writes) if w.source and w.source.instruction.name == name]
        )
        are_alike = len({_bits(write, domain) for write in unordered}) == 1 and _bits(unordered[0], domain) is not None
        are_alike |= first.operation.startswith(("inc ", "dec "))
        waiters = set()
        for read in cell.all_reads():
            overtakes = any(write.known < read.index for write in cell.writes[read.index + 1 :])
            is_open = read.earliest < read.index or read.index + 1 < min(read.limit, len(cell.writes))
            if overtakes or (is_open and not read.source.uses.only_waits(read.source.instruction)):
                return None
            waiters |= {read.thread} if read.source.uses.only_waits(read.source.instruction) else set()
        observers = {write.source for write in unordered if write.source and write.source.observes}
        if not observers and not waiters:
            return []
        if any(write.source and write.source.instruction.name != name for write in unordered):
            return None
        if observers and are_alike and self._are_interchangeable(rounds):
            return []
        if observers and not (are_alike and all(each.uses.is_ticket(each.instruction) for each in observers)):
            return None
        shifts = range(1, max(map(len, rounds)))
        if not observers and are_alike:
            # A waiter that has counted itself in late has not seen the low counts.
            shifts = [at for at, thread in enumerate(rounds[0]) if thread in waiters][:1]  # type: ignore[assignment]
        return [
            (key, name, tuple(thread for each in rounds for thread in np.roll(each, -shift).tolist()))
            for shift in shifts
            if shift
        ]

    def _are_interchangeable(self, rounds: list[list[int]]) -> bool:
        """Only one choice can be put down to their being alike."""
        [first, *rest] = rounds
        are_alike = self._are_blocks_alike and not rest and len({thread % (1 << BLOCK_SHIFT) for thread in first}) == 1
        return are_alike and len(set(first)) == len(first)

    def _other_turns(
        self, key: CellKey, cells: Mapping[CellKey, Cell], domain: Domain
    ) -> Iterator[tuple[Schedule, str]]:
        cell = cells[key]
        prefix = cache(lambda position: _before(cells, cell.writes[position].record, key))
        for index, write in enumerate(cell.writes):
            for position in range(index - 1, write.known, -1) if write.source else ():
                assert write.source is not None
                if cell.writes[position].thread == write.thread or self.obstacle:
                    break
                if not cell.reads and commute(write, cell.writes[position]):
                    continue
                if write.source.observes and write.source.uses.is_idle_poll(write.source.instruction):
                    # It would go on waiting.
                    seen, needed = (domain.settle(cell.value_at(at - 1, domain)) for at in (position, index))
                    if (
                        not isinstance(seen, Abstract)
                        and not isinstance(needed, Abstract)
                        and seen.tobytes() != needed.tobytes()
                    ):
                        continue
                earlier = tuple(each.thread for each in cell.writes[:position] if each.source)
                before = prefix(position)
                yield replace(before, turns=before.turns | {(key, "", (*earlier, write.thread))}), _place(cell)

    def _misses(self, cells: Mapping[CellKey, Cell]) -> Iterator[Schedule]:
        """Of the threads that one write lets go on, the first and the last stand for all."""
        alike: dict[object, list[tuple[tuple[CellKey, int, int], int, int]]] = {}
        for key, cell in cells.items():
            for thread, reads in cell.reads.items():
                for number, read in enumerate(reads):
                    last = min(read.limit - 1, cell.last)
                    if last > read.index and read.source.uses.only_waits(read.source.instruction):
                        for index in {read.index + 1, last}:
                            kind = key, read.source.instruction, read.index, index > read.index + 1
                            alike.setdefault(kind, []).append(((key, thread, number), index, read.record))
        for new in [each for each in alike if each not in self._missed]:
            self._missed.add(new)
            for reader, index, record in (alike[new][0], alike[new][-1]):
                before = _before(cells, record, None)
                yield replace(before, sights=before.sights | {(reader, index)})

    def _other_sights(self, cells: Mapping[CellKey, Cell]) -> Iterator[tuple[Schedule, str]]:
        count = 0
        for key, cell in cells.items():
            for thread, reads in cell.reads.items():
                for number, read in enumerate(reads):
                    later = range(read.index + 1, min(read.limit, len(cell.writes)))
                    if not later or read.source.uses.only_waits(read.source.instruction):
                        continue
                    before, place = _before(cells, read.record, None), str(read.source.instruction.place)
                    for index in later:
                        yield replace(before, sights=before.sights | {((key, thread, number), index)}), place
                        if (count := count + 1) > 8 * self._room:
                            self.obstacle = place
                            return


def _follows(key: CellKey, cells: Mapping[CellKey, Cell]) -> bool:
    """Whether all its accesses are of vectors, whose earlier element speaks for it."""

    def records(cell: Cell) -> list[int]:
        return [write.record for write in cell.writes if write.source] + [read.record for read in cell.all_reads()]

    base, offset, batch = key
    before = cells.get((base, offset - cells[key].writes[-1].operands.dtype.itemsize, batch))
    return cells[key].follows and before is not None and records(before) == records(cells[key])


def _unordered(cell: Cell, only_if_sensitive: bool = False) -> list[Write]:
    """The writes that could change places with another."""
    writes, least = [], len(cell.writes)
    for index, write in reversed(list(enumerate(cell.writes))):
        if write.source and (least < index or write.known < index - 1):
            writes.append(write)
        least = min(least, write.known) if write.source else least
    writes.reverse()
    kinds = {(write.source.operation, write.source.observes) for write in writes if write.source}
    return [] if only_if_sensitive and len(kinds) == 1 and all(name and not sees for name, sees in kinds) else writes


def _is_crowded(cell: Cell) -> bool:
    return sum(not commute(write, write) for write in _unordered(cell)) > MOST_UNORDERED


def _last_go_first(key: CellKey, cell: Cell) -> _Turns:
    writes = [(at, write) for at, write in enumerate(cell.writes) if write.source]
    return key, "", tuple(_rounds(writes)[0][::-1][:MOST_UNORDERED])


def _rounds(writes: list[tuple[int, Write]]) -> list[list[int]]:
    """Their threads, in runs of which each comes wholly after the one before."""
    rounds: list[list[int]] = [[]]
    least_known = np.minimum.accumulate([write.known for _, write in reversed(writes)])[::-1]
    for (_, write), known, (previous, _) in zip(writes, least_known, [writes[0], *writes], strict=False):
        if rounds[-1] and known >= previous:
            rounds.append([])
        rounds[-1].append(write.thread)
    return rounds


def _is_accumulating_lock(writes: list[Write]) -> bool:
    pairs = {(lock.source, unlock.source) for lock, unlock in zip(writes[::2], writes[1::2], strict=False)}
    if len(writes) % 2 or [write.thread for write in writes[::2]] != [write.thread for write in writes[1::2]]:
        return False
    if len({write.thread for write in writes}) * 2 != len(writes):
        return False
    return (
        all(
            lock
            and unlock
            and lock.observes
            and not unlock.observes
            and lock.uses.only_waits(lock.instruction)
            and lock.uses.only_accumulates(lock.instruction, unlock.instruction)
            for lock, unlock in pairs
        )
        and len({unlock and unlock.instruction for _, unlock in pairs}) == 1
    )


def _waits_while_held(writes: list[Write], lock: CellKey, cells: Mapping[CellKey, Cell]) -> bool:
    """Whether a holder, or its block if each has one, reads some other flag."""
    shift = BLOCK_SHIFT * (len({write.thread >> BLOCK_SHIFT for write in writes}) * 2 == len(writes))
    turns = {taken.thread >> shift: (taken, left) for taken, left in zip(writes[::2], writes[1::2], strict=True)}
    for key, cell in cells.items():
        accesses: list[Read | Write] = [*cell.all_reads(), *cell.writes] if key != lock else []
        for access in accesses:
            turn = turns.get(access.thread >> shift)
            reads = isinstance(access, Read) or (access.source and access.source.observes)
            if turn and reads and turn[0].record < access.record < turn[1].record:
                return True
    return False


def _bits(write: Write, domain: Domain) -> bytes | None:
    operand = domain.settle(write.operand)
    return None if isinstance(operand, Abstract) else operand.tobytes()


def _place(cell: Cell) -> str:
    return next(str(write.source.instruction.place) for write in reversed(cell.writes) if write.source)


def _sights(cells: Mapping[CellKey, Cell], record: int) -> Iterator[tuple[tuple[CellKey, int, int], int]]:
    for key, cell in cells.items():
        for thread, reads in cell.reads.items():
            for number, read in enumerate(reads):
                if read.record < record and not read.source.uses.only_waits(read.source.instruction):
                    yield (key, thread, number), read.index


def _before(cells: Mapping[CellKey, Cell], record: int, skipped: CellKey | None) -> Schedule:
    """Repeats all that came before the recorded access."""
    turns = (
        (key, "", tuple(write.thread for write in cell.writes if write.source and write.record < record))
        for key, cell in cells.items()
        if key != skipped and cell.is_contended
    )
    return replace(_STALE, turns=frozenset(each for each in turns if each[2]), sights=frozenset(_sights(cells, record)))
