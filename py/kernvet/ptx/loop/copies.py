"""`cp.async`, and the groups in which asynchronous operations are waited for."""

from kernvet.ptx.loop.accesses import begin, gather_addresses, into_copies, may_read, resolve
from kernvet.ptx.loop.tables import as_group, as_launch, as_op, is_symbolic, listed
from kernvet.ptx.memory.region import SPACE_CODES
from kernvet.ptx.memory.shadow import as_accesses, as_region
from kernvet.ptx.sync.order import COPIES, add_events, as_order
from kernvet.values.compiled import native
from kernvet.values.pointers import bytes_at, call, longs_at, words_at

_GLOBAL, _SHARED = SPACE_CODES["global"], SPACE_CODES["shared"]


@native
def copy(launch_address: int, op_address: int, group_address: int) -> int:
    """`op.size` bytes from `b` plus `op.extra` to `a` plus `op.immediate`. `c` is the bytes that the source has."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    accesses, length, sources, present = as_accesses(launch.accesses), op.size, launch.scratch, words_at(op.c)
    if launch.is_conditional or is_symbolic(launch, op.a, group) or is_symbolic(launch, op.b, group):
        return 1
    if is_symbolic(launch, op.c, group):
        return 1
    listed(launch, group)
    offsets, lanes, threads, count = accesses.offsets, group.lanes, longs_at(launch.spare), 0
    for i in range(group.count):
        size = present[lanes[i] & op.c_mask]
        if size not in (0, length):
            return 1
        offsets[count], threads[count] = longs_at(op.b)[lanes[i]] + op.extra, group.threads[i]
        count += size != 0
    accesses.count, accesses.threads = count, threads
    source = resolve(launch, offsets, count, _GLOBAL, length, length) if count else 0
    if count and not (source and may_read(launch, op, source, length, length)):
        return 1
    for i in range(count):
        sources[i] = offsets[i]
    gather_addresses(op.a, op.immediate, group, offsets)
    target = resolve(launch, offsets, group.count, _SHARED, length, length)
    if not target:
        return 1
    region, origin = as_region(target), as_region(source or target)
    if region.unit != origin.unit:
        return 1
    into_copies(region, group, offsets)
    accesses.count, accesses.threads = group.count, group.threads
    if launch.keeps_shadows and (
        not begin(launch, op, region, length, length)
        or call(launch.check_writes, launch.order, target, launch.accesses)
    ):
        return 1
    launch.changes += 1
    count, unit = 0, region.unit
    for i in range(group.count):
        is_present = present[lanes[i] & op.c_mask] != 0
        to, start = words_at(region.data + offsets[i]), words_at(origin.data + sources[count])
        for word in range(length >> 2):
            to[word] = start[word] if is_present else 0
        for at in range(length // unit if unit else 0):
            old, new = sources[count] // unit + at, offsets[i] // unit + at
            bytes_at(region.piece_sizes)[new] = bytes_at(origin.piece_sizes)[old] if is_present else 0
            words_at(region.pieces)[new] = words_at(origin.pieces)[old] if is_present else 0
        count += is_present
    return 0


@native
def commit_or_wait(launch_address: int, op_address: int, group_address: int) -> int:
    """Adds the event `op.access`, with `op.immediate` groups left."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    order = as_order(launch.order)
    if launch.is_conditional or order.now + 4 >= order.time_room or order.event_count + group.count > order.event_room:
        return 1
    listed(launch, group)
    done = add_events(order, group.count, group.threads, op.access, 0, op.immediate)
    if op.access == COPIES and group.count == launch.lanes:
        order.copies_done = max(order.copies_done, done)
    return 0
