"""The classic tests of a memory model, at each scope and placement, with answers worked out by hand."""

from itertools import product
from typing import NamedTuple

from support.memory_model.axioms import Op, Place, Program

PLACEMENTS = {
    "warp": [Place(0, 0, lane) for lane in range(4)],
    "block": [Place(0, warp, 0) for warp in range(4)],
    "grid": [Place(block, 0, 0) for block in range(4)],
}
WRITE, READ = Op("store", "gdata", value=7), Op("load", "gdata", shown=True)


class Litmus(NamedTuple):
    program: Program
    is_racy: bool
    weak_outcome: tuple[int, ...] | None = None  # What the shown reads get in the outcome that the test is about.
    is_allowed: bool = False


def _through_memory(scope):
    """Name, threads and answer, given that the scope holds every thread."""

    def store(cell, sem="relaxed", value=1):
        return Op("store", f"g{cell}", sem, scope, value)

    def load(cell, sem="relaxed", **fields):
        return Op("load", f"g{cell}", sem, scope, shown=True, **fields)

    def spin(cell, sem="relaxed", until=1):
        return load(cell, sem, until=until)

    def atom(kind, sem="relaxed", value=1, **fields):
        return Op(kind, "gx", sem, scope, value, **fields)

    light, heavy, membar, acquire, release = (
        Op("fence", "", sem, scope) for sem in ("acq_rel", "sc", "membar", "acquire", "release")
    )
    give, take = [WRITE, store("x", "release")], [spin("x", "acquire"), READ]
    yield "MP", [give, take], False, (1, 0), False
    yield "MP+fences", [[WRITE, light, store("x")], [spin("x"), light, READ]], False, (1, 0), False
    yield "MP+membars", [[WRITE, membar, store("x")], [spin("x"), membar, READ]], False
    yield "MP+one_sided_fences", [[WRITE, release, store("x")], [spin("x"), acquire, READ]], False
    yield "MP+swapped_fences", [[WRITE, acquire, store("x")], [spin("x"), release, READ]], True
    yield "MP+no_release", [[WRITE, store("x")], take], True
    yield "MP+no_acquire", [give, [spin("x"), READ]], True
    yield "MP+late_fence", [[WRITE, store("x"), heavy], [spin("x"), heavy, READ]], True
    yield "MP+late_write", [give[::-1], take], True
    yield "MP+no_wait", [give, [load("x", "acquire"), READ]], True
    yield "MP+if_set", [give, [load("x", "acquire", name="r"), READ._replace(when=("r", 1))]], False, (1, 0), False
    yield "MP+if_clear", [give, [load("x", "acquire", name="r"), READ._replace(when=("r", 0))]], True
    yield "MP+release_elsewhere", [[*give, store("y")], [spin("y", "acquire"), READ]], True
    yield "MP+acquire_elsewhere", [give, [spin("x"), load("y", "acquire"), READ]], True
    yield "MP+acquire_again", [give, [spin("x"), load("x", "acquire"), READ]], False
    yield "MP+relaxed_data", [[store("y"), store("x")], [spin("x"), load("y")]], False, (1, 0), True
    yield "MP+ordered_data", [[store("y"), light, store("x")], [spin("x"), light, load("y")]], False, (1, 0), False
    yield "observed", [[store("x")], [spin("x"), Op("load", "gx", shown=True)]], False, (1, 0), False

    for name, fences, is_allowed in (("", [], True), ("+acq_rel", [light], True), ("+sc", [heavy], False)):
        sides = [[store("x"), *fences, load("y")], [store("y"), *fences, load("x")]]
        yield f"SB{name}", sides, False, (0, 0), is_allowed
        readers = [[load("x"), *fences, load("y")], [load("y"), *fences, load("x")]]
        yield f"IRIW{name}", [[store("x")], [store("y")], *readers], False, (1, 0, 1, 0), is_allowed
    yield "CoRR", [[store("x")], [load("x"), load("x")]], False, (1, 0), False

    sides = [[load("x", "acquire"), store("y", "release")], [load("y", "acquire"), store("x", "release")]]
    yield "LB", sides, False, (1, 1), False
    yield "LB+data", [[READ, store("x", "release")], [spin("x", "acquire"), WRITE]], False, (7, 1), False
    yield "LB+data+no_release", [[READ, store("x")], [spin("x", "acquire"), WRITE]], True

    for name, sem, is_allowed in (("WRC", "release", False), ("WRC+no_release", "relaxed", True)):
        threads = [[store("x")], [spin("x"), store("y", sem)], [spin("y", "acquire"), load("x")]]
        yield name, threads, False, (1, 1, 0), is_allowed
    last = [spin("y", "acquire"), READ]
    yield "ISA2", [give, [spin("x", "acquire"), store("y", "release")], last], False, (1, 1, 0), False
    yield "ISA2+one_fence", [give, [spin("x"), light, store("y")], last], False
    yield "ISA2+no_acquire", [give, [spin("x"), store("y", "release")], last], True
    yield "ISA2+no_fence_between", [[WRITE, heavy, store("x")], [spin("x"), store("y")], [spin("y"), heavy, READ]], True

    last = [spin("x", "acquire", 2), READ]
    yield "sequence+atom", [give, [spin("x"), atom("add")], last], False
    yield "sequence+red", [give, [spin("x"), atom("red")], last], False
    yield "sequence+own_store", [[*give, store("x", value=2)], last], False
    yield "sequence+other_store", [give, [spin("x"), store("x", value=2)], last], True
    # The third thread sees the release, so the second's atomic comes after it, but has acquired nothing to pass on.
    for kind in ("add", "red"):
        second = [spin("y", "acquire"), atom(kind), light, READ]
        yield f"{kind}_then_fence", [give, second, [spin("x"), store("y", "release")]], kind == "red"

    for name, enter, leave in (
        ("", "acquire", "release"),
        ("+no_acquire", "relaxed", "release"),
        ("+no_release", "acquire", "relaxed"),
    ):
        critical = [[Op("load", "gdata", name=f"r{n}"), WRITE._replace(value=n, plus=(f"r{n}",))] for n in (10, 200)]
        threads = [[atom("cas", enter, until=0), *section, store("x", leave, 0)] for section in critical]
        yield f"lock{name}", threads, bool(name)
    yield "counter", [[atom("red")], [atom("red", value=2)]], False


