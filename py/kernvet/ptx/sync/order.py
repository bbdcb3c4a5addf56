"""The happens-before relation, as compiled code asks about it.

Time advances when an instruction first accesses memory after some synchronisation, so a time also tells the
instruction and the kind of access. A record of an access is its time and its thread.

Most kernels need only floors: the time of the last barrier of a block, and of a warp. Anything finer is in a
thread's vector clock. An asynchronous operation is recorded under the thread that issued it, but happens before
only what follows its completion, which is in that thread's list of events.
"""

from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.clocks import MBARRIERS, OBSERVED, PROXIED_GLOBAL, PROXIED_SHARED, THREADS, as_clocks, knows
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Longs, Struct, Words, bytes_at, longs_at, struct, viewer

TIME_SHIFT = 32
THREAD_MASK = (1 << TIME_SHIFT) - 1
WARP_LEVEL, WARPGROUP_LEVEL = 5, 7

# The bits of the kind of an access. One with none of them is weak.
VOLATILE, ATOMIC = 1, 2
STRONG = VOLATILE | ATOMIC
# Its scope holds only its own block.
NARROW = 4
# It reads a value that is put to use, so what it observes has happened.
OBSERVES = 8
# The whole warp makes it, as with `ldmatrix`.
OF_WARP = 16
# The queues of asynchronous operations. All but the first are in the async proxy.
COPIES, BULK_COPIES, PRODUCTS, SIGNALLED = 32, 64, 128, 256
ASYNC_PROXY = BULK_COPIES | PRODUCTS | SIGNALLED
# Those of tensor memory, which a whole warp waits for.
TENSOR_LOADS, TENSOR_STORES = 8192, 16384
# That of `st.async`.
REMOTE_STORES = 65536
ASYNCHRONOUS = COPIES | ASYNC_PROXY | TENSOR_LOADS | TENSOR_STORES | REMOTE_STORES
# It goes through the read-only cache.
NON_COHERENT = 512
# It is both a read and a write.
READ_MODIFY_WRITE = 1024
# It is made only on some data.
CONDITIONAL = 2048
# Added when asking about an access.
IN_GLOBAL = 4096
# The tensor core makes it, and keeps such accesses in the order of their issue.
PIPELINED = 32768

# An event has five words. It is a commit, or completes the operations that were issued from one time to another.
_EARLIER, _WHAT, _TIME, _FIRST, _LAST = range(5)
EVENT_WORDS = 5
# `_WHAT` is a queue with these bits, and for a completion by an mbarrier that one's key above them.
COMMIT, READS_ONLY, BY_MBARRIER = 1, 2, 4
MBARRIER_SHIFT = 20


@struct
class Order(Struct):
    now: int
    # The time of the last synchronisation.
    epoch: int
    # By time, the kind of access and the number of its instruction. By instruction, its last time.
    kinds: Words
    sites: Words
    time_room: int
    latest: Words
    # The next three are by block, warp and thread, counted from the batch's first.
    first_thread: int
    block_floors: Words
    warp_floors: Words
    clocks: Words
    has_clocks: int
    clock_table: int
    # The least floor of any block that is running.
    settled: int
    # Every `cp.async` up to these times has been waited for, and then has also been followed by a barrier.
    copies_done: int
    copies_settled: int
    # Whether the kernel has any means to order one block after another.
    orders_blocks: int
    # By thread of the grid, its latest event.
    last_events: Words
    events: Longs
    event_count: int
    event_room: int


as_order = viewer(Order)


@helper
def stamp(order: Order, site: int, kind: int) -> int:
    """The time of an access. There must be room for another."""
    time = order.latest[site]
    if time <= order.epoch or order.kinds[time] != kind:
        order.now += 1
        time = order.latest[site] = order.now
        order.kinds[time], order.sites[time] = kind, site
    return int(time)


@helper
def synchronize(order: Order) -> int:
    """A time that is later than all accesses so far, and earlier than all to come."""
    order.now += 1
    order.epoch = order.now
    order.sites[order.now] = -1
    return order.now


@helper
def _is_known(order: Order, other: int, time: int, level: int, thread: int, kind: int) -> bool:
    distance, own = other ^ thread, thread - order.first_thread
    if distance >> BLOCK_SHIFT == 0:
        if distance >> min(level, WARP_LEVEL) == 0 or time <= order.block_floors[own >> BLOCK_SHIFT]:
            return True
        if distance >> WARP_LEVEL == 0 and (kind & OF_WARP or time <= order.warp_floors[own >> WARP_LEVEL]):
            return True
    table, clock = as_clocks(order.clock_table), order.clocks[own]
    if clock and knows(table, clock, THREADS, other, level, time):
        return True
    # A volatile read passes by the cache that an acquire would clear, and so does without one.
    return kind & (VOLATILE | OBSERVES) == VOLATILE | OBSERVES and knows(table, clock, OBSERVED, other, level, time)


