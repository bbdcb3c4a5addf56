"""Runs and checks one launch, and commits what it wrote."""

import ctypes
import sys
from functools import cache, partial

import numpy as np

from kernvet import ptx
from kernvet.frontends import symbols
from kernvet.ptx.memory.region import Region, WasWritten
from kernvet.ptx.simt.live import Live, LiveOutcome, Use
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.virtual_gpu import hazards, reproducer, worlds
from kernvet.virtual_gpu.allocations import Access, Allocation, Footprint, Origin, Space
from kernvet.virtual_gpu.bindings import Binding
from kernvet.virtual_gpu.callers import sites_of, with_source
from kernvet.virtual_gpu.journal import Event
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Ending, Launch
from kernvet.virtual_gpu.repeats import Repeats
from kernvet.virtual_gpu.reporter import Reporter
from kernvet.virtual_gpu.streams import Stream, Streams
from kernvet.virtual_gpu.worlds import World

# By kernel, the positions of the parameters that it has been seen to write through.
_written: dict[str, set[int]] = {}
_repeats = Repeats()
_STRAY = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE)
# A launch that leaves undefined bytes is copied, in case they reach a result later.
_MOST_BYTES_KEPT = 16 << 20


@cache
def name_of(entry: str) -> str:
    return symbols.short_name(entry)


def _for_reasoning(launch: Launch) -> ptx.Module:
    from kernvet.frontends.ptx import routines

    return routines.with_markers(launch.module, launch.entry)


