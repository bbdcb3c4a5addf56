"""Loads and stores whose lanes all fall well inside one region, and meet no conflict."""

from kernvet.ptx.loop.tables import Group, Launch, MicroOp, as_group, as_launch, as_op, is_symbolic, listed
from kernvet.ptx.loop.tape import INTRICATE, as_tape, bits_in, fetch, forget_terms, put_terms, term_in
from kernvet.ptx.memory.addresses import as_addresses, region_at
from kernvet.ptx.memory.shadow import (
    OF_BLOCK,
    OF_LAUNCH,
    OF_THREAD,
    RegionTable,
    as_accesses,
    as_region,
    has_room,
    locate,
)
from kernvet.ptx.sync.order import VOLATILE, as_order, stamp
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Longs, bytes_at, call, halves_at, longs_at, words_at


@helper
def admits(region: RegionTable, space: int) -> bool:
    return not region.is_special and (not space or not region.space or space == region.space)


@helper
def resolve(launch: Launch, offsets: Longs, count: int, space: int, length: int, alignment: int) -> int:
    """Turns addresses into offsets in one copy of a region. Returns the address of its table, or 0."""
    address = region_at(as_addresses(launch.addresses), offsets[0])
    if not address:
        return 0
    region, outside, misaligned = as_region(address), 0, 0
    base, last = region.base, region.size - length
    if not admits(region, space):
        return 0
    for i in range(count):
        offsets[i] = offset = offsets[i] - base
        outside, misaligned = outside | offset | last - offset, misaligned | offset
    if outside < 0 or misaligned & alignment - 1:
        return 0
    for i in range(count if region.valid else 0):
        if locate(region, offsets[i], length, alignment) < 0:
            return 0
    return address


@helper
def gather_addresses(row: int, immediate: int, group: Group, offsets: Longs) -> None:
    addresses, lanes, low, count = longs_at(row), group.lanes, group.low, group.count
    if count == group.high - low:
        for i in range(count):
            offsets[i] = addresses[low + i] + immediate
    else:
        for i in range(count):
            offsets[i] = addresses[lanes[i]] + immediate


@helper
def into_copies(region: RegionTable, group: Group, offsets: Longs) -> None:
    if region.owner != OF_LAUNCH:
        copies, stride = group.blocks if region.owner == OF_BLOCK else group.lanes, region.stride
        for i in range(group.count):
            offsets[i] += (copies[i] & 0xFFFFFFFF) * (stride & 0xFFFFFFFF)


@helper
def begin(launch: Launch, op: MicroOp, region: RegionTable, length: int, alignment: int) -> bool:
    """Once the accesses have their count, offsets and threads. Returns whether the shadow is ready for them."""
    order, accesses = as_order(launch.order), as_accesses(launch.accesses)
    accesses.length, accesses.start, accesses.is_silent = length, 0, 0
    if region.shift < 0 or (length | alignment) & (1 << region.shift) - 1 or order.now + 4 >= order.time_room:
        return False
    before, accesses.time = order.now, stamp(order, op.site, op.access)
    accesses.may_repeat, accesses.has_repeats = accesses.time > before and not (launch.tape or op.access), 0
    return has_room(region, accesses)


@helper
def may_read(launch: Launch, op: MicroOp, address: int, length: int, alignment: int) -> bool:
    region = as_region(address)
    if region.is_read_only or not launch.keeps_shadows:
        accesses = as_accesses(launch.accesses)
        region.first_read = min(region.first_read, accesses.offsets[0])
        region.last_read = max(region.last_read, accesses.offsets[accesses.count - 1] + length)
        region.bytes_read += accesses.count * length
        return True
    is_ready = begin(launch, op, region, length, alignment)
    return is_ready and not call(launch.check_reads, launch.order, address, launch.accesses)


@helper
def _address(op: MicroOp, lane: int) -> int:
    return int(words_at(op.a)[lane] + 0 if op.head == 4 else longs_at(op.a)[lane]) + op.immediate


@helper
def _locate(launch: Launch, op: MicroOp, group: Group) -> int:
    """As `resolve`, for addresses of `op.head` bytes in the row `a`. This is the hottest code, so it is one pass."""
    accesses, count, low = as_accesses(launch.accesses), group.count, group.low
    if launch.is_conditional or is_symbolic(launch, op.a, group) or (op.access & VOLATILE and launch.keeps_shadows):
        return 0
    listed(launch, group)
    accesses.count, accesses.threads, offsets, lanes = count, group.threads, accesses.offsets, group.lanes
    launch.region = address = region_at(as_addresses(launch.addresses), _address(op, lanes[0]))
    if not address:
        return 0
    region, length, outside, misaligned = as_region(address), op.size * op.count, 0, 0
    if region.valid or region.owner == OF_THREAD or count < group.high - low or not admits(region, op.space):
        for i in range(count):
            offsets[i] = _address(op, lanes[i])
        if not resolve(launch, offsets, count, op.space, length, op.extra):
            return 0
        into_copies(region, group, offsets)
        return address
    shift, last, blocks = op.immediate - region.base, region.size - length, group.blocks
    stride, short, long = (region.owner == OF_BLOCK) * region.stride, words_at(op.a + 4 * low), longs_at(op.a + 8 * low)
    is_short = op.head == 4
    for i in range(count):
        offset = (short[i] + 0 if is_short else long[i]) + shift
        outside, misaligned = outside | offset | last - offset, misaligned | offset
        offsets[i] = offset + (blocks[i] & 0xFFFFFFFF) * (stride & 0xFFFFFFFF)
    return 0 if outside < 0 or misaligned & op.extra - 1 else address