@helper
def _is_complete(order: Order, record: int, was_write: bool, thread: int, kind: int) -> bool:
    issuer, issued, events = record & THREAD_MASK, record >> TIME_SHIFT, order.events
    queue, event = order.kinds[issued] & ASYNCHRONOUS, order.last_events[issuer] * EVENT_WORDS
    # As in CUTLASS, one thread may signal for its warpgroup that a product is done.
    level = WARPGROUP_LEVEL if queue == PRODUCTS else WARP_LEVEL if queue & (TENSOR_LOADS | TENSOR_STORES) else 0
    while events[event + _TIME] > issued:
        what, time = events[event + _WHAT], events[event + _TIME]
        if what & queue and events[event + _FIRST] <= issued <= events[event + _LAST]:
            if what & BY_MBARRIER:
                clock = order.clocks[thread - order.first_thread]
                if knows(as_clocks(order.clock_table), clock, MBARRIERS, what >> MBARRIER_SHIFT, 0, time):
                    return True
            elif was_write and what & READS_ONLY:
                pass
            elif _is_known(order, issuer, time, level, thread, kind):
                return True
        event = events[event + _EARLIER] * EVENT_WORDS
    return False


@helper
def precedes(order: Order, record: int, was_write: bool, thread: int, kind: int) -> bool:
    """Whether the recorded access happens before one of this kind that `thread` makes now."""
    other, time = record & THREAD_MASK, record >> TIME_SHIFT
    earlier = order.kinds[time]
    if earlier & kind & PIPELINED and _is_known(order, other, time, 0, thread, kind):
        return True
    if earlier & ASYNCHRONOUS:
        return _is_complete(order, record, was_write, thread, kind)
    level = WARP_LEVEL if earlier & OF_WARP else 0
    # Triton lets a copy overwrite the result of `tcgen05.alloc` with no proxy fence.
    if was_write and kind & ASYNC_PROXY and not earlier & PIPELINED:
        view, clock = PROXIED_GLOBAL if kind & IN_GLOBAL else PROXIED_SHARED, order.clocks[thread - order.first_thread]
        if not knows(as_clocks(order.clock_table), clock, view, other, level, time):
            return False
    return _is_known(order, other, time, level, thread, kind)


@native
def compare(address: int, count: int, records: int, threads: int, kind: int, were_writes: int, results: int) -> int:
    """For each pair, whether the recorded access precedes the thread."""
    for i in range(count):
        record, thread = longs_at(records)[i], longs_at(threads)[i]
        bytes_at(results)[i] = record == 0 or precedes(as_order(address), record, were_writes != 0, thread, kind)
    return 0


@native
def compare_with_clocks(table: int, count: int, records: int, clocks: int, level: int, results: int) -> int:
    for i in range(count):
        thread, time = longs_at(records)[i] & THREAD_MASK, longs_at(records)[i] >> TIME_SHIFT
        bytes_at(results)[i] = knows(as_clocks(table), longs_at(clocks)[i], THREADS, thread, level, time)
    return 0


@helper
def add_events(order: Order, count: int, threads: Longs, what: int, first: int, groups_left: int) -> int:
    """One for each thread, all at a new time. With `groups_left`, it completes all but that many committed groups.

    Threads that had the same list get the same list, so a kernel whose threads keep in step has only one.
    Returns the time up to which it completes for all of them.
    """
    time = least = synchronize(order)
    events, before, after = order.events, -1, 0
    for i in range(count):
        if order.last_events[threads[i]] != before:
            before, last = order.last_events[threads[i]], time
            event, left = before, groups_left
            while left >= 0:
                left -= 1 if event == 0 or events[event * EVENT_WORDS + _WHAT] == what & ASYNCHRONOUS | COMMIT else 0
                last, event = events[event * EVENT_WORDS + _TIME], events[event * EVENT_WORDS + _EARLIER]
            after, least = order.event_count, min(least, last)
            order.event_count += 1
            at = after * EVENT_WORDS
            events[at + _EARLIER], events[at + _WHAT], events[at + _TIME] = before, what, time
            events[at + _FIRST], events[at + _LAST] = first, 0 if what & COMMIT else last
        order.last_events[threads[i]] = after
    return least


@native
def add_events_at(address: int, count: int, threads: int, what: int, first: int, groups_left: int) -> int:
    return add_events(as_order(address), count, longs_at(threads), what, first, groups_left)
