"""The PTX memory model, stated plainly: list the executions of a small program, and build the ISA's relations.

An execution is an interleaving in which a strong load may also return a stale value, if the axioms allow it. That gives
the weak outcomes of MP, SB and IRIW, though not those of LB and 2+2W, which need a thread to run out of order.

Where the ISA leaves room:
- The order of `fence.sc` forbids values, but excuses no race: the opposite order is nearly always possible too.
- A proxy fence may be any thread's, if it lies between the write and the bulk copy. A read before the copy needs none.

It allows one thing that the ISA does not: a barrier may lie between a fence and its flag.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

ACQUIRING = ("acquire", "acq_rel", "sc", "membar")
RELEASING = ("release", "acq_rel", "sc", "membar")
ATOMICS = ("add", "exch", "cas", "red", "arrive")
BARRIERS = ("syncthreads", "bar_sync", "bar_arrive", "syncwarp")
MEETINGS = (*BARRIERS, "shuffle", "vote")
COPIES = ("cp_async", "bulk")


class Place(NamedTuple):
    block: int
    warp: int
    lane: int


class Op(NamedTuple):
    """One instruction. Cells start at 0. `g...` is global, `s...` shared, and `m...` an mbarrier in its first phase.

    load, store, add, exch, red   as in PTX
    cas                           puts `value` in place of 0
    arrive, wait                  on an mbarrier, which counts arrivals up to `until`
    cp_async, commit, wait_group  copies `value` to a shared cell; `wait_group` leaves `value` groups pending
    bulk, proxy_fence             copies likewise, in the async proxy, and then arrives on the mbarrier `name`
    fence
    MEETINGS                      among all threads that have one of this `name`
    """

    kind: str
    cell: str = ""
    sem: str = "weak"
    scope: str = "sys"
    value: int = 0
    name: str | int = ""  # For a read, the register that it sets.
    until: int | None = None  # Repeats until it reads this much or more, or for `cas` until it succeeds.
    when: tuple[str, int] | None = None  # Runs only if that register has this value.
    plus: tuple[str, ...] = ()  # Registers that a store adds to `value`.
    shown: bool = False  # What it reads is an output.


class Program(NamedTuple):
    places: tuple[Place, ...]
    threads: tuple[tuple[Op, ...], ...]

    def ops(self):
        return [(thread, index, op) for thread, ops in enumerate(self.threads) for index, op in enumerate(ops)]

    def location(self, thread, cell):
        return cell if cell.startswith("g") else f"{cell}_{self.places[thread].block}"

    def locations(self):
        """Those whose last values are outputs."""
        return sorted({self.location(thread, op.cell) for thread, _, op in self.ops() if op.cell[:1] in ("g", "s")})

    def members(self, meeting):
        return [(t, index, op) for t, index, op in self.ops() if op.kind in MEETINGS and op.name == meeting.name]


class Event(NamedTuple):
    """A location's writes are numbered in coherence order, and 0 is its initial value."""

    thread: int
    index: int
    op: Op
    location: str = ""
    reads: int | None = None
    writes: int | None = None
    got: int = 0
    put: int = 0
    is_async: bool = False
    is_retried: bool = False


@dataclass
class Judgement:
    races: set = field(default_factory=set)  # Pairs of (thread, index).
    visible_race: bool = False  # Some race is over a value that reaches an output.
    always_visible: bool = True  # Every execution has such a race.
    deadlocks: bool = False
    outcomes: set = field(default_factory=set)  # What the shown reads got, then the last value of each location.
    # Those left if every strong read acquired. The CUDA guide's last-block reduction counts on that.
    outcomes_if_reads_acquire: set = field(default_factory=set)


def judge(program, every_interleaving=False):
    judgement = Judgement()
    for events, is_stuck, is_stale in _executions(program, every_interleaving):
        execution = _Execution(program, events)
        if is_stale and not execution.is_allowed():
            continue
        races = execution.races()
        judgement.races |= {tuple(sorted((events[a][:2], events[b][:2]))) for a, b in races}
        is_visible = any(execution.is_visible(a, b) for a, b in races)
        judgement.visible_race |= is_visible
        judgement.always_visible &= is_visible
        judgement.deadlocks |= is_stuck
        if not is_stuck:
            judgement.outcomes.add(outcome := execution.outcome())
            if not is_stale or execution.is_allowed(reads_acquire=True):
                judgement.outcomes_if_reads_acquire.add(outcome)
    return judgement


