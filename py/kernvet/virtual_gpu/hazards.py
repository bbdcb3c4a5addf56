"""Races between streams."""

from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.virtual_gpu.allocations import Access, Allocation
from kernvet.virtual_gpu.callers import sites_of, with_source
from kernvet.virtual_gpu.streams import Stream, Streams


def race_of(streams: Streams, stream: Stream, allocation: Allocation, access: Access) -> Finding | None:
    """Notes the access too."""
    if (race := streams.touch(stream, allocation, access)) is None:
        return None
    earlier, offset = race
    message = f"race on byte {offset:,} of memory from {allocation.label}, with no wait between two streams"
    finding = Finding(kind=Kind.RACE, message=message, case=access.name, sites=[*sites(earlier), *sites(access)])
    finding.details.append(f"{described(earlier)}, and then {described(access)}.")
    finding.details.append("Have the second stream wait for an event of the first, or synchronise the first.")
    return finding


def sites(access: Access) -> list[Site]:
    if access.site is None:
        return sites_of(access.caller, "write" if access.is_write else "read")
    return [with_source(access.site), *sites_of(access.caller, "launch")]


def described(access: Access) -> str:
    stream = f"stream {access.stream:#x}" if access.stream else "the default stream"
    return f"{access.name} {'writes' if access.is_write else 'reads'} it on {stream}"
