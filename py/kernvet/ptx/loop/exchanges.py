"""Micro-ops that move values between the lanes of a warp."""

from kernvet.ptx.loop.accesses import may_read, resolve
from kernvet.ptx.loop.tables import Group, Launch, as_group, as_launch, as_op, has_terms, is_symbolic, listed
from kernvet.ptx.loop.tape import INTRICATE, as_tape, fetch, forget_terms, joined, put_terms, term_in
from kernvet.ptx.memory.region import SPACE_CODES
from kernvet.ptx.memory.shadow import as_accesses, as_region
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import call, halves_at, longs_at, words_at

_SHARED = SPACE_CODES["shared"]
_ROW_BYTES = 16


@helper
def has_whole_warps(launch: Launch, group: Group) -> bool:
    if (launch.threads_per_block | group.count | group.low) & 31:
        return False
    for first in range(group.low, group.high if group.count < group.high - group.low else 0, 32):
        for lane in range(first + 1, first + 32):
            if group.mask[lane] != group.mask[first]:
                return False
    return True


@native
def shuffle(launch_address: int, op_address: int, group_address: int) -> int:
    """Each lane takes `a` from the lane `b` of its warp. `c` is the lanes that take part."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    values, sources, members, results, lacking = words_at(op.a), words_at(op.b), words_at(op.c), words_at(op.d), 0
    if not has_whole_warps(launch, group) or is_symbolic(launch, op.b, group) or is_symbolic(launch, op.c, group):
        return 1
    for lane in range(group.low, group.high if op.c_mask else group.low + 1):
        lacking |= ~members[lane & op.c_mask] & group.mask[lane]
    if lacking:
        return 1
    for first in range(group.low, group.high, 32):
        for lane in range(first, first + 32 if group.mask[first] else first):
            results[lane] = values[first + (sources[lane] & 31)]
    return 0


@native
def shuffle_terms(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    if call(op.inner_handler, launch_address, op_address, group_address):
        return 1
    if not has_terms(op.a):
        forget_terms(launch, op.d, group)
        return 0
    listed(launch, group)
    for i in range(group.count):
        lane = group.lanes[i]
        launch.scratch[i] = term_in(launch, op.a, (lane & -32) + (words_at(op.b)[lane] & 31))
    put_terms(launch, op.d, 4, group)
    return 0


@native
def load_tiles(launch_address: int, op_address: int, group_address: int) -> int:
    """`ldmatrix` of `op.count` tiles, which are transposed if `op.size` is 2."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    accesses, count = as_accesses(launch.accesses), 0
    if launch.is_conditional or not has_whole_warps(launch, group) or is_symbolic(launch, op.a, group):
        return 1
    offsets, threads, blocks = accesses.offsets, longs_at(launch.spare), launch.scratch
    for first in range(group.low, group.high, 32):
        for lane in range(first, first + 8 * op.count if group.mask[first] else first):
            offsets[count], threads[count] = longs_at(op.a)[lane] + op.immediate, longs_at(launch.every_thread)[lane]
            blocks[count] = longs_at(launch.every_block)[lane]
            count += 1
    launch.region = address = resolve(launch, offsets, count, _SHARED, _ROW_BYTES, _ROW_BYTES)
    if not address or as_region(address).space != _SHARED:
        return 1
    stride, data = as_region(address).stride, as_region(address).data
    for i in range(count):
        offsets[i] += blocks[i] * stride
    accesses.count, accesses.threads, at = count, threads, 0
    if not may_read(launch, op, address, _ROW_BYTES, _ROW_BYTES):
        return 1
    for first in range(group.low, group.high, 32):
        for tile in range(op.count if group.mask[first] else 0):
            held = op.rows[tile] + 4 * first
            for row in range(8):
                start = data + offsets[at + row]
                if op.size == 2:
                    for column in range(8):
                        halves_at(held)[8 * column + row] = halves_at(start)[column]
                else:
                    longs_at(held)[2 * row], longs_at(held)[2 * row + 1] = longs_at(start)[0], longs_at(start)[1]
            at += 8
    return 0


@native
def load_tiles_of_terms(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    tape, offsets = as_tape(launch.tape), as_accesses(launch.accesses).offsets
    if tape.count + 3 * op.count * group.count > tape.room:
        return 1
    if call(op.inner_handler, launch_address, op_address, group_address) or not as_region(launch.region).unit:
        return 1
    region = as_region(launch.region)
    listed(launch, group)
    for tile in range(op.count):
        for i in range(group.count):
            first, lane = 8 * ((i >> 5) * op.count + tile), i & 31
            if op.size == 2:
                low = fetch(tape, region, offsets[first + 2 * (lane & 3)] + 2 * (lane >> 2), op.size, op.place)
                high = fetch(tape, region, offsets[first + 2 * (lane & 3) + 1] + 2 * (lane >> 2), op.size, op.place)
                term = (
                    joined(tape, low, high, op.size, op.place)
                    if min(low, high) > 0
                    else INTRICATE * (low != high or low < 0)
                )
            else:
                term = fetch(tape, region, offsets[first + (lane >> 2)] + 4 * (lane & 3), op.size, op.place)
            if term == INTRICATE:
                return 1
            launch.scratch[i] = term
        put_terms(launch, op.rows[tile], 4, group)
    return 0
