"""Runs and checks the work that the host does in the device's place: copies, libraries' calls and operators."""

from collections.abc import Sequence

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu import hazards, worlds
from kernvet.virtual_gpu.allocations import Access, Origin, Space, View
from kernvet.virtual_gpu.callers import Caller, sites_of
from kernvet.virtual_gpu.operations import Computation, Ending
from kernvet.virtual_gpu.reporter import Reporter
from kernvet.virtual_gpu.streams import Stream, Streams
from kernvet.virtual_gpu.worlds import World


class Computations:
    def __init__(self, streams: Streams, reporter: Reporter) -> None:
        self._streams, self._reporter = streams, reporter

    def run(self, work: Computation, stream: Stream) -> Ending:
        if not self.begin(work.name, work.reads, work.writes, stream, work.caller):
            return Ending.FAULTED
        origin = first_origin(work.reads)
        if origin and any(view.allocation is None or view.allocation.space is not Space.DEVICE for view in work.writes):
            self._reporter.report_undefined(origin, "reaches the host", work.caller)
            origin = None
        others = [World(number) for number in worlds.OTHERS] if origin else []
        for world in (*others, worlds.ACTUAL):
            world.will_write(work.writes)
            work.run(world)
        settle(work.writes, others, origin)
        return Ending.RAN

    def begin(self, name: str, reads: Sequence[View], writes: Sequence[View], stream: Stream, caller: Caller) -> bool:
        """Checks the views' bounds, and their order against other streams. Returns whether the work can be done."""
        tick = self._streams.begin(stream)
        for views, is_write in ((reads, False), (writes, True)):
            for view in views:
                if (allocation := view.allocation) is None or 0 in view.shape:
                    continue
                footprint = view.footprint
                if allocation.freed or footprint.low < 0 or footprint.high > allocation.size:
                    self._reporter.report(_bad_view(name, view, is_write, caller))
                    self._reporter.trusts_memory = False
                    return False
                allocation.version += is_write
                access = Access(stream.handle, tick, is_write, footprint, name, caller)
                if race := hazards.race_of(self._streams, stream, allocation, access):
                    self._reporter.report(race)
        return True


def first_origin(reads: Sequence[View]) -> Origin | None:
    return next(filter(None, map(worlds.undefined_origin, reads)), None)


def settle(writes: Sequence[View], others: Sequence[World], origin: Origin | None) -> None:
    """After work, which was also done in the `others` if it read undefined bytes from `origin`."""
    for view in writes:
        if origin is None:
            worlds.define(view)
        elif view.allocation is not None and view.allocation.space is Space.DEVICE:
            worlds.compare(view.allocation, [world.data(view.allocation) for world in others], origin)


def _bad_view(name: str, view: View, is_write: bool, caller: Caller) -> Finding:
    allocation, role = view.allocation, "write" if is_write else "read"
    assert allocation is not None
    sites = sites_of(caller, role) + sites_of(allocation.allocated, "allocation")
    if allocation.freed:
        message = f"{name} {role}s memory from {allocation.label} that has been freed"
        return Finding(
            kind=Kind.USE_AFTER_FREE, message=message, case=name, sites=sites + sites_of(allocation.freed, "free")
        )
    span = f"bytes {view.offset:,} to {view.offset + view.extent - 1:,}"
    message = f"{name} {role}s {span} of an allocation of {allocation.size:,}"
    kind = Kind.OUT_OF_BOUNDS_WRITE if is_write else Kind.OUT_OF_BOUNDS_READ
    return Finding(kind=kind, message=message, case=name, sites=sites)