@helper
def _read(address: int, size: int) -> int:
    if size >= 4:
        return int(longs_at(address)[0] if size == 8 else words_at(address)[0] & 0xFFFFFFFF)
    return int(halves_at(address)[0] + 0 if size == 2 else bytes_at(address)[0] + 0)


@native
def load(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    address = _locate(launch, op, group)
    if not address or not may_read(launch, op, address, op.size * op.count, op.extra):
        return 1
    offsets, lanes, size, count = as_accesses(launch.accesses).offsets, group.lanes, op.size, group.count
    for k in range(op.count):
        row, data = op.rows[k], as_region(address).data + k * size
        if size == 8:
            for i in range(count):
                longs_at(row)[lanes[i]] = longs_at(data + offsets[i])[0]
        elif size == 4 and count == group.high - group.low:
            words = words_at(row + 4 * group.low)
            for i in range(count):
                words[i] = words_at(data + offsets[i])[0]
        else:
            for i in range(count):
                words_at(row)[lanes[i]] = _read(data + offsets[i], size)
    return 0


@helper
def _is_stored(op: MicroOp, region: RegionTable, offsets: Longs, lanes: Longs, start: int, end: int) -> bool:
    differences, size = 0, op.size
    for k in range(op.count):
        row, data = op.rows[k], region.data + k * size
        for i in range(start, end):
            differences |= _read(data + offsets[i], size) ^ bits_in(row, lanes[i], size)
    return differences == 0


@native
def store(launch_address: int, op_address: int, group_address: int) -> int:
    """Lanes may store one value to one place. It is then harmless that nothing orders them."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    address = _locate(launch, op, group)
    if not address or as_region(address).is_read_only:
        return 1
    region, accesses, size, done = as_region(address), as_accesses(launch.accesses), op.size, 0
    if launch.keeps_shadows and not begin(launch, op, region, size * op.count, op.extra):
        return 1
    offsets, lanes = accesses.offsets, group.lanes
    launch.changes += 1
    while True:
        is_stopped = launch.keeps_shadows and call(launch.check_writes, launch.order, address, launch.accesses)
        end = accesses.start if is_stopped else group.count
        if is_stopped and (launch.tape or (accesses.is_silent and end == done)):
            return 1
        for k in range(op.count):
            row, data = op.rows[k], region.data + k * size
            for i in range(done, end):
                if size == 4:
                    words_at(data + offsets[i])[0] = words_at(row)[lanes[i]]
                elif size == 8:
                    longs_at(data + offsets[i])[0] = longs_at(row)[lanes[i]]
                elif size == 2:
                    halves_at(data + offsets[i])[0] = words_at(row)[lanes[i]]
                else:
                    bytes_at(data + offsets[i])[0] = words_at(row)[lanes[i]]
        if accesses.has_repeats and not _is_stored(op, region, offsets, lanes, 0, end):
            return 1
        if not is_stopped:
            return 0
        if not _is_stored(op, region, offsets, lanes, end, end + 1):
            return 1
        done, accesses.is_silent, accesses.has_repeats = end, 1, 0


@native
def load_terms(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    tape, offsets = as_tape(launch.tape), as_accesses(launch.accesses).offsets
    if tape.count + op.count * group.count > tape.room or call(
        op.inner_handler, launch_address, op_address, group_address
    ):
        return 1
    region = as_region(launch.region)
    for k in range(op.count):
        if not region.unit:
            forget_terms(launch, op.rows[k], group)
            continue
        for i in range(group.count):
            launch.scratch[i] = term = fetch(tape, region, offsets[i] + k * op.size, op.size, op.place)
            if term == INTRICATE:
                return 1
        put_terms(launch, op.rows[k], op.size, group)
    return 0


@native
def store_terms(launch_address: int, op_address: int, group_address: int) -> int:
    """Python may store again what is half done here, since a thread never conflicts with itself."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    if call(op.inner_handler, launch_address, op_address, group_address):
        return 1
    region, offsets, size = as_region(launch.region), as_accesses(launch.accesses).offsets, op.size
    unit, sizes = region.unit, bytes_at(region.piece_sizes)
    for k in range(op.count):
        if unit > size or (not unit and is_symbolic(launch, op.rows[k], group)):
            return 1
    for i in range(group.count if unit else 0):
        for k in range(op.count):
            term, first = term_in(launch, op.rows[k], group.lanes[i]), (offsets[i] + k * size) // unit
            if sizes[first] > size:
                return 1
            for at in range(first, first + size // unit):
                sizes[at] = size if term else 0
            words_at(region.pieces)[first] = term - 1
    return 0
