"""All `fence.sc` fall in one order, which forbids some stale reads: two threads cannot both miss the other's flag.

That order could as well be another, so it excuses no race. It only rules out runs.
"""

from bisect import bisect
from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.history import Cell, CellKey, Read, commute
from kernvet.ptx.sync.order import THREAD_MASK, TIME_SHIFT
from kernvet.spec.dtypes import Array

# Its time, its threads, and whether its scope is one block.
SequentialFence = tuple[int, Array, bool]


def forbidden_reads(cells: Mapping[CellKey, Cell], fences: list[SequentialFence]) -> list[Read]:
    """Reads that no order of the fences lets see what they saw, all together."""
    if not fences or all(read.index == cell.last for cell in cells.values() for read in cell.all_reads()):
        return []
    is_one_block = len({block for _, threads, _ in fences for block in (threads[[0, -1]] >> BLOCK_SHIFT).tolist()}) == 1
    times: dict[int, list[int]] = {}
    for time, threads, is_narrow in fences:
        for thread in threads.tolist() if is_one_block or not is_narrow else ():
            times.setdefault(thread, []).append(time)
    graph = TopologicalSorter[Hashable]()

    def between_fences(access: object, record: int) -> None:
        thread = record & THREAD_MASK
        passed = bisect(times.get(thread, ()), record >> TIME_SHIFT)
        if passed:
            graph.add(id(access), (thread, passed - 1))
        graph.add((thread, passed), id(access))

    for thread, own in times.items():
        for number in range(1, len(own)):
            graph.add((thread, number), (thread, number - 1))
    for cell in cells.values():
        for before, write in pairwise(cell.writes):
            if not commute(before, write):
                graph.add(id(write), id(before))
        for write in cell.writes:
            if write.source:
                between_fences(write, write.record)
        for read in cell.all_reads():
            between_fences(read, read.record)
            graph.add(id(read), id(cell.writes[read.index]))
            if read.index < cell.last:
                graph.add(id(cell.writes[read.index + 1]), id(read))
    try:
        graph.prepare()
    except CycleError as error:
        cycle = set(error.args[1])
        return [read for cell in cells.values() for read in cell.all_reads() if id(read) in cycle]
    return []
