"""What the compiled loop works on.

Each register is a row of the register file, with four bytes a lane, or eight if it needs them. In a proof a second
row, `node_offset` bytes further on, has each lane's term: its node plus one, or 0 where the bits are known. The word
before a row tells whether it has any.
"""

from kernvet.values.compiled import helper
from kernvet.values.pointers import Longs, Struct, Words, longs_at, struct, viewer, words_at

VECTOR_LANES = 16
HEADER_BYTES = 64
# The place of a lane that cannot run, or is in the group that is running.
PARKED = 1 << 30

# The kinds of micro-op. The first calls its handler, which returns whether it has left the instruction to Python.
HANDLED, GUARD, JUMP, BRANCH, LATCH, BARRIER, CONVERGE, TOUCH, EXIT, STEP, BIND, NOTHING = range(12)


@struct
class MicroOp(Struct):
    kind: int
    handler: int
    # The addresses of the result's row and the operands'. For a constant, which has one vector, the mask is 0.
    d: int
    a: int
    b: int
    c: int
    a_mask: int
    b_mask: int
    c_mask: int
    # More rows, for vectors and fragments: the results, and then the operands.
    rows: Longs
    is_guarded: int
    # The first micro-op of the next instruction, or where lanes go that do not take a branch.
    next: int
    target: int
    # Whether the loop stops before it.
    traps: int
    # Each kind and handler gives the rest its own meaning.
    immediate: int
    size: int
    count: int
    site: int
    access: int
    space: int
    extra: int
    inner_handler: int
    head: int
    place: int


MICRO_OP_BYTES = 8 * len(MicroOp.__annotations__)


@struct
class Group(Struct):
    """Lanes that run together. All are from `low` up to `high`, and have -1 in the mask."""

    mask: Words
    count: int
    low: int
    high: int
    # Lists, which `listed` makes on demand: each lane, its thread in the grid and its block in the batch.
    is_listed: int
    lanes: Longs
    threads: Longs
    blocks: Longs
    lists: int


@struct
class Launch(Struct):
    order: int
    addresses: int
    tape: int
    keeps_shadows: int
    # Whether the lanes are on one side of a branch that depends on data.
    is_conditional: int
    # Whether some warp has passed `bar.arrive`, or waits at a barrier.
    has_arrivals: int
    # Whether blocks can reach each other's shared memory, so that their own barriers settle nothing.
    has_clusters: int
    has_diverged: int
    # Counts whatever a waiting lane could notice, to tell spinning from progress.
    changes: int
    rounds: int
    fuel: int
    # The lanes of the batch, and of a row.
    lanes: int
    width: int
    threads_per_block: int
    warps_per_block: int
    # The addresses of the three lists of a group of all lanes.
    every_lane: int
    every_thread: int
    every_block: int
    # By warp, a bit set of the lanes that have yet to exit.
    alive: Longs
    alive_count: int
    # Whether some warp has live lanes, but not 32.
    has_short_warps: int
    whole: int
    guarded: int
    # Tells one group from the next.
    serial: int
    # The latest access, its region, and the addresses of the checks in `shadow`.
    accesses: int
    region: int
    check_reads: int
    check_writes: int
    # Two lists with room for every lane.
    scratch: Longs
    spare: int
    node_offset: int


@struct
class FrameTable(Struct):
    ops: int
    # By lane, the micro-op that it runs next.
    places: Words
    place: int
    # The least place of any other lane.
    horizon: int
    # The place at which lanes are done, if nobody need be told.
    exit: int
    node_offset: int
    # Bit sets of classes of registers: those that some lane has not set, and those that were then read.
    unset: int
    exposed: int


as_op, as_group, as_launch, as_frame = viewer(MicroOp), viewer(Group), viewer(Launch), viewer(FrameTable)


@helper
def listed(launch: Launch, group: Group) -> None:
    if group.is_listed:
        return
    group.is_listed = 1
    if group.count == group.high - group.low:
        group.lanes = longs_at(launch.every_lane + 8 * group.low)
        group.threads = longs_at(launch.every_thread + 8 * group.low)
        group.blocks = longs_at(launch.every_block + 8 * group.low)
        return
    step, count, mask = 8 * launch.width + 8, 0, group.mask
    group.lanes = lanes = longs_at(group.lists)
    group.threads, group.blocks = longs_at(group.lists + step), longs_at(group.lists + 2 * step)
    for lane in range(group.low, group.high):
        lanes[count] = lane
        count -= mask[lane]
    for i in range(count):
        group.threads[i] = longs_at(launch.every_thread)[lanes[i]]
        group.blocks[i] = longs_at(launch.every_block)[lanes[i]]


@helper
def has_terms(row: int) -> bool:
    return bool(longs_at(row)[-1])


@helper
def is_symbolic(launch: Launch, row: int, group: Group) -> bool:
    """Whether some lane of the group has a term there."""
    found = 0
    if has_terms(row):
        for lane in range(group.low, group.high):
            found |= words_at(row + launch.node_offset)[lane] & group.mask[lane]
    return found != 0
