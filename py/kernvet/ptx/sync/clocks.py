"""Vector clocks, as binary tries that share their equal parts.

A launch may have a million threads, of which a clock knows whole warps and blocks alike, or nothing. So a node has
a time that holds for every thread below it, and the path to a thread is its number in the grid. A clock is the
number of its root, 0 for one that knows nothing, and never changes.
"""

import math
from collections.abc import Callable

import numpy as np

from kernvet.ptx.simt.grid import BLOCK_SHIFT, Dim3
from kernvet.spec.dtypes import Array
from kernvet.support.errors import Undecided
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Struct, Words, address_of, longs_at, struct, viewer, words_at

# A clock has several views, chosen by the top bits of a key. What has happened before, by thread:
THREADS = 0
# The same for mbarriers, whose phases stand for the copies that they wait for.
MBARRIERS = 1
# What has also been through a proxy fence, for each state space.
PROXIED_SHARED, PROXIED_GLOBAL = 2, 3
# What would have happened before, if relaxed reads were acquires.
OBSERVED = 4
_VIEW_BITS = 3

# The fields of a node. `_LATEST` is the latest time at or below it.
_FLOOR, _LATEST, _CHILDREN = 0, 1, 2
_MAX_NODES = 1 << 28
_STACK_WORDS = 4 * 40


@struct
class ClockTable(Struct):
    nodes: Words
    count: int
    room: int
    # The bits of a thread's number.
    depth: int
    stack: Words


as_clocks = viewer(ClockTable)


@helper
def knows(table: ClockTable, clock: int, view: int, thread: int, level: int, time: int) -> bool:
    """Whether it has reached `time` for some thread that differs from this one in the lowest `level` bits at most."""
    key, node, bit = view << table.depth | thread, clock, table.depth + _VIEW_BITS
    while table.nodes[4 * node + _LATEST] >= time:
        if bit == level or table.nodes[4 * node + _FLOOR] >= time:
            return True
        bit -= 1
        node = table.nodes[4 * node + _CHILDREN + (key >> bit & 1)]
    return False


@helper
def _node(table: ClockTable, floor: int, left: int, right: int) -> int:
    """Past its room the table only counts, and the caller tries again with more."""
    nodes, number = table.nodes, table.count
    table.count += 1
    if number >= table.room:
        return 0
    nodes[4 * number + _FLOOR] = floor
    nodes[4 * number + _LATEST] = max(floor, nodes[4 * left + _LATEST], nodes[4 * right + _LATEST])
    nodes[4 * number + _CHILDREN], nodes[4 * number + _CHILDREN + 1] = left, right
    return number


@helper
def _path(table: ClockTable, node: int, key: int, level: int) -> int:
    for bit in range(level, table.depth + _VIEW_BITS):
        node = _node(table, 0, 0 if key >> bit & 1 else node, node if key >> bit & 1 else 0)
    return node


@helper
def _join(table: ClockTable, first: int, second: int) -> int:
    """The stack holds each pair of nodes that is being joined, and the join of their left children or -1."""
    nodes, stack, top = table.nodes, table.stack, 0
    while True:
        if first == second or nodes[4 * first + _FLOOR] >= nodes[4 * second + _LATEST]:
            joined = first
        elif nodes[4 * second + _FLOOR] >= nodes[4 * first + _LATEST]:
            joined = second
        else:
            stack[top], stack[top + 1], stack[top + 2] = first, second, -1
            first, second, top = nodes[4 * first + _CHILDREN], nodes[4 * second + _CHILDREN], top + 3
            continue
        while top and stack[top - 1] >= 0:
            top -= 3
            first, second, left, right = stack[top], stack[top + 1], stack[top + 2], joined
            floor, joined = max(nodes[4 * first + _FLOOR], nodes[4 * second + _FLOOR]), -1
            for old in (second, first):
                has_them = nodes[4 * old + _CHILDREN] == left and nodes[4 * old + _CHILDREN + 1] == right
                joined = old if has_them and nodes[4 * old + _FLOOR] == floor else joined
            joined = joined if joined >= 0 else _node(table, floor, left, right)
        if not top:
            return joined
        stack[top - 1] = joined
        first, second = nodes[4 * stack[top - 3] + _CHILDREN + 1], nodes[4 * stack[top - 2] + _CHILDREN + 1]


@native
def _accumulate(address: int, totals: int, count: int, teams: int, clocks: int, views: int, levels: int) -> int:
    """Joins each clock into its team's total. With a level, the "clock" is a time for the key in `views`."""
    table, sums = as_clocks(address), words_at(totals)
    last_total = last_given = last_view = last_level = result = -1
    for i in range(count):
        team, given, view, level = longs_at(teams)[i], longs_at(clocks)[i], longs_at(views)[i], longs_at(levels)[i]
        if (sums[team], given, view, level) != (last_total, last_given, last_view, last_level):
            last_total, last_given, last_view, last_level = sums[team], given, view, level
            if given and level >= 0:
                given = _path(table, _node(table, given, 0, 0), view, level)
            elif given and view != THREADS:
                for _ in range(_VIEW_BITS):
                    given = table.nodes[4 * given + _CHILDREN]
                given = _path(table, given, view << table.depth, table.depth) if given else 0
            result = _join(table, last_total, given)
        sums[team] = result
    return 0


class Clocks:
    """The clocks of one run. Its methods take and give arrays of them, which broadcast."""

    def __init__(self, grid: Dim3) -> None:
        self.table = table = ClockTable(count=1, room=1, depth=BLOCK_SHIFT + (math.prod(grid) - 1).bit_length())
        table.point("nodes", np.zeros(4, np.int32))
        table.point("stack", np.empty(_STACK_WORDS, np.int32))

    def joined(self, clocks: Array, others: Array | int, view: int = THREADS) -> Array:
        """With another `view`, what `others` know of threads is added to that view, and no more."""
        return self._each(clocks, np.arange(len(clocks)), others, view, -1)

    def join(self, first: int, second: int) -> int:
        if not first or not second or first == second:
            return first or second
        return int(self.joined(np.array([first]), second)[0])

    def advanced(self, clocks: Array, threads: Array, level: int, times: Array | int, view: int = THREADS) -> Array:
        """Knowing also these times, for all threads that differ from these in the lowest `level` bits at most."""
        keys = view << self.table.depth | threads >> level << level
        return self._each(clocks, np.arange(len(clocks)), times, keys, level)

    def totals(self, clocks: Array, teams: Array | int = 0) -> Array:
        """By team, the join of its members' clocks."""
        return self._each(np.zeros(np.max(teams) + 1, np.int32), np.broadcast_to(teams, len(clocks)), clocks, 0, -1)

    def _each(self, start: Array, teams: Array, *others: Array | int) -> Array:
        table, columns = self.table, np.empty((4, len(teams)), np.int64)
        columns[0], columns[1], columns[2], columns[3] = teams, *others
        if not columns[1].any():
            return start
        first, step = address_of(columns), columns.strides[0]

        def attempt() -> Array:
            totals = np.array(start, np.int32)
            _accumulate(table.address, address_of(totals), len(teams), *range(first, first + 4 * step, step))
            return totals

        return self._with_room(attempt)

    def _with_room(self, attempt: Callable[[], Array]) -> Array:
        table, before = self.table, self.table.count
        while (totals := attempt()) is not None and table.count > table.room:
            if table.count > _MAX_NODES:
                raise Undecided("the launch synchronises too often to check", remedy="Use smaller sizes.")
            table.room, table.count = table.grow("nodes", 8 * table.count + 4096) // 4, before
        return totals
