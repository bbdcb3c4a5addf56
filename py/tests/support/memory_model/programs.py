"""Random programs that synchronise as real ones do, and mutants of them that synchronise a little less."""

import random
from itertools import count, pairwise

from support.memory_model.axioms import MEETINGS, Op, Place, Program, judge

_WEAKER = {
    "load": {"acquire": ["relaxed"], "relaxed": ["weak"], "volatile": ["weak"]},
    "store": {"release": ["relaxed"], "relaxed": ["weak"], "volatile": ["weak"]},
    "fence": {sem: ["acquire", "release"] for sem in ("acq_rel", "sc", "membar")},
}
_WEAKER_ATOMIC = {"acq_rel": ["acquire", "release"], "acquire": ["relaxed"], "release": ["relaxed"]}


def generate(seed):
    """Right by construction, except that some are then damaged."""
    rng = random.Random(seed)
    program = _Writer(rng).program()
    for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 1, 2])):
        if choices := list(mutants(program).values() if rng.random() < 0.75 else _misplacements(program)):
            program = rng.choice(choices)
    return program


def mutants(program):
    """Each program with one fence, scope, sem, wait or barrier dropped or weakened, by what was done."""
    found = {}
    for thread, index, op in program.ops():
        if op.kind in MEETINGS:
            members = {member[:2] for member in program.members(op)}
            found[f"no {op.kind} {op.name}"] = _with(program, members, None)
            if op.kind == "syncwarp":
                found[f"a shuffle for syncwarp {op.name}"] = _with(program, members, op._replace(kind="shuffle"))
            continue
        for change, weaker in _weakenings(op):
            found[f"{op.kind} at {thread}.{index}: {change}"] = _with(program, {(thread, index)}, weaker)
    return found


def sample_mutants(program, seed, most=None):
    """None for a program that races already."""
    found = [] if most == 0 or judge(program).races else list(mutants(program).items())
    return found if most is None or len(found) <= most else random.Random(seed).sample(found, most)


def _misplacements(program):
    """Each program with one fence a step too early or too late."""
    for thread, ops in enumerate(program.threads):
        for index, (first, second) in enumerate(pairwise(ops)):
            if first.kind.endswith("fence") or second.kind.endswith("fence"):
                yield _with(_with(program, {(thread, index)}, second), {(thread, index + 1)}, first)


def _weakenings(op):
    if op.kind in ("fence", "proxy_fence", "commit", "wait_group") or op.until is not None:
        yield "dropped", None
    if op.kind == "wait_group":
        yield "one group more", op._replace(value=op.value + 1)
    if op.sem not in ("weak", "volatile") and op.scope != "cta":
        yield "cta", op._replace(scope="cta")
    for sem in _WEAKER.get(op.kind, _WEAKER_ATOMIC).get(op.sem, ()):
        yield sem, op._replace(sem=sem)


def _with(program, positions, new):
    threads = [
        [new if (t, i) in positions else op for i, op in enumerate(ops)] for t, ops in enumerate(program.threads)
    ]
    return program._replace(threads=tuple(tuple(filter(None, ops)) for ops in threads))


