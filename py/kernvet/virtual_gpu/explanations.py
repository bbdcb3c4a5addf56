"""Adds to a kernel's fault what the host knows: who launched it, and who allocated and freed the memory."""

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu.allocations import Allocation
from kernvet.virtual_gpu.bindings import Binding
from kernvet.virtual_gpu.callers import sites_of, with_source
from kernvet.virtual_gpu.operations import Launch

_OF_ADDRESSES = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE, Kind.MISALIGNED_ACCESS)


def explained(fault: Finding, launch: Launch, kernel: str, binding: Binding | None) -> Finding:
    finding = Finding()
    finding.CopyFrom(fault)
    finding.case = kernel
    del finding.sites[:]
    finding.sites.extend([*map(with_source, fault.sites), *sites_of(launch.caller, "launch")])
    allocation = binding.named(fault.buffer) if binding else None
    if allocation is not None and fault.kind in _OF_ADDRESSES:
        finding.sites.extend(sites_of(allocation.allocated, "allocation"))
        if allocation.freed:
            finding.kind = Kind.USE_AFTER_FREE
            finding.message = f"{fault.sites[0].role} of {fault.buffer}, which has been freed"
            finding.sites.extend(sites_of(allocation.freed, "free"))
        else:
            finding.details.append(_about(fault.buffer, allocation, launch))
    finding.details.append(f"The grid is {list(launch.grid)}, and a block {list(launch.block)}.")
    finding.details.extend([launch.trial.note] if launch.trial else [])
    return finding


def _about(name: str, allocation: Allocation, launch: Launch) -> str:
    words = (int.from_bytes(each, "little") for each in launch.parameters if len(each) == 8)
    offset = next((word - allocation.address for word in words if allocation.slot[0] <= word < allocation.slot[1]), 0)
    start = f" The kernel is given a pointer {offset:,} bytes into it." if offset else ""
    return f"{name} is {allocation.size:,} bytes from {allocation.label}.{start}"
