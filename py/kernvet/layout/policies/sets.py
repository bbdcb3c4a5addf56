"""Orders runs of pieces so that the code of each window is spread evenly over the sets of a cache.

A window that fits the cache still misses if it has more lines in one set than the cache has ways. The cost is the sum
of the squared excesses over an even share, which also leaves room in every set for the libraries, wherever they lie.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kernvet.layout import jumps
from kernvet.layout.graph import Graph
from kernvet.layout.policies.windows import LINE_BYTES, Windows
from kernvet.spec.dtypes import Array

# Nearly every x86 instruction cache has 64 sets, and a few have 256.
_SET_COUNTS = (64, 256)
_WAY_BYTES = max(_SET_COUNTS) * LINE_BYTES
_ROUNDS = 5
# Code that fewer of the windows touch goes wherever there is a gap.
_LEAST_SHARE = 0.015
_MOST_BYTES = 1 << 19
_SMALLEST_CACHE = 1 << 14
_MOST_IDLE = 2000
_NEAR_ENOUGH = 24  # bytes

Pieces = Sequence[Sequence[int]]


@dataclass(eq=False)
class _Run:
    pieces: Pieces
    # For each of its lines and each window, 1 if the window touches the line.
    lines: Array
    first_set: int = 0


def spread(graph: Graph, windows: Windows, pieces: Pieces, run_bytes: int) -> list[Sequence[int]]:
    """Chooses a set for each hot run to start in, and fills the gaps with code that seldom or never runs."""
    offsets, total = list[list[int]](), 0
    while len(offsets) < len(pieces) and total < _MOST_BYTES:
        offsets.append(jumps.offsets(graph, pieces[len(offsets)]))
        total += offsets[-1][-1]
    length = {piece[0]: starts[-1] for piece, starts in zip(pieces, offsets, strict=False)}
    hot, fillers = list[_Run](), list[Sequence[int]]()
    for span in _cut(windows, pieces, offsets, run_bytes):
        run = _run(windows, pieces[span], offsets[span])
        if run.lines.mean() >= _LEAST_SHARE:
            hot.append(run)
        else:
            fillers += run.pieces
    # Code that fits the smallest cache in one stretch fills the sets evenly as it is.
    if sum(len(run.lines) for run in hot) * LINE_BYTES <= _SMALLEST_CACHE:
        return list(pieces)
    _choose_sets(hot, windows.count)
    idle = list(islice(_idle_functions(graph, pieces), _MOST_IDLE))
    length |= {piece[0]: jumps.offsets(graph, piece)[-1] for piece in idle}
    fillers += idle

    placed: list[Sequence[int]] = []
    address = 0

    def place(piece: Sequence[int]) -> None:
        nonlocal address
        placed.append(piece)
        address += length[piece[0]] + address % 2 * graph.is_entry(piece[0])  # A function starts at an even address.

    def gap_before(run: _Run) -> int:
        return (run.first_set * LINE_BYTES - address + _NEAR_ENOUGH) % _WAY_BYTES - _NEAR_ENOUGH

    while hot:
        hot.remove(run := min(hot, key=gap_before))
        while (gap := gap_before(run)) > _NEAR_ENOUGH:
            fitting = (at for at, each in enumerate(fillers) if length[each[0]] < gap + _NEAR_ENOUGH)
            if (found := next(fitting, None)) is None:
                break
            place(fillers.pop(found))
        for piece in run.pieces:
            place(piece)
    unused = {piece[0] for piece in idle}
    return [*placed, *(piece for piece in fillers if piece[0] not in unused), *pieces[len(offsets) :]]


def _choose_sets(runs: Sequence[_Run], windows: int) -> None:
    """Moves each run in turn, the hottest first, to where the others leave it most room."""
    loads = [np.zeros((count, windows), np.float32) for count in _SET_COUNTS]
    total = sum((run.lines.sum(0) for run in runs), np.zeros(windows, np.float32))
    for round_ in range(_ROUNDS):
        for run in sorted(runs, key=lambda run: -run.lines.sum()):
            lines = np.arange(len(run.lines))
            costs = np.zeros(max(_SET_COUNTS))
            for load in loads:
                if round_:
                    np.subtract.at(load, (run.first_set + lines) % len(load), run.lines)
                # Until all are placed, any company counts.
                crowding = np.maximum(load + 1 - total / len(load), 0) ** 2 if round_ > 1 else load
                sets = (lines[:, None] + np.arange(len(costs))) % len(load)
                costs += np.take_along_axis(run.lines @ crowding.T, sets, 1).sum(0)
            run.first_set = int(np.argmin(costs))
            for load in loads:
                np.add.at(load, (run.first_set + lines) % len(load), run.lines)


def _idle_functions(graph: Graph, pieces: Pieces) -> Iterator[Sequence[int]]:
    """Those that can be named, and moved as they are."""
    placed = {graph.blocks[piece[0]].function for piece in pieces}
    names = Counter(function.name for function in graph.functions)
    for number, function in enumerate(graph.functions):
        has_pads = any(graph.blocks[block].is_landing_pad for block in function.blocks)
        if number not in placed and names[function.name] == 1 and not has_pads:
            yield function.blocks


def _cut(windows: Windows, pieces: Pieces, offsets: Sequence[Sequence[int]], run_bytes: int) -> list[slice]:
    """Keeps the joints that most windows touch on both sides, as far as runs stay short."""
    count = len(offsets)
    tails, heads = (windows.touching([piece[part] for piece in pieces[:count]]) for part in (slice(-3, None), slice(3)))
    shared = np.bitwise_count(tails[:-1] & heads[1:]).sum(1, dtype=np.int64)
    starts = np.cumsum([0, *(each[-1] for each in offsets)])
    other_end = list(range(count))
    for joint in np.argsort(-shared, kind="stable"):
        first, last = other_end[joint], other_end[joint + 1]
        if starts[last + 1] - starts[first] <= run_bytes:
            other_end[first], other_end[last] = last, first
    spans = [slice(0, other_end[0] + 1)]
    while spans[-1].stop < count:
        spans.append(slice(spans[-1].stop, other_end[spans[-1].stop] + 1))
    return spans


def _run(windows: Windows, pieces: Pieces, offsets: Sequence[Sequence[int]]) -> _Run:
    size = sum(each[-1] for each in offsets)
    lines: list[list[int]] = [[] for _ in range(max(1, round(size / LINE_BYTES)))]
    base = 0
    for piece, starts in zip(pieces, offsets, strict=True):
        for block, start, end in zip(piece, starts, starts[1:], strict=False):
            for line in range((base + start) // LINE_BYTES, (base + max(start, end - 1)) // LINE_BYTES + 1):
                lines[min(line, len(lines) - 1)].append(block)
        base += starts[-1]
    return _Run(pieces, np.unpackbits(windows.touching(lines).view(np.uint8), axis=1).astype(np.float32))
