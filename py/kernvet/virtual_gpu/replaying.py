"""Runs a saved launch again."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from kernvet import ptx
from kernvet.spec.dtypes import PRED, U8, Array
from kernvet.spec.proto.report_pb2 import Report
from kernvet.spec.proto.reproducer_pb2 import SavedAllocation, SavedLaunch
from kernvet.spec.verdicts import Kind
from kernvet.support import archives
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.stored import parse_json
from kernvet.support.text import read_source, shown
from kernvet.support.workers import scratch
from kernvet.virtual_gpu import journal, reproducer, summary, worlds
from kernvet.virtual_gpu.allocations import Allocation, Origin, Space, Validity
from kernvet.virtual_gpu.device import Device
from kernvet.virtual_gpu.operations import Launch
from kernvet.virtual_gpu.reporter import Reporter
from kernvet.virtual_gpu.settings import Settings


def replay(directory: Path, deadline: Deadline) -> Report:
    path = directory / reproducer.MANIFEST
    saved = parse_json(read_source(path), SavedLaunch(), reproducer.FORMAT_VERSION, shown(path))
    module = ptx.parse(read_source(directory / reproducer.PTX), shown(directory / reproducer.PTX))
    arrays = archives.read_arrays(directory / reproducer.MEMORY)
    try:
        allocations = [_restored(each, number, arrays) for number, each in enumerate(saved.allocations)]
        (x, y, z), (width, height, depth) = saved.grid, saved.block
        if len(module.functions[saved.entry].parameters) != len(saved.parameters):
            raise ValueError
    except (KeyError, ValueError):
        remedy = "Restore the folder, or run the test again for a new one."
        raise InputError("the files of the saved launch do not fit each other", shown(directory), remedy) from None
    caller = partial(tuple, [(site.file, site.line) for site in saved.finding.sites if site.role == "launch"])
    with scratch.folder() as folder:
        settings = Settings(seconds=deadline.seconds_left, journal=str(folder / "journal"))
        reader, device = journal.Reader(Path(settings.journal)), Device(settings, Reporter(settings))
        variables = {variable.name: variable for variable in module.variables}
        for allocation, each in zip(allocations, saved.allocations, strict=True):
            device.memory.restore(allocation, variables.get(each.variable))
        shape = (x, y, z), (width, height, depth), saved.shared_bytes
        arguments = list(saved.parameters), list(saved.names)
        launch = Launch(module, saved.entry, *shape, *arguments, caller, element_bytes=list(saved.element_bytes))
        device.submit(replace(launch, is_cooperative=not saved.lacks_grid_barrier))
        # What became of undefined bytes later is not saved, so it is enough that the launch leaves them again.
        for origin in (each.validity.origin for each in allocations if each.validity):
            is_same = origin.kind is Kind.UNINITIALIZED_READ or origin.buffer == saved.finding.buffer
            if origin.kind == saved.finding.kind and is_same:
                device.reporter.report_undefined(origin, "is left in memory", tuple)
        return summary.report_of(saved.finding.case, "replay", reader.read())


def _restored(saved: SavedAllocation, number: int, arrays: dict[str, Array]) -> Allocation:
    data, (low, high) = arrays[f"data{number}"].copy(), saved.slot
    if data.dtype != U8 or data.shape != (0 if saved.is_freed else saved.size,):
        raise ValueError
    allocation = Allocation(saved.address, saved.size, data, saved.label, Space.DEVICE, (low, high), tuple)
    allocation.freed = tuple if saved.is_freed else None
    if (defined := arrays.get(f"defined{number}")) is not None:
        allocation.validity = Validity(Origin(saved.label, tuple), saved.size)
        worlds.define_bytes(allocation, 0, len(defined), defined.astype(PRED))
    return allocation
