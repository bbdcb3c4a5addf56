"""The loop itself. It always runs the lanes that are furthest behind, so that diverged lanes meet again."""

from kernvet.ptx.loop.tables import (
    BARRIER,
    BRANCH,
    CONVERGE,
    EXIT,
    GUARD,
    HANDLED,
    JUMP,
    LATCH,
    MICRO_OP_BYTES,
    NOTHING,
    PARKED,
    TOUCH,
    VECTOR_LANES,
    FrameTable,
    Group,
    Launch,
    MicroOp,
    as_frame,
    as_group,
    as_launch,
    as_op,
    is_symbolic,
)
from kernvet.ptx.sync.order import as_order, synchronize
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import call, words_at

# Why the loop has stopped. Unless it is idle, the running group is at `frame.place`.
IDLE, HANDED_BACK, TRAPPED = range(3)
_EVERY_LANE = -1


@helper
def _regroup(launch: Launch, frame: FrameTable, place: int) -> int:
    """Puts the running group down at `place`, and takes up the next."""
    group, places, width = as_group(launch.whole), frame.places, launch.width
    mask, least, horizon, count = group.mask, PARKED, PARKED, 0
    for lane in range(group.low, group.high if place != PARKED else 0):
        places[lane] = place if mask[lane] else places[lane]
    for lane in range(width):
        least = min(least, places[lane])
    if least == PARKED:
        return PARKED
    for lane in range(width):
        is_here = places[lane] == least
        mask[lane], places[lane] = -1 if is_here else 0, PARKED if is_here else places[lane]
        horizon, count = min(horizon, places[lane]), count + is_here
    low, high = 0, width
    while not mask[low]:
        low += 1
    while not mask[high - 1]:
        high -= 1
    group.count, group.low, group.high, group.is_listed, frame.horizon = count, low, high, 0, horizon
    launch.serial += 1
    return least


@helper
def _narrow(launch: Launch, op: MicroOp) -> int:
    """The lanes of the running group whose predicate holds become the guarded group. Returns their number."""
    whole, guarded = as_group(launch.whole), as_group(launch.guarded)
    mask, narrowed, holds, flip, count = whole.mask, guarded.mask, words_at(op.a), op.immediate, 0
    low, high = whole.low, whole.high
    for lane in range(low & -VECTOR_LANES, high + VECTOR_LANES - 1 & -VECTOR_LANES):
        narrowed[lane] = mask[lane] if holds[lane] != flip else 0
        count += narrowed[lane] & 1
    guarded.count, guarded.low, guarded.high, guarded.is_listed = count, low, high, 0
    return count


