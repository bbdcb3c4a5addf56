"""Shadow memory: who has touched each granule, and whether a new access is ordered after them.

Lanes run in step, which hides races. So a granule keeps four sets of records: weak and strong writes, and weak and
strong reads. A set is a word: 0, one record, or the negated number of the first node of a list.

Shared memory is mostly read between two barriers with no write in between. Such reads only go into a log, which the
next barrier empties, and are put into their sets only if a write comes first.
"""

from kernvet.ptx.memory.undo import before_writes
from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.order import (
    ASYNC_PROXY,
    ASYNCHRONOUS,
    CONDITIONAL,
    COPIES,
    IN_GLOBAL,
    NARROW,
    NON_COHERENT,
    OBSERVES,
    READ_MODIFY_WRITE,
    STRONG,
    THREAD_MASK,
    TIME_SHIFT,
    VOLATILE,
    Order,
    as_order,
    precedes,
)
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Longs, Struct, bytes_at, longs_at, struct, viewer

# Who has a copy of a region.
OF_LAUNCH, OF_BLOCK, OF_THREAD = range(3)
# In place of a conflicting access.
UNWRITTEN = -1
# In place of an offset.
OUT_OF_BOUNDS, MISALIGNED = -1, -2
# Bits of the status of an access.
UNINITIALIZED, AFTER_WRITE, AFTER_READ = 1, 2, 4
NEVER = 1 << 62

# A node has a record, and then the next node's number above a summary of itself and all that follow.
_MANY_BLOCKS = 8
_SUMMARY = VOLATILE | NARROW | _MANY_BLOCKS
NEXT_SHIFT = 4


@struct
class RegionTable(Struct):
    base: int
    size: int
    # From one copy to the next.
    stride: int
    owner: int
    space: int
    data: int
    is_read_only: int
    is_initialized: int
    # For memory that outlives the launch. A read of undefined bytes taints nothing, and only the first is recorded.
    # `defined` has a byte for each of its own, or is 0 where none is defined.
    notes_undefined: int
    defined: int
    undefined_read: int
    # For the same memory: its `UndoTable`, and the offsets between which it has been read.
    undo: int
    first_read: int
    last_read: int
    # For a read-only region, which has no shadow. There those two go by the first and the last lane of each access.
    bytes_read: int
    # Whether only Python may access it.
    is_special: int
    # For a view, a byte for each element that tells cells from gaps, or else 0.
    valid: int
    item_shift: int
    # The logarithm of a granule's size, or -1 before the first access.
    shift: int
    writes: Longs
    reads: Longs
    # The reads before the last write. One that stores the same value beside that write must follow them too.
    earlier_reads: Longs
    strong_writes: Longs
    strong_reads: Longs
    has_reads: int
    has_strong: int
    # Without it, only the last write is kept.
    finds_races: int
    unwritten: int
    last_write: int
    has_proxy_writes: int
    nodes: Longs
    node_count: int
    node_room: int
    free_node: int
    # Each entry is its time and length, its number of accesses, and then the offset and thread of each.
    log: Longs
    log_length: int
    log_room: int
    logged_granules: int
    last_logged: int
    # As in `Contents`.
    unit: int
    piece_sizes: int
    pieces: int


@struct
class Accesses(Struct):
    """What one instruction does to one region: `length` bytes at each offset."""

    count: int
    offsets: Longs
    threads: Longs
    length: int
    time: int
    # The address of a word for each granule that is accessed, to take a conflicting write. Then one for a read,
    # which is negated if it is one of the `earlier_reads`.
    conflicts: int
    # Whether reads are kept for later writes to meet.
    remembers: int
    # The write to begin at, and whether it is known to change no bits. It is left at the one that has a conflict.
    start: int
    is_silent: int
    # Whether lanes may write to one place unchecked, as the caller will compare their values. And whether some have.
    may_repeat: int
    has_repeats: int


as_region = viewer(RegionTable)
as_accesses = viewer(Accesses)


@helper
def locate(region: RegionTable, offset: int, length: int, alignment: int) -> int:
    """The offset into one copy, or a fault's code."""
    if offset < 0 or offset > region.size - length:
        return OUT_OF_BOUNDS
    if region.valid:
        for item in range(offset >> region.item_shift, (offset + length - 1 >> region.item_shift) + 1):
            if not bytes_at(region.valid)[item]:
                return OUT_OF_BOUNDS
    return MISALIGNED if offset & alignment - 1 else offset


