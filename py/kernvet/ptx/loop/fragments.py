"""`wmma.load`. `a` is the matrix's address, `b` its stride in elements of `op.size` bytes, and `op.extra` a `Tile`."""

from kernvet.ptx.loop.accesses import may_read, resolve
from kernvet.ptx.loop.exchanges import has_whole_warps
from kernvet.ptx.loop.tables import Group, Launch, MicroOp, as_group, as_launch, as_op, is_symbolic, listed
from kernvet.ptx.loop.tape import INTRICATE, as_tape, fetch, forget_terms, joined, put_terms
from kernvet.ptx.memory.shadow import OF_BLOCK, OF_THREAD, as_accesses, as_region
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Longs, Struct, call, halves_at, longs_at, struct, viewer, words_at

RUN_BYTES = 16


@struct
class Tile(Struct):
    """It is read in aligned runs, `across` to a row, and a multiple of 32 in all."""

    runs: int
    across: int
    # Where each lane's elements are, as [element, lane].
    rows: Longs
    columns: Longs


as_tile = viewer(Tile)


@helper
def _start(launch: Launch, op: MicroOp, first: int) -> int:
    """The offset of a warp's matrix into the data of its region."""
    region = as_region(launch.region)
    copy = (region.owner == OF_BLOCK) * region.stride * longs_at(launch.every_block)[first]
    return int(longs_at(op.a)[first] + op.immediate - region.base + copy)


@helper
def _may_read(launch: Launch, op: MicroOp, group: Group, part: int) -> bool:
    """Checks one run for each lane, and leaves their region in `launch.region`."""
    tile, accesses, count = as_tile(op.extra), as_accesses(launch.accesses), 0
    offsets, threads, blocks = accesses.offsets, longs_at(launch.spare), launch.scratch
    for first in range(group.low, group.high, 32):
        start, stride = longs_at(op.a)[first] + op.immediate, words_at(op.b)[first] * op.size
        for lane in range(first, first + 32 if group.mask[first] else first):
            if longs_at(op.a)[lane] != longs_at(op.a)[first] or words_at(op.b)[lane] != words_at(op.b)[first]:
                return False
            run = (lane - first) * (tile.runs >> 5) + part
            offsets[count] = start + run // tile.across * stride + run % tile.across * RUN_BYTES
            threads[count], blocks[count] = longs_at(launch.every_thread)[lane], longs_at(launch.every_block)[lane]
            count += 1
    address = resolve(launch, offsets, count, op.space, RUN_BYTES, RUN_BYTES)
    if not address or as_region(address).owner == OF_THREAD or (part and address != launch.region):
        return False
    for i in range(count if as_region(address).owner == OF_BLOCK else 0):
        offsets[i] += blocks[i] * as_region(address).stride
    launch.region, accesses.count, accesses.threads = address, count, threads
    return may_read(launch, op, address, RUN_BYTES, RUN_BYTES)


@native
def load_fragment(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    if launch.is_conditional or not has_whole_warps(launch, group):
        return 1
    if is_symbolic(launch, op.a, group) or is_symbolic(launch, op.b, group):
        return 1
    tile, size = as_tile(op.extra), op.size
    for part in range(tile.runs >> 5):
        if not _may_read(launch, op, group, part):
            return 1
    for first in range(group.low, group.high, 32):
        data, stride = as_region(launch.region).data + _start(launch, op, first), words_at(op.b)[first] + 0
        for element in range(op.count * 4 // size if group.mask[first] else 0):
            for lane in range(32):
                at = tile.rows[32 * element + lane] * stride + tile.columns[32 * element + lane]
                if size == 2:
                    halves_at(op.rows[element >> 1])[2 * (first + lane) + (element & 1)] = halves_at(data + 2 * at)[0]
                else:
                    words_at(op.rows[element])[first + lane] = words_at(data + 4 * at)[0]
    return 0


@helper
def _term(launch: Launch, op: MicroOp, lane: int, element: int) -> int:
    tile, at = as_tile(op.extra), 32 * element + (lane & 31)
    offset = _start(launch, op, lane) + (tile.rows[at] * words_at(op.b)[lane] + tile.columns[at]) * op.size
    return fetch(as_tape(launch.tape), as_region(launch.region), offset, op.size, op.place)


@native
def load_fragment_of_terms(launch_address: int, op_address: int, group_address: int) -> int:
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    tape = as_tape(launch.tape)
    if tape.count + 3 * op.count * group.count > tape.room:
        return 1
    if call(op.inner_handler, launch_address, op_address, group_address):
        return 1
    listed(launch, group)
    for register in range(op.count):
        if not as_region(launch.region).unit:
            forget_terms(launch, op.rows[register], group)
            continue
        for i in range(group.count):
            term = _term(launch, op, group.lanes[i], register * 4 // op.size)
            if op.size == 2:
                high = _term(launch, op, group.lanes[i], 2 * register + 1)
                if min(term, high) > 0:
                    term = joined(tape, term, high, op.size, op.place)
                elif term or high:
                    return 1
            if term == INTRICATE:
                return 1
            launch.scratch[i] = term
        put_terms(launch, op.rows[register], 4, group)
    return 0