class Execution:
    def __init__(self, launch: Launch, stream: Stream, memory: Memory, streams: Streams, reporter: Reporter) -> None:
        self._launch, self._stream, self._memory, self._streams, self._reporter = (
            launch,
            stream,
            memory,
            streams,
            reporter,
        )
        self._name = name_of(launch.entry)
        self._deadline: Deadline = (launch.trial and launch.trial.deadline) or reporter.deadline
        self._case = Case("", (), {}, launch.grid, launch.block, launch.shared_bytes)
        self._accesses: list[tuple[Allocation, Access]] = []
        # Whether it is known to have changed nothing.
        self._is_idle = not memory.is_open_to_host and not launch.trial

    def run(self) -> Ending:
        launch, reporter = self._launch, self._reporter
        self._deadline.check("waiting to launch the kernel")
        if (earlier := _repeats.accesses_of(launch, self._streams.are_many)) is not None:
            return self._repeat(earlier)
        written = _written.setdefault(launch.entry, set())
        binding = Binding(self._memory, launch, written, self._streams.are_many, self._survives)
        outcome = self._run(binding)
        reporter.journal.add(Event.RAN, self._name)
        if outcome.printed:
            _print(b"".join(outcome.printed))
        # After an access that was left out, any other fault may be of our making.
        faults = [*binding.strays.values(), *(outcome.faults if not (binding.strays and outcome.is_whole) else ())]
        for fault in faults:
            save = partial(reproducer.save, reproducer.Snapshot(launch, binding, self._memory, is_copied=False))
            reporter.report(self._explained(fault, binding), save)
        if binding.strays or not outcome.is_whole:
            reporter.trusts_memory = False
        self._commit(binding, outcome)
        is_silent = not outcome.printed and all(map(self._survives, faults))
        if outcome.is_whole and is_silent and self._is_idle:
            _repeats.note(launch, self._streams.are_many, binding.allocations.values(), self._accesses)
        return Ending.RAN if outcome.is_whole else Ending.FAULTED

    def _repeat(self, accesses: list[tuple[Allocation, Access]]) -> Ending:
        """Only its order against other streams is new."""
        self._reporter.journal.add(Event.RAN, self._name)
        tick = self._streams.begin(self._stream)
        for allocation, access in accesses:
            self._touch(allocation, access._replace(stream=self._stream.handle, tick=tick, caller=self._launch.caller))
        return Ending.RAN

    def _survives(self, finding: Finding) -> bool:
        return self._reporter.goes_on_after(self._explained(finding, None))

    def _run(self, binding: Binding, round_limit: float = float("inf")) -> LiveOutcome:
        launch = self._launch
        live = Live(launch.parameters, binding, round_limit, launch.is_cooperative)
        is_checked = binding.world is worlds.ACTUAL
        reasoning = partial(_for_reasoning, launch)
        while True:
            try:
                outcome = ptx.launch(
                    launch.module, launch.entry, self._case, live, EXACT, self._deadline, is_checked, None, reasoning
                )
            except WasWritten as signal:
                binding.note_written(signal.args[0])
            else:
                assert isinstance(outcome, LiveOutcome)
                return outcome

    def _explained(self, fault: Finding, binding: Binding | None) -> Finding:
        finding = Finding()
        finding.CopyFrom(fault)
        finding.case = self._name
        del finding.sites[:]
        finding.sites.extend([*map(with_source, fault.sites), *sites_of(self._launch.caller, "launch")])
        names = binding.names.items() if binding else ()
        allocation = next((binding.allocations[at] for at, name in names if binding and name == fault.buffer), None)
        if allocation is not None and fault.kind in (*_STRAY, Kind.MISALIGNED_ACCESS):
            finding.sites.extend(sites_of(allocation.allocated, "allocation"))
            if allocation.freed:
                finding.kind, role = Kind.USE_AFTER_FREE, fault.sites[0].role
                finding.message = f"{role} of {fault.buffer}, which has been freed"
                finding.sites.extend(sites_of(allocation.freed, "free"))
            else:
                finding.details.append(_about(fault.buffer, allocation, self._launch))
        finding.details.append(f"The grid is {list(self._launch.grid)}, and a block {list(self._launch.block)}.")
        finding.details.extend([self._launch.trial.note] if self._launch.trial else [])
        return finding

    def _commit(self, binding: Binding, outcome: LiveOutcome) -> None:
        """The other worlds and the snapshot come first, while memory is as the launch found it."""
        uses = [(use, binding.allocations[use.address], _footprint(use.region, True)) for use in outcome.uses]
        if trial := self._launch.trial:
            changed = {allocation: use.region.table for use, allocation, wrote in uses if wrote}
            trial.before_commit(list(changed), any(each.has_reads or each.has_strong for each in changed.values()))
        reader = next((each for each in uses if each[0].undefined_read), None)
        is_partial = [bool(allocation.validity and not _covers(wrote, allocation)) for _, allocation, wrote in uses]
        save = None
        if (reader or any(is_partial)) and sum(each.size for _, each, _ in uses) <= _MOST_BYTES_KEPT:
            save = partial(reproducer.save, reproducer.Snapshot(self._launch, binding, self._memory, is_copied=True))
        origin, others = None, []
        if reader and self._reporter.trusts_memory:
            origin = self._origin(reader[1], binding, Kind.UNINITIALIZED_READ, reader[0].undefined_read, save)
            others = self._in_other_worlds(binding, outcome, origin)
        tick = self._streams.begin(self._stream)
        for use, allocation, wrote in uses:
            self._note_accesses(use, allocation, wrote, tick, outcome)
            if wrote:
                self._write_back(use, allocation, wrote)
            key = hex(allocation.address)
            if (
                origin
                and others
                and all(key in other.outputs for other in others)
                and (wrote or not allocation.validity)
            ):
                self._compare(allocation, [np.asarray(other.outputs[key]) for other in others], origin)
            elif allocation.validity:
                if wrote:
                    worlds.define_bytes(allocation, wrote.low, wrote.high, wrote.mask() if wrote.mask else None)
                if allocation.validity and not use.undefined_read and (wrote or not allocation.validity.origin.kind):
                    site = (wrote and outcome.site_at(use.region, wrote.high - 1, True)) or self._first_line()
                    site.role = "nearest write" if wrote else "never written by"
                    allocation.validity.origin = self._origin(allocation, binding, Kind.UNWRITTEN_OUTPUT, site, save)

    def _write_back(self, use: Use, allocation: Allocation, wrote: Footprint) -> None:
        old, new = (data[wrote.low : wrote.high] for data in (allocation.data, use.region.table.array("data")))
        if self._memory.is_open_to_host or not worlds.is_defined(allocation, wrote) or not np.array_equal(old, new):
            old[:] = new
            allocation.version += 1
            self._is_idle = False

    def _compare(self, allocation: Allocation, others: list[Array], origin: Origin) -> None:
        allocation.version += 1
        self._is_idle = False
        worlds.compare(allocation, others, origin)
        if allocation.validity and allocation.space is not Space.DEVICE:
            allocation.validity = None
            self._reporter.report_undefined(origin, "reaches the host", tuple)

    def _first_line(self) -> Site:
        place = self._launch.module.functions[self._launch.entry].place
        return Site(file=place.file, line=place.line)

    def _origin(
        self, allocation: Allocation, binding: Binding, kind: Kind, site: Site | None, save: reproducer.Saver | None
    ) -> Origin:
        """A value that was already computed from unwritten memory keeps its first origin."""
        assert allocation.validity is not None
        first = allocation.validity.origin
        if first.kind is Kind.UNINITIALIZED_READ:
            return first
        name = binding.names[allocation.address]
        return Origin(first.label, first.allocated, kind, self._name, name, site, self._launch.caller, save)

    def _in_other_worlds(self, binding: Binding, actual: LiveOutcome, origin: Origin) -> list[LiveOutcome]:
        others = []
        for number in worlds.OTHERS:
            binding.world = World(number)
            # Garbage that bounds a loop need not be waited for.
            others.append(self._run(binding, 4 * actual.rounds + 1000))
            if others[-1].faults or binding.strays:
                self._reporter.report_undefined(origin, "steers the kernel into a fault", tuple)
                return []
        return others

    def _note_accesses(
        self, use: Use, allocation: Allocation, wrote: Footprint | None, tick: int, outcome: LiveOutcome
    ) -> None:
        region, is_exact = use.region, self._streams.are_many
        # With one stream, reads matter only to a stream that is yet to be made, and a sample has to do.
        sample = region.table.sample_read
        read = _footprint(region, False) if is_exact else Footprint(sample - 1, sample) if sample else None
        for footprint, is_write in ((read, False), (wrote, True)):
            if footprint is not None and not allocation.freed:
                site = outcome.site_at(region, footprint.low, is_write)
                access = Access(self._stream.handle, tick, is_write, footprint, self._name, self._launch.caller, site)
                self._touch(allocation, access)

    def _touch(self, allocation: Allocation, access: Access) -> None:
        self._accesses.append((allocation, access))
        if race := hazards.race_of(self._streams, self._stream, allocation, access):
            self._reporter.report(race)


