"""Streams, and what each is known to come after. Work runs at once, so a missing wait shows only in vector clocks."""

import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from kernvet.virtual_gpu.allocations import Access, Allocation, Footprint
from kernvet.virtual_gpu.operations import Operation

# By a stream's handle, the count of its operations that have happened before.
Clock: TypeAlias = dict[int, int]

_FIRST_HANDLE = 0x1000
_MOST_ACCESSES_KEPT, _BETWEEN_PRUNINGS = 1024, 128


@dataclass(eq=False)
class Stream:
    handle: int
    # Whether it waits for the default stream, and that for it.
    is_blocking: bool = True
    clock: Clock = field(default_factory=dict)
    # While a graph is captured, work goes here and is not run.
    capture: list[Operation] | None = None


def _join(clock: Clock, other: Clock) -> None:
    for stream, tick in other.items():
        if clock.get(stream, 0) < tick:
            clock[stream] = tick


class Streams:
    def __init__(self) -> None:
        self.default = Stream(0)
        # A framework that has a current stream says which.
        self.current_handle: Callable[[], int] = int
        self._all = {0: self.default}
        self._handles = itertools.count(_FIRST_HANDLE, 16)
        # What the host has waited for.
        self._complete: Clock = {}
        self._own = threading.local()

    def __iter__(self) -> Iterator[Stream]:
        return iter(self._all.values())

    @property
    def current(self) -> Stream:
        return self._all[self.current_handle()]

    @property
    def are_many(self) -> bool:
        return len(self._all) > 1

    def create(self, is_blocking: bool = False) -> Stream:
        stream = Stream(next(self._handles), is_blocking)
        self._all[stream.handle] = stream
        return stream

    def find(self, handle: int) -> Stream | None:
        """1 and 2 are CUDA's names for the default stream and for the thread's own."""
        if handle == 2:
            self._own.stream = getattr(self._own, "stream", None) or self.create(is_blocking=True)
            return self._all[self._own.stream.handle]
        return self._all.get(0 if handle == 1 else handle)

    def record(self, stream: Stream) -> Clock:
        """What an event that is recorded now stands for."""
        self._catch_up(stream)
        return dict(stream.clock)

    def wait(self, stream: Stream, clock: Clock) -> None:
        _join(stream.clock, clock)

    def complete(self, clock: Clock) -> None:
        """The host has waited for an event, or has been told that it is done."""
        _join(self._complete, clock)

    def synchronize(self, stream: Stream | None = None) -> None:
        for each in [stream] if stream else self._all.values():
            self.complete(self.record(each))

    def begin(self, stream: Stream) -> int:
        """The tick of a new operation."""
        self._catch_up(stream)
        tick = stream.clock[stream.handle] = stream.clock.get(stream.handle, 0) + 1
        return tick

    def _catch_up(self, stream: Stream) -> None:
        _join(stream.clock, self._complete)
        if stream.is_blocking:
            for other in self._all.values() if stream is self.default else (self.default,):
                if other.is_blocking and other is not stream:
                    _join(stream.clock, other.clock)

    def pending(self, stream: Stream, allocation: Allocation) -> Iterator[Access]:
        """Accesses by other streams that this one has not waited for."""
        for each in reversed(allocation.accesses):
            if each.tick > max(stream.clock.get(each.stream, 0), self._complete.get(each.stream, 0)):
                yield each

    def touch(self, stream: Stream, allocation: Allocation, access: Access) -> tuple[Access, int] | None:
        """Notes the access. Returns an earlier one that it races with, and the offset of a byte that both touch."""
        race = None
        for other in self.pending(stream, allocation) if self.are_many else ():
            if (other.is_write or access.is_write) and (offset := _shared(other.footprint, access.footprint)) >= 0:
                race = other, offset
                break
        kept = allocation.accesses
        kept.append(access)
        if len(kept) % _BETWEEN_PRUNINGS == 0:
            # An access stands for the earlier ones of its stream to the same bytes.
            newest = {(each.stream, each.is_write, *each.footprint[:2]): each for each in kept}
            pending = [each for each in newest.values() if each.tick > self._complete.get(each.stream, 0)]
            kept[:] = pending[-_MOST_ACCESSES_KEPT:]
        return race


def _shared(first: Footprint, second: Footprint) -> int:
    low, high = max(first.low, second.low), min(first.high, second.high)
    if low >= high:
        return -1
    masks = [each.mask()[low - each.low : high - each.low] for each in (first, second) if each.mask]
    if not masks:
        return low
    both = np.logical_and.reduce(masks)
    return low + int(both.argmax()) if both.any() else -1