def _within_a_block(placement):
    def meet(kind):
        return Op(kind, name=2)

    def shared(op):
        return op._replace(cell="sdata")

    yield "nothing", [[WRITE], [READ]], True
    yield "syncthreads", [[WRITE, meet("syncthreads")], [meet("syncthreads"), READ]], False
    yield "bar_sync", [[WRITE, meet("bar_sync")], [meet("bar_sync"), READ]], False
    if placement == "warp":
        for kind in ("syncwarp", "shuffle", "vote"):
            yield kind, [[WRITE, meet(kind)], [meet(kind), READ]], kind != "syncwarp"
        yield "syncwarp+left_out", [[WRITE, meet("syncwarp")], [meet("syncwarp")], [READ]], True
    else:
        yield "bar_arrive", [[WRITE, meet("bar_arrive")], [meet("bar_sync"), READ]], False
        yield "bar_arrive+backwards", [[WRITE, meet("bar_sync")], [meet("bar_arrive"), READ]], True

    arrive, wait = Op("arrive", "m", "release", "cta", 1), Op("wait", "m", "acquire", "cta", until=1)
    yield "mbarrier", [[WRITE, arrive], [wait, READ]], False
    yield "mbarrier+relaxed_arrive", [[WRITE, arrive._replace(sem="relaxed")], [wait, READ]], True
    yield "mbarrier+relaxed_wait", [[WRITE, arrive], [wait._replace(sem="relaxed"), READ]], True
    yield "mbarrier+for_another", [[arrive], [wait, READ], [WRITE]], True

    copy, commit, done, sync = Op("cp_async", "sdata", value=9), Op("commit"), Op("wait_group"), meet("syncthreads")
    reader = [sync, shared(READ)]
    yield "cp_async", [[copy, commit, done, sync], reader], False
    yield "cp_async+no_commit", [[copy, done, sync], reader], True
    yield "cp_async+late_wait", [[copy, commit, sync, done], reader], True
    yield "cp_async+still_pending", [[copy, commit, done._replace(value=1), sync], reader], True
    yield "cp_async+empty_group", [[copy, commit, commit, done._replace(value=1), sync], reader], False
    yield "cp_async+own_read", [[copy, commit, shared(READ), done]], True

    bulk, fence = [Op("bulk", "sdata", value=9, name="m"), wait, shared(READ)], Op("proxy_fence")
    yield "bulk+writer_fences", [[shared(WRITE), fence, sync], [sync, *bulk]], False
    yield "bulk+issuer_fences", [[shared(WRITE), sync], [sync, fence, *bulk]], False
    yield "bulk+early_fence", [[shared(WRITE), sync], [fence, sync, *bulk]], True
    yield "bulk+after_read", [[shared(READ), sync], [sync, *bulk]], False


def _across_levels():
    """Two threads of one block, and one of another."""
    sync, near, far = Op("syncthreads", name=2), Op("fence", "", "acq_rel", "cta"), Op("fence", "", "acq_rel", "gpu")
    flag, spin = Op("store", "gx", "volatile", value=1), Op("load", "gx", "volatile", until=1, shown=True)
    yield "barrier_then_fence", [[WRITE, sync], [sync, far, flag], [spin, far, READ]], False
    yield "fence_then_barrier", [[WRITE, sync], [far, sync, flag], [spin, far, READ]], True
    # The ISA wants a fence and its flag in one thread, but shipped code has a barrier between them.
    yield "writer_fences", [[WRITE, far, sync], [sync, flag], [spin, far, READ]], False
    yield "narrow_release", [[WRITE, sync], [sync, near, flag], [spin, far, READ]], True
    yield "narrow_acquire", [[WRITE, sync], [sync, far, flag], [spin, near, READ]], True
    yield "acquire_then_barrier", [[sync, READ], [spin, far, sync], [WRITE, far, flag]], False
    yield "barrier_then_acquire", [[sync, far, READ], [spin, sync], [WRITE, far, flag]], False


def _table():
    def entry(places, threads, *answer):
        return Litmus(Program(tuple(places[: len(threads)]), tuple(map(tuple, threads))), *answer)

    for (placement, places), scope in product(PLACEMENTS.items(), ("cta", "gpu", "sys")):
        for name, threads, *answer in _through_memory(scope):
            is_too_narrow = (placement, scope) == ("grid", "cta")
            yield f"{name}-{scope}-{placement}", entry(places, threads, *([True] if is_too_narrow else answer))
    for placement in ("warp", "block"):
        for name, *test in _within_a_block(placement):
            yield f"{name}-{placement}", entry(PLACEMENTS[placement], *test)
    for name, *test in _across_levels():
        yield name, entry([Place(0, 0, 0), Place(0, 1, 0), Place(1, 0, 0)], *test)


TABLE = dict(_table())