def _print(text: bytes) -> None:
    """After what the program has printed, which may still be in Python's buffer or in C's."""
    sys.stdout.flush()
    libc = ctypes.CDLL(None)
    libc.fwrite(text, ctypes.c_size_t(1), ctypes.c_size_t(len(text)), stdout := ctypes.c_void_p.in_dll(libc, "stdout"))
    libc.fflush(stdout)


def _covers(footprint: Footprint | None, allocation: Allocation) -> bool:
    return footprint == Footprint(0, allocation.size)


def _footprint(region: Region, of_writes: bool) -> Footprint | None:
    table, granule = region.table, region.granule
    if not granule or not (table.last_write if of_writes else table.has_reads):
        return None
    if of_writes and table.unwritten * granule == region.stride - region.size:
        return Footprint(0, region.size)
    touched = region.touched(of_writes)
    if not touched.any():
        return None
    low, high = int(touched.argmax()), len(touched) - int(touched[::-1].argmax())
    mask = None if touched[low:high].all() else partial(np.repeat, touched[low:high].copy(), granule)
    return Footprint(low * granule, high * granule, mask)


def _about(name: str, allocation: Allocation, launch: Launch) -> str:
    words = (int.from_bytes(each, "little") for each in launch.parameters if len(each) == 8)
    offset = next((word - allocation.address for word in words if allocation.slot[0] <= word < allocation.slot[1]), 0)
    start = f" The kernel is given a pointer {offset:,} bytes into it." if offset else ""
    return f"{name} is {allocation.size:,} bytes from {allocation.label}.{start}"