@native
def locate_all(address: int, count: int, offsets: int, length: int, alignment: int) -> int:
    """In place. Returns the number of faults."""
    faults = 0
    for i in range(count):
        longs_at(offsets)[i] = offset = locate(as_region(address), longs_at(offsets)[i], length, alignment)
        faults += offset < 0
    return faults


@helper
def _first(region: RegionTable, held: int) -> int:
    return held if held >= 0 else int(region.nodes[-2 * held])


@helper
def _rest(region: RegionTable, held: int) -> int:
    return 0 if held >= 0 else -int(region.nodes[1 - 2 * held] >> NEXT_SHIFT)


@helper
def _summary(order: Order, region: RegionTable, held: int) -> int:
    return int(
        order.kinds[held >> TIME_SHIFT] & (VOLATILE | NARROW) if held >= 0 else region.nodes[1 - 2 * held] & _SUMMARY
    )


@helper
def _prepend(order: Order, region: RegionTable, held: int, record: int) -> int:
    node, summary = region.free_node, order.kinds[record >> TIME_SHIFT] & (VOLATILE | NARROW)
    if node:
        region.free_node = -_rest(region, -node)
    else:
        node = region.node_count
        region.node_count += 1
    if held:
        is_foreign = (_first(region, held) ^ record) & THREAD_MASK >= 1 << BLOCK_SHIFT
        summary |= _summary(order, region, held) | is_foreign * _MANY_BLOCKS
    region.nodes[2 * node], region.nodes[2 * node + 1] = record, -held << NEXT_SHIFT | summary
    return -node


@helper
def _with(order: Order, region: RegionTable, held: int, record: int) -> int:
    """The set with one more member. Where nothing orders blocks, two of them show any race, and it stops growing."""
    if held == 0 or _first(region, held) == record:
        return held or record
    summary, kind = _summary(order, region, held), order.kinds[record >> TIME_SHIFT]
    if summary & _MANY_BLOCKS and not order.orders_blocks and not kind & (VOLATILE | NARROW):
        return held
    return _prepend(order, region, _prepend(order, region, 0, held) if held > 0 else held, record)


@helper
def _release(region: RegionTable, held: int) -> None:
    while held < 0:
        node, held = -held, _rest(region, held)
        region.nodes[2 * node + 1], region.free_node = region.free_node << NEXT_SHIFT, node


@helper
def _with_reader(order: Order, region: RegionTable, held: int, record: int) -> int:
    """A read stands in for an earlier one by its thread, and for those that a barrier of its block has passed."""
    if held:
        first = _first(region, held)
        kind, distance = order.kinds[first >> TIME_SHIFT], (first ^ record) & THREAD_MASK
        if kind == order.kinds[record >> TIME_SHIFT] and not kind & ASYNCHRONOUS and distance >> BLOCK_SHIFT == 0:
            if distance == 0:
                if held > 0:
                    return record
                region.nodes[-2 * held] = record
                return held
            block = (record & THREAD_MASK) - order.first_thread >> BLOCK_SHIFT
            if held > 0 and first >> TIME_SHIFT <= min(order.block_floors[block], order.settled):
                return record
    return _with(order, region, held, record)


@helper
def empty_log(order: Order, region: RegionTable) -> None:
    log, at = region.log, 0
    while at < region.log_length and region.last_logged > order.settled:
        time, length, count = log[at] >> TIME_SHIFT, log[at] & THREAD_MASK, log[at + 1]
        for i in range(at + 2, at + 2 + count if time > order.settled else 0):
            offset, record = log[i] >> TIME_SHIFT, time << TIME_SHIFT | log[i] & THREAD_MASK
            for granule in range(offset >> region.shift, offset + length >> region.shift):
                region.reads[granule] = _with_reader(order, region, region.reads[granule], record)
            region.has_reads = 1
        at += 2 + count
    region.log_length = region.logged_granules = 0


@helper
def has_room(region: RegionTable, accesses: Accesses) -> bool:
    granules = accesses.count * (accesses.length >> region.shift) + region.logged_granules
    return not region.finds_races or region.node_count + 2 * granules <= region.node_room


