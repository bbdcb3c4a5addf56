"""What a launch has done to each allocation: which bytes it touched, and which are defined now."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kernvet.ptx.memory.region import Region
from kernvet.ptx.simt.live import Live, LiveOutcome
from kernvet.spec.proto.finding_pb2 import Site
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu import reproducer, worlds
from kernvet.virtual_gpu.allocations import Access, Allocation, Footprint, Origin, Space
from kernvet.virtual_gpu.bindings import Binding
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Launch
from kernvet.virtual_gpu.reporter import Reporter

# A launch that leaves undefined bytes is copied, in case they reach a result later.
_MOST_BYTES_KEPT = 16 << 20


class _Used(NamedTuple):
    allocation: Allocation
    region: Region
    wrote: Footprint | None
    undefined_read: Site | None


class Commit:
    def __init__(
        self, launch: Launch, kernel: str, binding: Binding, outcome: LiveOutcome, memory: Memory, reporter: Reporter
    ) -> None:
        self._launch, self._kernel, self._binding = launch, kernel, binding
        self._outcome, self._memory, self._reporter = outcome, memory, reporter
        self._used = [
            _Used(binding.allocations[address], region, _footprint(region, True), undefined_read)
            for address, region, undefined_read in outcome.uses
        ]
        self._save: reproducer.Saver | None = None
        # If the launch read undefined bytes: where they come from, and its runs in the other worlds.
        self._read: Origin | None = None
        self._others: list[LiveOutcome] = []

    def prepare(self, live: Live, run_in_world: Callable[[int], LiveOutcome]) -> None:
        """All that needs memory as the launch found it."""
        used, launch = self._used, self._launch
        reader = next((each for each in used if each.undefined_read), None)
        is_partial = any(each.allocation.validity and each.wrote != Footprint(0, each.allocation.size) for each in used)
        is_kept = (reader or is_partial) and sum(each.allocation.size for each in used) <= _MOST_BYTES_KEPT
        if launch.trial or reader or is_kept:
            live.show(None)
        if launch.trial:
            changed = {each.allocation: each.region.table for each in used if each.wrote}
            launch.trial.before_commit(
                list(changed), any(each.has_reads or each.has_strong for each in changed.values())
            )
        if is_kept:
            self._save = partial(
                reproducer.save, reproducer.Snapshot(launch, self._binding, self._memory, is_copied=True)
            )
        if reader and self._reporter.trusts_memory:
            self._read = self._origin(reader.allocation, Kind.UNINITIALIZED_READ, reader.undefined_read)
            strays = len(self._binding.strays)
            for number in worlds.OTHERS:
                self._others.append(run_in_world(number))
                if self._others[-1].faults or len(self._binding.strays) > strays:
                    self._reporter.report_undefined(self._read, "steers the kernel into a fault", tuple)
                    self._others = []
                    break
            if any(other.printed != self._outcome.printed for other in self._others):
                self._reporter.report_undefined(self._read, "is printed", tuple)

    def settle(self) -> bool:
        """Once memory shows the launch's writes. Returns whether any byte, or whether it is defined, has changed."""
        has_changed = False
        for allocation, region, wrote, undefined_read in self._used:
            others = [each.outputs.get(hex(allocation.address)) for each in self._others]
            if (
                self._read
                and others
                and all(each is not None for each in others)
                and (wrote or not allocation.validity)
            ):
                worlds.compare(allocation, list(map(np.asarray, others)), self._read)
                if allocation.validity and allocation.space is not Space.DEVICE:
                    allocation.validity = None
                    self._reporter.report_undefined(self._read, "reaches the host", tuple)
                is_changed = True
            else:
                is_changed = bool(
                    wrote and (not worlds.is_defined(allocation, wrote) or (region.undo and region.undo.has_changes))
                )
                self._define(allocation, region, wrote, bool(undefined_read))
            allocation.version += is_changed
            has_changed |= is_changed
        return has_changed

    def _define(self, allocation: Allocation, region: Region, wrote: Footprint | None, has_read: bool) -> None:
        if wrote and allocation.validity:
            worlds.define_bytes(allocation, wrote.low, wrote.high, wrote.mask() if wrote.mask else None)
        if allocation.validity and not has_read and (wrote or not allocation.validity.origin.kind):
            place = self._launch.module.functions[self._launch.entry].place
            site = (wrote and self._outcome.site_at(region, wrote.high - 1, True)) or Site(
                file=place.file, line=place.line
            )
            site.role = "nearest write" if wrote else "never written by"
            allocation.validity.origin = self._origin(allocation, Kind.UNWRITTEN_OUTPUT, site)

    def _origin(self, allocation: Allocation, kind: Kind, site: Site | None) -> Origin:
        """A value that was already computed from unwritten memory keeps its first origin."""
        assert allocation.validity is not None
        first = allocation.validity.origin
        if first.kind is Kind.UNINITIALIZED_READ:
            return first
        name = self._binding.names[allocation.address]
        return Origin(first.label, first.allocated, kind, self._kernel, name, site, self._launch.caller, self._save)

    def accesses(self, is_exact: bool) -> list[tuple[Allocation, Access]]:
        """They have no stream yet. While there is only one, read-only allocations have no shadow to ask."""
        found = []
        for allocation, region, wrote, _ in self._used:
            read = _footprint(region, False) if is_exact or region.undo else _estimated_reads(region)
            for footprint, is_write in ((read, False), (wrote, True)):
                if footprint is not None and 0 <= footprint.low < len(allocation.data):
                    site = self._outcome.site_at(region, footprint.low, is_write)
                    found.append((allocation, Access(0, 0, is_write, footprint, self._kernel, tuple, site)))
        return found


def _estimated_reads(region: Region) -> Footprint | None:
    """All between the first byte and the last, if enough was read to fill that. Otherwise just the first."""
    low, high = region.table.first_read, region.table.last_read
    return Footprint(low, high if region.table.bytes_read >= high - low else low + 1) if high else None


def _footprint(region: Region, of_writes: bool) -> Footprint | None:
    table, granule = region.table, region.granule
    if not granule or not (table.last_write if of_writes else table.has_reads):
        return None
    if of_writes and table.unwritten * granule == region.stride - region.size:
        return Footprint(0, region.size)
    first, touched = region.touched(of_writes)
    if not touched.any():
        return None
    low, high = int(touched.argmax()), len(touched) - int(touched[::-1].argmax())
    mask = None if touched[low:high].all() else partial(np.repeat, touched[low:high].copy(), granule)
    return Footprint((first + low) * granule, (first + high) * granule, mask)