@helper
def _scatter(launch: Launch, frame: FrameTable, taken: int, not_taken: int) -> None:
    """Sends the guarded group one way and the other lanes another. Those that come to the exit are done at once."""
    whole, narrowed, places = as_group(launch.whole), as_group(launch.guarded).mask, frame.places
    for lane in range(whole.low, whole.high):
        places[lane] = (taken if narrowed[lane] else not_taken) if whole.mask[lane] else places[lane]
    if frame.exit not in (taken, not_taken):
        launch.has_diverged = 1
        return
    launch.changes += 1
    if taken == not_taken and whole.count == launch.alive_count:
        for lane in range(whole.low, whole.high):
            places[lane] = PARKED
        for warp in range(launch.lanes // launch.threads_per_block * launch.warps_per_block):
            launch.alive[warp] = 0
        launch.alive_count = 0
        return
    block, thread = divmod(whole.low, launch.threads_per_block)
    for lane in range(whole.low, whole.high):
        if places[lane] == frame.exit:
            places[lane] = PARKED
            launch.alive[block * launch.warps_per_block + (thread >> 5)] &= ~(1 << (thread & 31))
            launch.alive_count -= 1
        thread += 1
        if thread == launch.threads_per_block:
            block, thread = block + 1, 0
    for warp in range(launch.lanes // launch.threads_per_block * launch.warps_per_block):
        launch.has_short_warps |= 0 < launch.alive[warp] < 0xFFFFFFFF


@helper
def _are_whole(launch: Launch, group: Group, warps: int) -> bool:
    """Whether each run of this many warps of a block has all its live lanes in the group, or none."""
    if group.count == launch.alive_count:
        return True
    threads = launch.threads_per_block
    for block in range(group.low // threads, (group.high - 1) // threads + 1):
        for first in range(0, launch.warps_per_block, warps):
            present = missing = 0
            for warp in range(first, min(first + warps, launch.warps_per_block)):
                here = 0
                for bit in range(min(32, threads - 32 * warp)):
                    here |= (group.mask[block * threads + 32 * warp + bit] & 1) << bit
                present |= here
                missing |= launch.alive[block * launch.warps_per_block + warp] & ~here
            if present and missing:
                return False
    return True


@helper
def _pass_barrier(launch: Launch, group: Group) -> bool:
    order = as_order(launch.order)
    if launch.has_arrivals or order.has_clocks or order.now + 4 >= order.time_room:
        return False
    if not _are_whole(launch, group, launch.warps_per_block):
        return False
    now, threads = synchronize(order), launch.threads_per_block
    for block in range(group.low // threads, (group.high - 1) // threads + 1):
        for lane in range(block * threads, (block + 1) * threads):
            if group.mask[lane]:
                order.block_floors[block] = now
                break
    if group.count == launch.alive_count and not launch.has_clusters:
        order.settled, order.copies_settled = now, order.copies_done
    return True


@helper
def _converge(launch: Launch, op: MicroOp, group: Group) -> bool:
    """For an instruction that whole warps, or `op.count` of them, run together. `op.immediate` makes it a barrier."""
    order, members, lacking = as_order(launch.order), words_at(op.a), 0
    if is_symbolic(launch, op.a, group):
        return False
    for lane in range(group.low, group.high if op.a_mask else group.low + 1):
        lacking |= (members[lane & op.a_mask] ^ _EVERY_LANE) & group.mask[lane]
    if lacking or not _are_whole(launch, group, op.count):
        return False
    if op.immediate:
        if order.has_clocks or order.now + 4 >= order.time_room:
            return False
        now = synchronize(order)
        block, thread = divmod(group.low, launch.threads_per_block)
        for lane in range(group.low, group.high):
            if group.mask[lane]:
                order.warp_floors[32 * block + (thread >> 5)] = now
            thread += 1
            if thread == launch.threads_per_block:
                block, thread = block + 1, 0
    return True


@native
def run(launch_address: int, frame_address: int, passes_trap: int) -> int:
    launch, frame = as_launch(launch_address), as_frame(frame_address)
    launch.node_offset, place, whole, guarded = frame.node_offset, frame.place, as_group(launch.whole), launch.guarded
    while True:
        if place >= frame.horizon or place == PARKED:
            frame.place = place = _regroup(launch, frame, place)
            if place == PARKED:
                return IDLE
        address = frame.ops + place * MICRO_OP_BYTES
        op, following = as_op(address), place + 1
        if op.traps and not passes_trap:
            frame.place = place
            return TRAPPED
        kind, passes_trap = op.kind, 0
        if kind == HANDLED:
            if call(op.handler, launch_address, address, guarded if op.is_guarded else launch.whole):
                break
        elif kind in (GUARD, BRANCH):
            if not op.a or is_symbolic(launch, op.a, whole):
                break
            count = _narrow(launch, op)
            guarded = launch.whole if count == whole.count else launch.guarded
            if count == 0:
                following = op.next
            elif kind == BRANCH:
                following = op.target if count == whole.count else PARKED
                if following == PARKED:
                    _scatter(launch, frame, op.target, op.next)
        elif kind == JUMP:
            following = op.target
        elif kind == LATCH:
            # `count` is the rounds so far, and at `immediate` Python wants to look.
            op.count, launch.rounds, launch.fuel = (
                op.count + 1,
                launch.rounds + 1,
                launch.fuel - op.size * (whole.count + 64),
            )
            if op.count >= op.immediate or launch.fuel < 0:
                break
            following = op.target
        elif kind == BARRIER:
            if launch.is_conditional or not op.a or not _pass_barrier(launch, whole):
                break
        elif kind == CONVERGE:
            if launch.is_conditional or not op.a or not _converge(launch, op, whole):
                break
        elif kind == TOUCH:
            frame.exposed |= frame.unset & op.immediate
            frame.unset &= ~op.extra if whole.count == launch.alive_count and not launch.is_conditional else -1
        elif kind == EXIT and frame.exit == place:
            _scatter(launch, frame, place, place)
            following = PARKED
        elif kind != NOTHING:
            break
        place = following
    frame.place = place
    return HANDED_BACK