@helper
def _log(order: Order, region: RegionTable, accesses: Accesses) -> bool:
    """Logs weak reads of shared memory, if all that they read was written before the last barrier."""
    count, offsets, threads, log = accesses.count, accesses.offsets, accesses.threads, region.log
    if count + 2 > region.log_room:
        return False
    if region.unwritten or region.last_write > order.settled:
        writes, shift, kinds, fine = region.writes, region.shift, order.kinds, -1
        for part in range(accesses.length >> shift):
            for i in range(count):
                held = writes[(offsets[i] >> shift) + part]
                if held >> TIME_SHIFT != fine or held <= 0:
                    fine = _first(region, held) >> TIME_SHIFT
                    limit = order.copies_settled if kinds[fine] & COPIES else order.settled
                    if not 0 < fine <= limit or kinds[fine] & ASYNC_PROXY:
                        return False
    if region.last_logged <= order.settled or region.log_length + count + 2 > region.log_room:
        empty_log(order, region)
    at = region.log_length
    log[at], log[at + 1] = accesses.time << TIME_SHIFT | accesses.length, count
    for i in range(count):
        log[at + 2 + i] = offsets[i] << TIME_SHIFT | threads[i]
    region.log_length += count + 2
    region.logged_granules += count * (accesses.length >> region.shift)
    region.last_logged = max(region.last_logged, accesses.time)
    return True


@helper
def _unordered(order: Order, region: RegionTable, held: int, were_writes: bool, thread: int, kind: int) -> int:
    """The latest member that does not happen before the access, or 0."""
    while held and precedes(order, _first(region, held), were_writes, thread, kind):
        held = _rest(region, held)
    return _first(region, held)


@helper
def _may_have_missed(order: Order, region: RegionTable, granule: int, write: int, read: int) -> bool:
    """Whether a store came between the write and the read, or the last round of the loop that the read is in."""
    held, site, last = region.strong_reads[granule], order.sites[read >> TIME_SHIFT], read
    while held:
        other, held = _first(region, held), _rest(region, held)
        if (other ^ read) & THREAD_MASK == 0 and order.sites[other >> TIME_SHIFT] == site:
            last = max(last, other)
    held = region.strong_writes[granule]
    while held:
        other, held = _first(region, held), _rest(region, held)
        if write < other < last and not order.kinds[other >> TIME_SHIFT] & READ_MODIFY_WRITE:
            return True
    return False


@helper
def _is_observed(order: Order, region: RegionTable, granule: int, write: int, thread: int, kind: int) -> bool:
    """A strong write is before all that follows a strong read which saw it."""
    held = region.strong_reads[granule]
    while held:
        read, held = _first(region, held), _rest(region, held)
        sees = read >= write and order.kinds[read >> TIME_SHIFT] & OBSERVES
        if sees and kind & NARROW and _may_have_missed(order, region, granule, write, read):
            continue
        if sees and precedes(order, read, True, thread, kind & ~VOLATILE):
            return True
    return False


@helper
def _against_strong(order: Order, region: RegionTable, granule: int, are_writes: bool, thread: int, kind: int) -> int:
    """A strong access that races with this one, or 0. Unlike in the ISA, two volatile ones do."""
    held = region.strong_writes[granule] if are_writes else region.strong_reads[granule]
    while held:
        other, summary = _first(region, held), _summary(order, region, held)
        is_foreign = (other & THREAD_MASK) >> BLOCK_SHIFT != thread >> BLOCK_SHIFT
        may_be_out_of_scope = (kind | summary) & NARROW and (is_foreign or summary & _MANY_BLOCKS)
        if kind & STRONG and not may_be_out_of_scope and not kind & summary & VOLATILE:
            break
        earlier, held = order.kinds[other >> TIME_SHIFT], _rest(region, held)
        if kind & STRONG and not kind & earlier & VOLATILE and not (is_foreign and (kind | earlier) & NARROW):
            continue
        if (earlier & READ_MODIFY_WRITE and not are_writes) or precedes(order, other, are_writes, thread, kind):
            continue
        # A read that is out of scope observes nothing.
        if not are_writes or (is_foreign and earlier & NARROW):
            return other
        if not _is_observed(order, region, granule, other, thread, kind):
            return other
    return 0


