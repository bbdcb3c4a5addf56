"""Simulated annealing of runs: sequences of blocks, of any functions, that each begin a cache line.

A run's cost depends on no other run, so a move is scored exactly by laying out the two that it changes. The cost is the
windows that touch each line, a charge for each byte that a window touches and for the length of each run that it
touches, the taken branches, and each time that a block runs on into another line.
"""

import math

import numpy as np

from kernvet.layout.policies.tables import NO_WAY
from kernvet.layout.policies.windows import WORDS, ones
from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

# The columns of `blocks`: bytes without the final jumps, and at the end the windows that touch it.
BODY, FUNCTION, IS_ENTRY, WAY, HEAT = 0, 1, 2, 3, 5
# The last column of `taken`.
CROSSING = 2
# The rows of the scratch space: three for a run's blocks, and three for its short jumps.
_PIECE, _SIZE, _START, _SOURCE, _TARGET, _GROWTH = range(6)
_TEMPERATURE = 0.1
# Lines alone would give no credit for a shorter jump until it happened to empty one.
_BYTE_COST = 1 / 64
# A run lies on pages as one, so each of its lines takes room in the TLB whenever any of them is used.
_PAGE_COST = 0.1
_BLOCKS = "i4[:, ::1], f8[:, ::1]"


@compiled(f"f8(i4[::1], i8, {_BLOCKS}, u8[:, ::1], i4[::1], i4[:, ::1], u8[::1])", allocates=False)
def _cost(
    run: Array, length: int, blocks: Array, taken: Array, bits: Array, place: Array, at: Array, line: Array
) -> float:
    piece, jumps, cost = 0, 0, 0.0
    for k in range(length):
        if k and (blocks[run[k], IS_ENTRY] or blocks[run[k], FUNCTION] != blocks[run[k - 1], FUNCTION]):
            piece += 1
        place[run[k]], at[_PIECE, k] = k, piece
    # The lengths of jumps are as in jumps.py: only one within a piece can be short.
    for k in range(length):
        block = run[k]
        size, longest = blocks[block, BODY], 5 if blocks[block, WAY + 1] == NO_WAY else 6
        for way in range(2):
            if blocks[block, WAY + way] == NO_WAY:
                break
            target = place[blocks[block, WAY + way]]
            is_near = target >= 0 and at[_PIECE, target] == at[_PIECE, k]
            if is_near and target == k + 1:
                continue
            if is_near:
                at[_SOURCE, jumps], at[_TARGET, jumps], at[_GROWTH, jumps] = k, target, longest - 2
                jumps += 1
            size += 2 if is_near else longest
            cost += taken[block, way]
            longest = 5
        at[_SIZE, k] = size
    has_grown = True
    while has_grown:
        address, has_grown = 0, False
        for k in range(length):
            address += address & blocks[run[k], IS_ENTRY]
            at[_START, k] = address
            address += at[_SIZE, k]
        for jump in range(jumps):
            k = at[_SOURCE, jump]
            if at[_GROWTH, jump] and not -128 <= at[_START, at[_TARGET, jump]] - at[_START, k] - at[_SIZE, k] < 128:
                at[_SIZE, k] += at[_GROWTH, jump]
                at[_GROWTH, jump], has_grown = 0, True
    touches = hot_bytes = current = 0
    for k in range(length):
        block, first, last = run[k], at[_START, k] >> 6, (at[_START, k] + at[_SIZE, k] - 1) >> 6
        place[block] = -1
        if not at[_SIZE, k] or not blocks[block, HEAT]:
            continue
        if first > current:
            for word in range(WORDS):
                touches += ones(line[word])
                line[word] = 0
        if last > first:
            for word in range(WORDS):
                touches += ones(line[word] | bits[block, word])
                line[word] = 0
            touches += (last - first - 1) * blocks[block, HEAT]
        for word in range(WORDS):
            line[word] |= bits[block, word]
            line[WORDS + word] |= bits[block, word]
        cost += taken[block, CROSSING] * (((at[_START, k] + at[_SIZE, k]) >> 6) - first)
        hot_bytes += at[_SIZE, k] * blocks[block, HEAT]
        current = last
    visits = 0
    for word in range(WORDS):
        touches += ones(line[word])
        visits += ones(line[WORDS + word])
        line[word] = line[WORDS + word] = 0
    return cost + touches + _BYTE_COST * hot_bytes + _PAGE_COST * visits * address / 64


@compiled(f"b1(i4[::1], i8, i8, {_BLOCKS}, f8)", allocates=False)
def _is_firm(run: Array, length: int, joint: int, blocks: Array, taken: Array, daring: float) -> bool:
    """Whether the block before the joint mostly falls through it."""
    if not 0 < joint < length:
        return False
    before, after = run[joint - 1], run[joint]
    way = int(blocks[before, WAY + 1] == after)
    saved = taken[before, way] - taken[before, 1 - way]
    return bool(blocks[before, WAY + way] == after and saved >= daring * blocks[after, HEAT])


