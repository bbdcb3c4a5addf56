"""Greedy merging of chains of blocks, the merge that gains most first.

Three bounds keep it near-linear on any graph: a merge moves only its shorter parts, long chains are never cut,
and a chain with many edges has its candidates rescored when they come up rather than after each merge.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kernvet.layout.graph import Edge, Graph, Transfer
from kernvet.layout.policies.score import Objective, extent, skew

LONGEST_CUT_CHAIN = 256  # runs
_MOST_EAGER_LINKS = 32
_ROUNDING = 1e-9  # a smaller gain, or ratio of gains, is a tie

# An edge between two runs: source, target, the length when both start at the same offset, count, is a branch.
_Link: TypeAlias = tuple[int, int, int, int, bool]

# A merge has up to three parts: the front and back of the cut chain, and the whole of the other one.
_FRONT, _BACK, _OTHER = 0, 1, 2
_Arrangement: TypeAlias = tuple[int, ...]
_JOINED = (_FRONT, _OTHER)
_INSERTED = (_FRONT, _OTHER, _BACK)
_ROTATED_BEFORE = (_BACK, _FRONT, _OTHER)
_ROTATED_AFTER = (_OTHER, _BACK, _FRONT)
_ROTATED_AROUND = (_BACK, _OTHER, _FRONT)
_NONE = -1


@dataclass(frozen=True)
class Rules:
    objective: Objective
    split_chains: bool
    # A chain of at most this many runs is tried at every cut, a longer one only where that makes a fall-through.
    split_threshold: int


@dataclass(eq=False, slots=True)
class _Chain:
    """A linked list of runs from `head` to `tail`, which lie at the offsets from `begin` to `end`."""

    id: int
    head: int
    tail: int
    begin: int
    end: int
    length: int = 1
    version: int = 0
    inner: list[_Link] = field(default_factory=list)
    outer: dict["_Chain", list[_Link]] = field(default_factory=dict)
    outer_count: int = 0
    # What the inner edges gain, by the offset of a cut and how far the back moves from the front.
    cut_gains: dict[tuple[int, int], float] = field(default_factory=dict)


class _Merge(NamedTuple):
    gain: float
    cut_chain: _Chain
    other: _Chain
    cut: int  # the run that begins the back
    arrangement: _Arrangement


def merge_chains(
    graph: Graph, runs: Sequence[Sequence[int]], edges: Sequence[Edge], rules: Rules, keep_first: bool
) -> list[list[int]]:
    """Joins `runs`, which stay whole, into chains of blocks. With `keep_first`, nothing is put before the first run."""
    merger = _Merger(graph, runs, edges, rules, pinned=0 if keep_first else _NONE)
    return [[block for run in chain for block in runs[run]] for chain in merger.merge_all()]


class _Merger:
    def __init__(
        self, graph: Graph, runs: Sequence[Sequence[int]], edges: Sequence[Edge], rules: Rules, pinned: int
    ) -> None:
        self.rules = rules
        self.pinned = pinned
        self.start = [0] * len(runs)
        self.next = [_NONE] * len(runs)
        self.previous = [_NONE] * len(runs)
        self.chain_of: list[_Chain] = []
        self.queue: list[tuple[float, int, int, int, int, _Merge]] = []
        self.offers = 0
        place: dict[int, tuple[int, int]] = {}
        for index, run in enumerate(runs):
            size = 0
            for block in run:
                place[block] = index, size
                size += extent(graph, block)
            self.chain_of.append(_Chain(index, index, index, 0, size))
        for edge in edges:
            (source, source_offset), (target, target_offset) = place[edge.source], place[edge.target]
            if source != target:
                length = target_offset - source_offset + skew(graph, edge)
                link = (source, target, length, edge.count, edge.kind is Transfer.BRANCH)
                _connect(self.chain_of[source], self.chain_of[target], [link])

    def merge_all(self) -> list[list[int]]:
        for chain in self.chain_of:
            for neighbour in chain.outer:
                if chain.id < neighbour.id:
                    self._offer(self._best_merge(chain, neighbour))
        while self.queue:
            *_, versions, merge = heapq.heappop(self.queue)
            if merge.other not in merge.cut_chain.outer:
                continue
            if versions == merge.cut_chain.version + merge.other.version:
                self._apply(merge)
            elif max(merge.cut_chain.outer_count, merge.other.outer_count) > _MOST_EAGER_LINKS:
                self._reconsider(merge)
        return [list(self._runs(chain.head, chain.tail)) for chain in dict.fromkeys(self.chain_of)]

    def _reconsider(self, stale: _Merge) -> None:
        """Settling for half the promised gain keeps the arms of a huge switch from being rescored after each merge."""
        merge = self._best_merge(stale.cut_chain, stale.other)
        if merge is not None and 2 * merge.gain >= stale.gain:
            self._apply(merge)
        else:
            self._offer(merge)

    def _offer(self, merge: _Merge | None) -> None:
        if merge is not None:
            self.offers += 1
            versions = merge.cut_chain.version + merge.other.version
            heapq.heappush(self.queue, (-merge.gain, merge.cut_chain.id, merge.other.id, self.offers, versions, merge))

    def _runs(self, first: int, last: int) -> Iterator[int]:
        while first != last:
            yield first
            first = self.next[first]
        yield last

    def _best_merge(self, one: _Chain, two: _Chain) -> _Merge | None:
        best, best_gain = None, _ROUNDING
        for chain, other in ((one, two), (two, one)) if one.id < two.id else ((two, one), (one, two)):
            for cut, arrangement in self._candidates(chain, other):
                if self.pinned in (chain.head, other.head):
                    leader = (chain.head, cut, other.head)[arrangement[0]]
                    if leader != self.pinned:
                        continue
                gain = self._gain(chain, other, cut, arrangement, to_beat=best_gain)
                if gain > best_gain:
                    best, best_gain = _Merge(gain, chain, other, cut, arrangement), gain * (1 + _ROUNDING)
        return best

    def _candidates(self, chain: _Chain, other: _Chain) -> list[tuple[int, _Arrangement]]:
        """The first of equal candidates wins: as in Propeller, that is the one with the latest cut."""
        if not self.rules.split_chains or not 1 < chain.length <= LONGEST_CUT_CHAIN:
            return [(_NONE, _JOINED)]
        cuts: set[tuple[int, _Arrangement]] = set()
        for source, target, *_ in chain.outer[other]:
            if source == other.tail and target != chain.head:
                cuts.update([(target, _INSERTED), (target, _ROTATED_AFTER)])
            elif target == other.head and source != chain.tail:
                cuts.update([(self.next[source], _INSERTED), (self.next[source], _ROTATED_BEFORE)])
        if chain.length <= self.rules.split_threshold:
            every = (_INSERTED, _ROTATED_BEFORE, _ROTATED_AFTER, _ROTATED_AROUND)
            cuts.update((cut, way) for cut in self._runs(self.next[chain.head], chain.tail) for way in every)
        return [(_NONE, _JOINED), *sorted(cuts, key=lambda cut: (-self.start[cut[0]], cut[1]))]

    def _shifts(self, chain: _Chain, other: _Chain, cut: int, arrangement: _Arrangement) -> tuple[int, list[int]]:
        """The offset of the cut, and how far each part moves if the merged chain begins at 0."""
        boundary = chain.end if cut == _NONE else self.start[cut]
        spans = ((chain.begin, boundary), (boundary, chain.end), (other.begin, other.end))
        shifts = [0, 0, 0]
        offset = 0
        for part in arrangement:
            begin, end = spans[part]
            shifts[part] = offset - begin
            offset += end - begin
        return boundary, shifts

    def _gain(self, chain: _Chain, other: _Chain, cut: int, arrangement: _Arrangement, to_beat: float) -> float:
        """Exact if it exceeds `to_beat`."""
        start, score = self.start, self.rules.objective.of_jump
        boundary, (front, back, apart) = self._shifts(chain, other, cut, arrangement)
        gain = 0.0
        for source, target, length, count, is_branch in chain.outer[other]:
            if self.chain_of[source] is chain:
                moved = apart - (front if start[source] < boundary else back)
            else:
                moved = (front if start[target] < boundary else back) - apart
            gain += count * score(start[target] - start[source] + length + moved, is_branch)
        # An insertion only lengthens the edges that cross the cut.
        if cut == _NONE or gain == 0 or (arrangement is _INSERTED and gain <= to_beat):
            return gain
        if (boundary, back - front) not in chain.cut_gains:
            chain.cut_gains[boundary, back - front] = self._cut_gain(chain, boundary, back - front)
        return gain + chain.cut_gains[boundary, back - front]

    def _cut_gain(self, chain: _Chain, boundary: int, shift: int) -> float:
        start, score = self.start, self.rules.objective.of_jump
        gain = 0.0
        for source, target, length, count, is_branch in chain.inner:
            leaves_front = start[source] < boundary
            if leaves_front != (start[target] < boundary):
                before = start[target] - start[source] + length
                after = before + (shift if leaves_front else -shift)
                gain += count * (score(after, is_branch) - score(before, is_branch))
        return gain

    def _apply(self, merge: _Merge) -> None:
        chain, other = merge.cut_chain, merge.other
        lighter, heavier = sorted((chain, other), key=lambda c: c.length + c.outer_count)
        for run in self._runs(lighter.head, lighter.tail):
            self.chain_of[run] = heavier
        self._rearrange(merge, into=heavier)
        inherited = _absorb(heavier, lighter)
        for neighbour in heavier.outer if heavier.outer_count <= _MOST_EAGER_LINKS else inherited:
            self._offer(self._best_merge(heavier, neighbour))

    def _rearrange(self, merge: _Merge, into: _Chain) -> None:
        chain, other, cut = merge.cut_chain, merge.other, merge.cut
        _, shifts = self._shifts(chain, other, cut, merge.arrangement)
        front_tail = chain.tail if cut == _NONE else self.previous[cut]
        ends = ((chain.head, front_tail), (cut, chain.tail), (other.head, other.tail))
        unmoved = _OTHER if other.length > chain.length else _FRONT
        tail = _NONE
        for part in merge.arrangement:
            first, last = ends[part]
            if part != unmoved:
                for run in self._runs(first, last):
                    self.start[run] += shifts[part] - shifts[unmoved]
            self.previous[first] = tail
            if tail != _NONE:
                self.next[tail] = first
            tail = last
        size = chain.end - chain.begin + other.end - other.begin
        into.head, into.tail = ends[merge.arrangement[0]][0], tail
        into.begin, into.end = -shifts[unmoved], size - shifts[unmoved]


def _connect(one: _Chain, two: _Chain, links: list[_Link]) -> None:
    if two not in one.outer:
        one.outer[two] = two.outer[one] = []
    one.outer[two] += links
    one.outer_count += len(links)
    two.outer_count += len(links)


def _absorb(heavier: _Chain, lighter: _Chain) -> list[_Chain]:
    """Hands the edges of `lighter` to `heavier`, and returns the chains at their other ends."""
    neighbours, lighter.outer = lighter.outer, {}
    for neighbour, links in neighbours.items():
        del neighbour.outer[lighter]
        neighbour.outer_count -= len(links)
        if neighbour is not heavier:
            _connect(heavier, neighbour, links)
    heavier.inner += neighbours.pop(heavier) + lighter.inner
    heavier.id = min(heavier.id, lighter.id)
    heavier.length += lighter.length
    heavier.version += 1
    heavier.cut_gains.clear()
    if heavier.length > LONGEST_CUT_CHAIN:
        heavier.inner = []
    return list(neighbours)