@helper
def _conflicting_write(order: Order, region: RegionTable, granule: int, thread: int, kind: int) -> int:
    """For a read. All members of a set of weak writes stored one value, so it need follow only one of them."""
    held = member = region.writes[granule]
    strong = region.strong_writes[granule] if region.has_strong else 0
    if not (held or strong):
        return 0 if region.is_initialized else UNWRITTEN
    if not region.finds_races:
        return 0
    if kind & NON_COHERENT:
        return _first(region, held or strong)
    # One that is made only on some data cannot stand for one that is always made.
    is_ordered = is_maybe_ordered = is_always_made = False
    while member and not is_ordered:
        other, member = _first(region, member), _rest(region, member)
        is_conditional, follows = (
            order.kinds[other >> TIME_SHIFT] & CONDITIONAL != 0,
            precedes(order, other, True, thread, kind),
        )
        is_ordered, is_maybe_ordered = follows and not is_conditional, is_maybe_ordered or follows
        is_always_made |= not is_conditional
    if held and not is_ordered and (is_always_made or not is_maybe_ordered):
        return _first(region, held)
    conflict = _against_strong(order, region, granule, True, thread, kind) if strong else 0
    # The same goes for volatile writes.
    member = strong if order.kinds[conflict >> TIME_SHIFT] & VOLATILE else 0
    while member:
        other, member = _first(region, member), _rest(region, member)
        if order.kinds[other >> TIME_SHIFT] & (VOLATILE | CONDITIONAL) == VOLATILE and precedes(
            order, other, True, thread, kind
        ):
            return 0
    return conflict


@helper
def _note_undefined(region: RegionTable, granule: int, record: int) -> None:
    for at in range(granule << region.shift, granule + 1 << region.shift):
        if not region.undefined_read and not (region.defined and bytes_at(region.defined)[at]):
            region.undefined_read = record


@native
def check_reads(order_address: int, region_address: int, accesses_address: int) -> int:
    """Returns the status. With no place for conflicts, it stops at the first."""
    order, region, accesses = as_order(order_address), as_region(region_address), as_accesses(accesses_address)
    remembers = accesses.remembers & region.finds_races
    kind = order.kinds[accesses.time] | (region.owner == OF_LAUNCH) * IN_GLOBAL
    is_plain = not (kind & (STRONG | ASYNCHRONOUS | CONDITIONAL) or region.has_strong)
    if is_plain and _log(order, region, accesses):
        return 0
    status, parts = 0, accesses.length >> region.shift
    sets = region.strong_reads if kind & STRONG else region.reads
    region.has_reads |= remembers
    for i in range(accesses.count if region.undo else 0):
        region.first_read = min(region.first_read, accesses.offsets[i])
        region.last_read = max(region.last_read, accesses.offsets[i] + accesses.length)
    for i in range(accesses.count):
        thread, first = accesses.threads[i], accesses.offsets[i] >> region.shift
        for granule in range(first, first + parts):
            conflict = _conflicting_write(order, region, granule, thread, kind)
            if conflict == UNWRITTEN and region.notes_undefined:
                _note_undefined(region, granule, accesses.time << TIME_SHIFT | thread)
            elif conflict:
                status |= UNINITIALIZED if conflict == UNWRITTEN else AFTER_WRITE
                if not accesses.conflicts:
                    return status
                longs_at(accesses.conflicts)[i * parts + granule - first] = conflict
            if remembers:
                sets[granule] = _with_reader(order, region, sets[granule], accesses.time << TIME_SHIFT | thread)
    return status