@compiled(f"UniTuple(i8, 2)(i4[::1], i8, i8, {_BLOCKS}, f8)", allocates=False)
def _stretch(run: Array, length: int, inside: int, blocks: Array, taken: Array, daring: float) -> tuple[int, int]:
    """A random stretch around a place, between joints that are not firm."""
    start, end = inside, inside + 1
    while _is_firm(run, length, start, blocks, taken, daring):
        start -= 1
    while _is_firm(run, length, end, blocks, taken, daring) or (end < length and np.random.random() < 0.35):
        end += 1
    return start, end


@compiled("i8(i4[::1], i8, i4[::1], i8, i8)", allocates=False)
def _append(into: Array, length: int, run: Array, start: int, end: int) -> int:
    for k in range(start, end):
        into[length + k - start] = run[k]
    return length + end - start


@compiled(f"void(i4[:, ::1], i8[::1], {_BLOCKS}, u8[:, ::1], i4[:, ::1], i8)")
def anneal(runs: Array, lengths: Array, blocks: Array, taken: Array, bits: Array, pairs: Array, moves: int) -> None:
    """Changes `runs` and their `lengths`. Empty ones are room for more.

    A move exchanges a stretch at one block of a pair with a stretch at the other. Either may be empty, or a run's tail.
    `taken` is the cost of each way out of a block, unless it falls through, and then of each line boundary inside it.
    """
    np.random.seed(0)
    most = runs.shape[1]
    place, at = np.full(len(blocks), -1, np.int32), np.zeros((6, 4 * most), np.int32)
    # The windows that touch the current line, and then those that touch the run.
    line = np.zeros(2 * WORDS, np.uint64)
    run_of, place_of, costs = np.zeros(len(blocks), np.int32), np.zeros(len(blocks), np.int32), np.zeros(len(runs))
    unused, spare = np.zeros(len(runs), np.int32), 0
    for number in range(len(runs)):
        for k in range(lengths[number]):
            run_of[runs[number, k]], place_of[runs[number, k]] = number, k
        costs[number] = _cost(runs[number], lengths[number], blocks, taken, bits, place, at, line)
        if not lengths[number]:
            unused[spare] = number
            spare += 1
    new_one, new_two = np.zeros(2 * most, np.int32), np.zeros(2 * most, np.int32)
    for move in range(moves):
        block, partner = pairs[move % len(pairs), 0], pairs[move % len(pairs), 1]
        first, second, inside = run_of[block], run_of[partner], place_of[partner]
        daring, kind = max(0.0, 3.3 * np.random.random() - 2.3), np.random.random()
        one, length = runs[first], lengths[first]
        a, b = _stretch(one, length, place_of[block], blocks, taken, daring)
        if kind < 0.03 and spare:
            second, c, d = unused[spare - 1], 0, 0
            b = length if kind < 0.02 else b
        else:
            if kind < 0.2:
                second, inside = first, int(np.random.random() * length)
            end, kind = lengths[second], np.random.random()
            c, d = _stretch(runs[second], end, inside, blocks, taken, daring)
            if kind < 0.2:
                d = c
            elif kind < 0.4:
                c = d
            elif kind < 0.62 and first != second:
                a, b, c, d = (a, length, d, end) if kind < 0.55 else (b, length, c, end)
            elif kind < 0.7:
                c = d = end
            elif kind < 0.85 and d < end:
                c, d = _stretch(runs[second], end, d, blocks, taken, daring)
        two, old = runs[second], costs[first]
        if first == second:
            if (c, d) < (a, b):
                a, b, c, d = c, d, a, b
            if b > c or (b == c and (a == b or c == d)):
                continue
            size = _append(new_one, _append(new_one, _append(new_one, 0, one, 0, a), one, c, d), one, b, c)
            size, other_size = _append(new_one, _append(new_one, size, one, a, b), one, d, length), 0
        else:
            size = _append(new_one, _append(new_one, _append(new_one, 0, one, 0, a), two, c, d), one, b, length)
            other_size = _append(new_two, _append(new_two, 0, two, 0, c), one, a, b)
            other_size = _append(new_two, other_size, two, d, lengths[second])
            old += costs[second]
            if max(size, other_size) > most:
                continue
        cost = _cost(new_one, size, blocks, taken, bits, place, at, line)
        other_cost = _cost(new_two, other_size, blocks, taken, bits, place, at, line)
        temperature = _TEMPERATURE * (1 - move / moves) * min(blocks[block, HEAT], blocks[partner, HEAT])
        if cost + other_cost >= old - temperature * math.log(1 - np.random.random()):
            continue
        spare -= first != second and not lengths[second]
        for number, new, new_size, new_cost in (
            (second, new_two, other_size, other_cost),
            (first, new_one, size, cost),
        ):
            for k in range(new_size):
                runs[number, k], run_of[new[k]], place_of[new[k]] = new[k], number, k
            lengths[number], costs[number] = new_size, new_cost
            if not new_size and first != second:
                unused[spare] = number
                spare += 1
