"""What backend.cc asks of Python: memory, streams and events. Each public method answers the request of its name."""

import time
from functools import cache
from typing import NamedTuple

from kernvet.support.errors import KernvetError
from kernvet.virtual_gpu import device, worlds
from kernvet.virtual_gpu.allocations import Access, Allocation, Space
from kernvet.virtual_gpu.operations import Operation
from kernvet.virtual_gpu.pytorch import native
from kernvet.virtual_gpu.streams import Clock, Stream

# As in PyTorch, which hands out streams from a pool and rounds sizes up.
_POOL = 32
_ROUNDING = 512


class _Event(NamedTuple):
    clock: Clock
    nanoseconds: int
    capture: list[Operation] | None


class Requests:
    def __init__(self) -> None:
        self.device = gpu = device.current()
        self._streams, self._memory = gpu.streams, gpu.memory
        self._events: list[_Event] = []
        self._pool: list[Stream] = []
        self._streams_given = 0
        # For each allocation, the stream that made it and then those that `record_stream` has named.
        self._owners: dict[Allocation, list[int]] = {}
        # By stream and size, work that may still be using a freed block when PyTorch hands that out again.
        self._unfinished: dict[tuple[int, int], list[Access]] = {}
        gpu.memory.is_open_to_host = True
        gpu.streams.current_handle = native.library().kernvet_current_stream
        gpu.before_work = self.collect_freed

    def collect_freed(self) -> None:
        while address := native.library().kernvet_next_freed():
            allocation = self._memory.find(address)
            assert allocation is not None
            # What is made during a capture belongs to the graph, which may use it at any time.
            if owners := self._owners.pop(allocation, None):
                if self._streams.are_many and allocation.space is Space.DEVICE:
                    self._note_unfinished(allocation, owners)
                self._memory.free(allocation, tuple)

    def _note_unfinished(self, allocation: Allocation, owners: list[int]) -> None:
        note = " (on a tensor that was freed with no `record_stream`, and whose memory PyTorch hands out again)"
        pending = self._streams.pending(self._stream(owners[0]), allocation)
        if others := [each._replace(name=each.name + note) for each in pending if each.stream not in owners]:
            self._unfinished[owners[0], -(-allocation.size // _ROUNDING)] = others

    def _stream(self, handle: int) -> Stream:
        return self._streams.find(handle) or self._streams.default

    def allocate(self, size: int, is_pinned: int) -> int:
        with self.device.lock:
            self.collect_freed()
            if self._memory.bytes_in_use + size > self.device.model.memory_bytes:
                return 0
            try:
                allocation = self._memory.allocate(size, "PyTorch", Space.PINNED if is_pinned else Space.DEVICE)
            except KernvetError as error:
                self.device.refuse(error, "an allocation")
                return 0
            stream = self._streams.current
            if stream.capture is None:
                self._owners[allocation] = [stream.handle]
            if self._unfinished and not is_pinned:
                allocation.accesses += self._unfinished.pop((stream.handle, -(-size // _ROUNDING)), ())
            return allocation.address

    def define(self, address: int, size: int) -> None:
        worlds.define(self._memory.view(address, (size,)))

    def is_pinned(self, address: int, _: int) -> bool:
        allocation = self._memory.find(address)
        return allocation is not None and allocation.space is Space.PINNED

    def share(self, address: int, stream: int) -> None:
        if (allocation := self._memory.find(address)) and allocation in self._owners:
            self._owners[allocation].append(stream)

    def new_stream(self, *_: int) -> int:
        if len(self._pool) < _POOL:
            self._pool.append(self._streams.create())
        self._streams_given += 1
        return self._pool[(self._streams_given - 1) % _POOL].handle

    def record(self, event: int, handle: int) -> int:
        stream = self._stream(handle)
        recorded = _Event(self._streams.record(stream), time.perf_counter_ns(), stream.capture)
        if event:
            self._events[event - 1] = recorded
        else:
            self._events.append(recorded)
        return event or len(self._events)

    def wait(self, event: int, handle: int) -> None:
        recorded, stream = self._events[event - 1], self._stream(handle)
        self._streams.wait(stream, recorded.clock)
        if recorded.capture is not None and any(each.capture is recorded.capture for each in self._streams):
            stream.capture = recorded.capture

    def synchronize_event(self, event: int, _: int) -> None:
        self._streams.complete(self._events[event - 1].clock)

    def synchronize_stream(self, handle: int, _: int) -> None:
        self._streams.synchronize(self._stream(handle))

    def synchronize(self, *_: int) -> None:
        self._streams.synchronize()

    def nanoseconds(self, first: int, second: int) -> int:
        return self._events[second - 1].nanoseconds - self._events[first - 1].nanoseconds


@cache
def requests() -> Requests:
    return Requests()


def answer(request: bytes, first: int, second: int) -> int:
    return int(getattr(requests(), request.decode())(first, second) or 0)