class _Writer:
    """Appends to all threads in an order in which they could run, so that nothing deadlocks."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, count(1)
        blocks, warps = rng.choice([(1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (2, 2), (3, 1), (4, 1)])
        lanes = rng.sample(range(32), rng.choice([2, 3, 3, 4]))
        self.places = [Place(rng.randrange(blocks), rng.randrange(warps), lane) for lane in lanes]
        self.threads = [[] for _ in lanes]
        self.everyone = range(len(lanes))

    def program(self):
        rng = self.rng
        episodes = [self.relay] * 6 + [self.gather, self.broadcast, self.peek, self.lock, self.ticket, self.copy] * 2
        rng.choice(episodes)()
        # A second episode's synchronisation may make up for what the first one lacks.
        if sum(map(len, self.threads)) < 10 and rng.random() < 0.5:
            rng.choice([self.relay, self.copy, self.peek])()
        return Program(tuple(self.places), tuple(map(tuple, self.threads)))

    def some(self, least=2, most=4):
        return self.rng.sample(self.everyone, min(self.rng.randint(least, most), len(self.places)))

    def share(self, threads, depth):
        """Whether they share a block (depth 1) or a warp (2)."""
        return len({self.places[thread][:depth] for thread in threads}) == 1

    def beside(self, threads, depth):
        return [other for other in self.everyone if any(self.share([thread, other], depth) for thread in threads)]

    def cell(self, threads):
        return f"{'s' if self.share(threads, 1) and self.rng.random() < 0.5 else 'g'}{next(self.numbers)}"

    def scope(self, threads):
        return self.rng.choice(["cta", "cta", "gpu"] if self.share(threads, 1) else ["gpu", "gpu", "sys"])

    def value(self):
        return 100 * next(self.numbers)

    def add(self, thread, *args, **fields):
        self.threads[thread].append(op := Op(*args, **fields))
        return op

    def touch(self, thread, cell, kinds=("load", "store"), when=None):
        kind, sem = self.rng.choice(kinds), self.rng.choice(["weak"] * 10 + ["volatile", "relaxed"])
        self.add(thread, kind, cell, sem, value=self.value() * (kind == "store"), when=when, shown=kind == "load")

    def fence(self, thread, peers, side):
        self.add(thread, "fence", "", self.rng.choice(["acq_rel", "acq_rel", "sc", "membar", side]), self.scope(peers))

    def relaxed(self, kind, peers):
        is_volatile = kind in ("load", "store") and self.rng.random() < 0.4
        return ("volatile", "sys") if is_volatile else ("relaxed", self.scope(peers))

    def release(self, thread, peers, kind, cell, **fields):
        if self.rng.random() < 0.5:
            self.add(thread, kind, cell, "release", self.scope(peers), **fields)
        else:
            self.fence(thread, peers, "release")
            self.add(thread, kind, cell, *self.relaxed(kind, peers), **fields)

    def acquire(self, thread, peers, kind, cell, **fields):
        way = self.rng.random()
        if way < 0.45:
            self.add(thread, kind, cell, "acquire", self.scope(peers), shown=True, **fields)
            return
        self.add(thread, kind, cell, *self.relaxed(kind, peers), shown=True, **fields)
        if way < 0.9 or kind == "cas":
            self.fence(thread, peers, "acquire")
        else:
            self.add(thread, "load", cell, "acquire", self.scope(peers), shown=True)

    def spin(self, thread, peers, flag, until):
        self.acquire(thread, peers, self.rng.choice(["load", "load", "add"]), flag, until=until)

    def meet(self, kind, threads, arriving=()):
        name = next(self.numbers)
        for thread in threads:
            self.add(thread, "bar_arrive" if thread in arriving else kind, name=name)

    def hand_over(self, giver, taker):
        pair = [giver, taker]
        ways = [self.by_flag] * 2 + [self.by_release_sequence] + [self.by_mbarrier] * self.share(pair, 1)
        ways += [self.by_another_flag] * (self.rng.random() < 0.4)
        ways += [self.by_barrier] * 2 * self.share(pair, 1) + [self.by_syncwarp] * 2 * self.share(pair, 2)
        self.rng.choice(ways)(giver, taker)

    def by_flag(self, giver, taker):
        pair = [giver, taker]
        flag = self.cell(pair)
        self.release(giver, pair, self.rng.choice(["store", "store", "exch", "red"]), flag, value=1)
        self.spin(taker, pair, flag, 1)
        if self.rng.random() < 0.15:
            self.touch(taker, flag)

    def by_another_flag(self, giver, taker):
        """One side synchronises on a flag that the other never uses. That works with a fence, and not without."""
        pair = [giver, taker]
        flag, other = self.cell(pair), self.cell(pair)
        if self.rng.random() < 0.5:
            self.release(giver, pair, "store", other, value=1)
            self.add(giver, "store", flag, *self.relaxed("store", pair), 1)
            self.spin(taker, pair, flag, 1)
        else:
            self.release(giver, pair, "store", flag, value=1)
            self.add(taker, "load", flag, *self.relaxed("load", pair), until=1, shown=True)
            self.acquire(taker, pair, "load", other)

    def by_release_sequence(self, giver, taker):
        """A third write comes between. An atomic, or a store of the giver's, carries the release on."""
        third = self.rng.choice(self.everyone)
        flag = self.cell([giver, third, taker])
        self.release(giver, [giver, third, taker], "store", flag, value=1)
        if third != giver:
            self.add(third, "load", flag, "relaxed", self.scope([giver, third, taker]), until=1, shown=True)
        kind = self.rng.choice(["add", "red", "exch", "store"])
        peers = self.rng.choice([[giver, third, taker], [giver, third, taker], [giver, third]])
        self.add(third, kind, flag, "relaxed", self.scope(peers), 2)
        self.spin(taker, [giver, third, taker], flag, 2)

    def by_mbarrier(self, giver, taker):
        barrier = f"m{next(self.numbers)}"
        arriving = sorted({giver, self.rng.choice(self.beside([giver], 1))})
        for thread in arriving:
            sem = self.rng.choice(["release", "release", "relaxed"])
            if sem == "relaxed":
                self.fence(thread, [thread], "release")
            self.add(thread, "arrive", barrier, sem, "cta", 1)
        self.wait(taker, barrier, len(arriving))

    def wait(self, thread, barrier, arrivals):
        sem = self.rng.choice(["acquire", "acquire", "relaxed"])
        self.add(thread, "wait", barrier, sem, "cta", until=arrivals)
        if sem == "relaxed":
            self.fence(thread, [thread], "acquire")

    def by_barrier(self, giver, taker):
        if self.rng.random() < 0.5:
            self.meet("syncthreads", self.beside([giver], 1))
            return
        # Now and then the wrong side only arrives.
        hasty = self.rng.choice([[], [], [giver], [giver], [giver], [taker]]) * (not self.share([giver, taker], 2))
        self.meet("bar_sync", self.beside([giver, taker], 2), self.beside(hasty, 2))

    def by_syncwarp(self, giver, taker):
        kind = self.rng.choice(["syncwarp"] * 8 + ["shuffle", "vote"])
        self.meet(kind, self.rng.choice([[giver, taker], self.beside([giver], 2)]))

    def relay(self):
        """Cells pass from thread to thread, and those on the way need not touch them."""
        route = self.some()
        route += route[:1] * (len(route) < 4 and self.rng.random() < 0.3)
        cells = [self.cell(route) for _ in range(self.rng.randint(1, 2))]
        for cell in cells:
            self.touch(route[0], cell, ["load", "store", "store"])
        for giver, taker in pairwise(route):
            self.hand_over(giver, taker)
            for cell in cells:
                if taker == route[-1] or self.rng.random() < 0.3:
                    self.touch(taker, cell, ["load", "load", "store"])
            if self.rng.random() < 0.07:
                self.touch(giver, cells[0])

    def gather(self):
        """Several threads write, or read one cell, and then count themselves off for another."""
        taker, *givers = peers = self.some(3)
        counter, common = self.cell(peers), self.rng.random() < 0.5
        cells = [self.cell(peers)] * len(givers) if common else [self.cell(peers) for _ in givers]
        for giver, cell in zip(givers, cells, strict=True):
            self.touch(giver, cell, ["load" if common else "store"])
            self.release(giver, peers, self.rng.choice(["add", "red"]), counter, value=1)
        self.acquire(taker, peers, "load", counter, until=len(givers) - (self.rng.random() < 0.1))
        for cell in dict.fromkeys(cells):
            self.touch(taker, cell, ["store" if common else "load"])

    def broadcast(self):
        giver, *takers = peers = self.some(3)
        cell, flag = self.cell(peers), self.cell(peers)
        self.touch(giver, cell, ["store"])
        self.release(giver, peers, "store", flag, value=1)
        for taker in takers:
            self.acquire(taker, [giver, taker], "load", flag, until=1)
            self.touch(taker, cell, ["load"])

    def peek(self):
        """The flag is read once, and the data only if it was set. The wrong test races on one schedule only."""
        giver, taker = pair = self.some(2, 2)
        cell, flag, name = self.cell(pair), self.cell(pair), f"r{next(self.numbers)}"
        self.touch(giver, cell, ["store"])
        self.release(giver, pair, "store", flag, value=1)
        self.acquire(taker, pair, self.rng.choice(["load", "add"]), flag, name=name)
        self.touch(taker, cell, when=(name, int(self.rng.random() < 0.85)))

    def lock(self):
        peers = self.some(2, 3)
        lock, total, commutes = self.cell(peers), self.cell(peers), self.rng.random() < 0.7
        for thread in peers:
            self.acquire(thread, peers, "cas", lock, value=1, until=0)
            self.add(thread, "load", total, name=(name := f"r{next(self.numbers)}"), shown=not commutes)
            self.add(thread, "store", total, value=self.value(), plus=(name,))
            self.release(thread, peers, self.rng.choice(["store", "exch"]), lock)

    def ticket(self):
        """Whoever draws the last ticket adds up what all have left."""
        peers = self.some(2, 3)
        counter, total, parts = self.cell(peers), self.cell(peers), [self.cell(peers) for _ in peers]
        sem, resets, base = self.rng.choice(["weak"] * 4 + ["volatile"]), self.rng.random() < 0.3, self.value()
        for thread, part in zip(peers, parts, strict=True):
            last = (f"r{next(self.numbers)}", len(peers) - 1)
            self.add(thread, "store", part, sem, value=self.value())
            if self.rng.random() < 0.5:
                self.add(thread, "add", counter, "acq_rel", self.scope(peers), 1, last[0])
            else:
                self.release(thread, peers, "add", counter, value=1, name=last[0])
                self.fence(thread, peers, "acquire")
            names = [
                self.add(thread, "load", cell, sem, name=f"r{next(self.numbers)}", when=last).name for cell in parts
            ]
            self.add(thread, "store", total, value=base, plus=tuple(names), when=last)
            if resets:
                self.add(thread, "store", counter, when=last)

    def copy(self):
        """An asynchronous copy to shared memory, with a use of the cell before it and one after."""
        issuer, cell, is_bulk = self.rng.choice(self.everyone), f"s{next(self.numbers)}", self.rng.random() < 0.5
        before, waiter, reader = self.rng.choices(self.beside([issuer], 1), k=3)
        fencer = self.rng.choice([before, issuer]) if is_bulk else None
        self.touch(before, cell)
        if before != issuer:
            if fencer == before:
                self.add(before, "proxy_fence")
            self.hand_over(before, issuer)
        if fencer == issuer:
            self.add(issuer, "proxy_fence")
        if is_bulk:
            self.add(issuer, "bulk", cell, value=self.value(), name=(barrier := f"m{next(self.numbers)}"))
            self.wait(waiter, barrier, 1)
            self.touch(waiter, cell, ["load"])
        else:
            waiter, later_groups = issuer, self.rng.randint(0, 1)
            self.add(issuer, "cp_async", cell, value=self.value())
            for _ in range(1 + later_groups):
                self.add(issuer, "commit")
            self.add(issuer, "wait_group", value=later_groups)
        if reader != waiter:
            self.hand_over(waiter, reader)
        self.touch(reader, cell, ["load", "load", "store"])