def _morally_strong(program, thread, op, other_thread, other):
    if thread == other_thread:
        return True
    if "weak" in (op.sem, other.sem):
        return False
    return "cta" not in (op.scope, other.scope) or program.places[thread].block == program.places[other_thread].block


def _executions(program, every_interleaving):
    """Yields each distinct one: its events, whether it ends stuck, and whether some load was stale."""
    seen, todo = set(), [((0,) * len(program.threads), (), False)]
    stepper = _Stepper(program)
    while todo:
        counters, events, is_stale = todo.pop()
        running = [thread for thread, ops in enumerate(program.threads) if counters[thread] < len(ops)]
        # Only the order of strong accesses can tell two race-free executions apart, so the rest may go first.
        running.sort(key=lambda thread: stepper.is_contended(thread, counters[thread]))
        steps = []
        for thread in running:
            steps += [(thread, *step) for step in stepper.steps(thread, counters, events)]
            if steps and not every_interleaving and not stepper.is_contended(thread, counters[thread]):
                break
        if all(stale or not advances for _, _, advances, stale in steps):
            yield events, bool(running), is_stale
        for thread, new, advances, stale in steps:
            after = (*counters[:thread], counters[thread] + advances, *counters[thread + 1 :])
            if (key := (after, frozenset(events + new))) not in seen:
                seen.add(key)
                todo.append((after, events + new, is_stale or stale))


class _Stepper:
    def __init__(self, program):
        self.program = program
        self.awaited, self.polls_that_may_race = {}, set()
        for thread, index, op in program.ops():
            if op.kind in MEETINGS:
                warp = program.places[thread][:2]
                members = [member[:2] for member in program.members(op)]
                self.awaited[thread, index] = [
                    (t, i) for t, i in members if op.kind != "bar_arrive" or program.places[t][:2] == warp
                ]
            if op.until is not None and any(
                other.cell == op.cell and not _morally_strong(program, thread, op, t, other)
                for t, _, other in program.ops()
            ):
                self.polls_that_may_race.add((thread, index))

    def is_contended(self, thread, index):
        op = self.program.threads[thread][index]
        return bool(op.cell) and (op.sem != "weak" or op.until is not None)

    def steps(self, thread, counters, events):
        """Each way to go on: the new events, whether the instruction is over, and whether it read a stale value."""
        index = counters[thread]
        op = self.program.threads[thread][index]
        own = [event for event in events if event.thread == thread]
        registers = {event.op.name: event.got for event in own if event.reads is not None}
        if op.when and registers.get(op.when[0]) != op.when[1]:
            return [((), True, False)]
        if not op.cell:
            is_ready = all(counters[t] >= i for t, i in self.awaited.get((thread, index), ()))
            return [((Event(thread, index, op),), True, False)] * is_ready

        location = self.program.location(thread, op.cell)
        event, history = Event(thread, index, op, location), _history(events, location)
        if op.kind == "store":
            value = op.value + sum(registers.get(name, 0) for name in op.plus)
            return [((event._replace(writes=len(history), put=value),), True, False)]
        if op.kind in COPIES:
            return [(self._copy(event, len(history), events), True, False)]

        newest = oldest = len(history) - 1
        if op.kind == "load" and op.sem != "weak":
            oldest = max((e.writes or e.reads for e in own if e.location == location), default=0)
        steps = []
        for source in range(oldest, newest + 1):
            got = history[source]
            read = event._replace(reads=source, got=got)
            if op.kind in ATOMICS and (op.kind != "cas" or got == 0):
                read = read._replace(writes=newest + 1, put=op.value + got * (op.kind != "exch"))
            if op.until is None or (got == 0 if op.kind == "cas" else got >= op.until):
                steps.append(((read,), True, source < newest))
            # A round that fails can only add order, unless it races itself. One such round stands for all.
            elif (thread, index) in self.polls_that_may_race and not any(e.index == index for e in own):
                steps.append(((read._replace(is_retried=True),), False, source < newest))
        return steps

    def _copy(self, event, number, events):
        thread, index, op = event[:3]
        new = Event(thread, index, op), event._replace(writes=number, put=op.value, is_async=True)
        if op.kind == "cp_async":
            return new
        location = self.program.location(thread, op.name)
        history = _history(events, location)
        arrive = Op("arrive", op.name, "release", "cta", 1)
        counted = (len(history) - 1, len(history), history[-1], history[-1] + 1)
        return *new, Event(thread, index, arrive, location, *counted, is_async=True)