@helper
def _check_write(order: Order, region: RegionTable, accesses: Accesses, i: int, is_silent: bool) -> int:
    """For access `i`. With no place for conflicts, it stops at the first, unless the write changes no bits."""
    thread, first, parts = accesses.threads[i], accesses.offsets[i] >> region.shift, accesses.length >> region.shift
    kind = order.kinds[accesses.time] | (region.owner == OF_LAUNCH) * IN_GLOBAL
    status, record = 0, accesses.time << TIME_SHIFT | thread
    for granule in range(first, first + parts):
        held = region.writes[granule]
        if not region.finds_races:
            region.writes[granule] = record
            region.unwritten -= held == 0
            continue
        write = _unordered(order, region, held, True, thread, kind)
        read = _unordered(order, region, region.reads[granule], False, thread, kind) if region.has_reads else 0
        if write and region.has_reads and not read and not kind & STRONG:
            read = -_unordered(order, region, region.earlier_reads[granule], False, thread, kind)
        if region.has_strong:
            write = write or _against_strong(order, region, granule, True, thread, kind)
            read = read or _against_strong(order, region, granule, False, thread, kind)
        status |= (write != 0) * AFTER_WRITE | (read != 0) * AFTER_READ
        if write or read:
            if accesses.conflicts:
                at = i * parts + granule - first
                longs_at(accesses.conflicts)[at] = write
                longs_at(accesses.conflicts)[accesses.count * parts + at] = read
            elif not is_silent or held == 0 or read < 0:
                return status
        if kind & STRONG:
            earlier = region.strong_writes[granule]
            is_alike = earlier > 0 and order.kinds[earlier >> TIME_SHIFT] == order.kinds[accesses.time]
            is_own = is_alike and (earlier ^ record) & THREAD_MASK == 0
            if is_own or (kind & VOLATILE and not _unordered(order, region, earlier, True, thread, kind)):
                _release(region, earlier)
                earlier = 0
            region.strong_writes[granule] = _with(order, region, earlier, record)
            continue
        region.unwritten -= held == 0
        if not write:
            _release(region, held)
            held = 0
        region.writes[granule] = _with(order, region, held, record)
        if region.has_reads and region.reads[granule] and not (write or read or kind & CONDITIONAL):
            _release(region, region.earlier_reads[granule])
            region.earlier_reads[granule], region.reads[granule] = region.reads[granule], 0
        if region.has_strong and not (write or read or kind & CONDITIONAL):
            _release(region, region.strong_writes[granule])
            _release(region, region.strong_reads[granule])
            region.strong_writes[granule] = region.strong_reads[granule] = 0
    return 0 if is_silent and not accesses.conflicts else status


@native
def check_writes(order_address: int, region_address: int, accesses_address: int) -> int:
    """Returns the status."""
    order, region, accesses = as_order(order_address), as_region(region_address), as_accesses(accesses_address)
    status, start, writes, shift = 0, accesses.start, region.writes, region.shift
    if region.undo and not start:
        before_writes(region.undo, accesses.offsets, accesses.count, accesses.length)
    empty_log(order, region)
    is_in_flight = order.kinds[accesses.time] & ASYNCHRONOUS
    region.last_write = max(region.last_write, NEVER if is_in_flight else accesses.time)
    is_simple = not (region.has_reads or region.has_strong or order.kinds[accesses.time] & ASYNC_PROXY)
    # Writes up to this time are before everything, and need no closer look.
    limit = 0 if region.owner != OF_BLOCK else order.settled
    if region.last_write == NEVER:
        limit = 0 if region.has_proxy_writes else min(limit, order.copies_settled)
    region.has_proxy_writes |= order.kinds[accesses.time] & ASYNC_PROXY
    offsets, threads, parts, stamped = (
        accesses.offsets,
        accesses.threads,
        accesses.length >> shift,
        accesses.time << TIME_SHIFT,
    )
    i, count = start, accesses.count
    while i < count:
        fresh = 0
        while is_simple and i < count:
            first = offsets[i] >> shift
            held = writes[first]
            doubt = held | limit - (held >> TIME_SHIFT)
            for granule in range(first + 1, first + parts):
                doubt |= writes[granule] | limit - (writes[granule] >> TIME_SHIFT)
            if doubt < 0:
                if not accesses.may_repeat or _first(region, held) >> TIME_SHIFT != accesses.time:
                    break
                for granule in range(first, first + parts):
                    writes[granule] = _with(order, region, writes[granule], stamped | threads[i])
                accesses.has_repeats, i = 1, i + 1
                continue
            writes[first], fresh = stamped | threads[i], fresh + (held == 0)
            for granule in range(first + 1, first + parts):
                writes[granule], fresh = stamped | threads[i], fresh + (writes[granule] == 0)
            i += 1
        region.unwritten -= fresh
        if i == count:
            break
        status |= _check_write(order, region, accesses, i, i == start and accesses.is_silent != 0)
        if status and not accesses.conflicts:
            accesses.start = i
            return status
        i += 1
    accesses.start = accesses.count
    return status


@native
def empty_log_at(order: int, region: int) -> int:
    empty_log(as_order(order), as_region(region))
    return 0