def _history(events, location):
    return [0, *(event.put for event in events if event.location == location and event.writes)]


def _closure(pairs):
    after = defaultdict(set)
    for a, b in pairs:
        after[a].add(b)
    is_growing = True
    while is_growing:
        is_growing = False
        for a in sorted(after, reverse=True):
            reached = after[a].union(*(after.get(b, ()) for b in after[a]))
            is_growing |= len(reached) > len(after[a])
            after[a] = reached
    return {(a, b) for a, reached in after.items() for b in reached}


class _Execution:
    """Relations are sets of pairs of positions in `events`."""

    def __init__(self, program, events):
        self.program, self.events = program, events
        accesses = [(a, event) for a, event in enumerate(events) if event.location]
        self.same_location = {(a, b) for (a, x), (b, y) in product(accesses, repeat=2) if x.location == y.location}
        self.reads_from = {(w, r) for w, r in self.same_location if events[w].writes and self._is_source(w, r)}
        self.observation = _closure(pair for pair in self.reads_from if self.morally_strong(*pair))
        self.program_order = {
            (a, b)
            for (a, x), (b, y) in combinations(enumerate(events), 2)
            if x.thread == y.thread and not x.is_async and not y.is_async
        }
        self.base = self._base_causality(reads_acquire=False)

    def _is_source(self, write, read):
        return self.events[write].writes == self.events[read].reads

    def _having(self, *kinds):
        return [a for a, event in enumerate(self.events) if event.op.kind in kinds]

    def morally_strong(self, a, b):
        x, y = self.events[a], self.events[b]
        if (x.is_async or y.is_async) and "weak" in (x.op.sem, y.op.sem):
            return False
        return _morally_strong(self.program, x.thread, x.op, y.thread, y.op)

    def _order_for(self, event):
        """Unlike the ISA, and like hardware, it lets a barrier lie between a fence and its flag."""
        return self._through_barriers if event.op.kind == "fence" else self.program_order

    @cached_property
    def _through_barriers(self):
        waits = [a for a in self._having(*BARRIERS) if self.events[a].op.kind != "bar_arrive"]
        met = {(a, b) for a, b in product(waits, repeat=2) if self.events[a].op.name == self.events[b].op.name}
        return _closure(self.program_order | met)

    def _release_heads(self, write):
        """The first operation of each release pattern that ends in this write."""
        return [
            a
            for a, event in enumerate(self.events)
            if event.op.sem in RELEASING
            and (a == write or (a, write) in self._order_for(event))
            and (event.op.kind == "fence" or (a, write) in self.same_location)
        ]

    def _acquire_tails(self, read, reads_acquire):
        """The last operation of each acquire pattern that starts with this read."""
        if self.events[read].op.kind in ("red", "arrive"):
            return []
        return [read] * reads_acquire + [
            a
            for a, event in enumerate(self.events)
            if event.op.sem in ACQUIRING
            and (a == read or (read, a) in self._order_for(event))
            and (event.op.kind == "fence" or (read, a) in self.same_location)
        ]

    def _synchronizes_with(self, reads_acquire):
        through_memory = {
            (head, tail)
            for write, read in self.observation
            if "weak" not in (self.events[write].op.sem, self.events[read].op.sem)
            for head, tail in product(self._release_heads(write), self._acquire_tails(read, reads_acquire))
            if self.morally_strong(head, tail)
        }
        return through_memory | {
            (a, b)
            for a, b in product(self._having(*BARRIERS), repeat=2)
            if self.events[a].op.name == self.events[b].op.name and self.events[b].op.kind != "bar_arrive"
        }

    def _asynchronous_order(self):
        """A copy follows its instruction, and precedes the waits that cover its group."""
        pairs = {(a - 1, a) for a, event in enumerate(self.events) if event.is_async}
        for copy, wait in product(self._having("cp_async"), self._having("wait_group")):
            commits = sum({(copy - 1, c), (c, wait)} <= self.program_order for c in self._having("commit"))
            if self.events[copy].is_async and commits > self.events[wait].op.value:
                pairs.add((copy, wait))
        return pairs

    def _base_causality(self, reads_acquire):
        return _closure(self.program_order | self._asynchronous_order() | self._synchronizes_with(reads_acquire))

    def _causality(self, base):
        """Only between accesses of one location, which is all that the axioms ask about."""
        preserved = {(a, b) for a, b in base & self.same_location if self._crosses_no_proxy(a, b, base)}
        return preserved | {(w, b) for w, r in self.observation for a, b in preserved if a == r}

    def _crosses_no_proxy(self, a, b, base):
        x, y = self.events[a], self.events[b]
        if y.op.kind != "bulk" or x.op.kind == "bulk" or not x.writes:
            return True
        return any({(a, fence), (fence, b)} <= base for fence in self._having("proxy_fence"))

    def races(self):
        ordered = self._causality(self.base)
        return {
            (a, b)
            for a, b in self.same_location
            if a < b
            and (self.events[a].writes or self.events[b].writes)
            and not self.morally_strong(a, b)
            and not {(a, b), (b, a)} & ordered
        }

    def is_allowed(self, reads_acquire=False):
        """Whether, for some order of the `fence.sc`, communication never runs against causality."""
        against = {(b, a) for a, b in self.same_location if a != b and self._communicates(a, b)}
        fences = [a for a in self._having("fence") if self.events[a].op.sem in ("sc", "membar")]
        pairs = [pair for pair in combinations(fences, 2) if self.morally_strong(*pair)]

        def can_order(base):
            if self._causality(base) & against:
                return False
            for a, b in pairs:
                if not {(a, b), (b, a)} & base:
                    return any(can_order(_closure(base | {pair})) for pair in ((a, b), (b, a)))
            return True

        return can_order(self._base_causality(True) if reads_acquire else self.base)

    def _communicates(self, a, b):
        x, y = self.events[a], self.events[b]
        return (a, b) in self.reads_from or bool(y.writes and (x.writes or x.reads) < y.writes)

    def outcome(self):
        got = {event[:2]: event.got for event in self.events if not event.is_retried}
        shown = [got.get((thread, index), 0) for thread, index, op in self.program.ops() if op.shown]
        return *shown, *(_history(self.events, location)[-1] for location in self.program.locations())

    def is_visible(self, a, b):
        """Whether a race is more than a discarded read, an overwritten write, or two writes of one value."""
        x, y = self.events[a], self.events[b]
        # A volatile read needs no acquire, as in the CUDA guide's last block.
        if y.op.sem == "volatile" and not y.writes and (a, b) in self._base_causality(True):
            return False
        if x.writes and y.writes and x.put != y.put and self._write_matters(b):
            return True
        return any(self.events[w].writes and self._read_matters(r) for w, r in ((a, b), (b, a)))

    def _write_matters(self, write):
        event = self.events[write]
        is_last = event.writes == len(_history(self.events, event.location)) - 1
        return is_last or any(self._read_matters(r) for w, r in self.reads_from if w == write)

    def _read_matters(self, read):
        event = self.events[read]
        if event.reads is None or event.is_retried:
            return False
        users = [b for a, b in self.program_order if a == read and event.op.name in self.events[b].op.plus]
        return event.op.shown or any(map(self._write_matters, users + [read] * (event.op.kind in ("add", "red"))))
