"""Loads and stores: from addresses to elements of regions, checked on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.lanes import Lanes, MustRunAlone, blend, pick, stack
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Abstract, Value
from kernvet.values.terms import Terms

if TYPE_CHECKING:
    from kernvet.ptx.simt.machine import Machine

_ONE_COPY = np.zeros(0, np.int64)
_CONFUSABLE_SPACES = ("global", "shared", "local")


@dataclass(frozen=True)
class Access:
    """Each lane touches `count` adjacent elements of `size` bytes. An empty `space` is generic."""

    instruction: Instruction
    space: str
    size: int
    count: int = 1
    strength: int = shadow.PLAIN
    # By default, the whole length.
    alignment: int = 0


class Target(NamedTuple):
    """The lanes of an access that fall in one region. `elements` is [element, lane]."""

    region: Region
    lanes: Lanes
    selection: Array | None
    elements: Array


def load(lanes: Lanes, access: Access, addresses: Array, offset: int = 0) -> Value:
    """Unsigned words, as [element, lane]; one column if all lanes read the same constant."""
    machine = lanes.machine
    if lanes.members:
        return _load_together(lanes, access, addresses)
    if len(addresses) == 1 and lanes.count > 1 and machine.path is None:
        region = machine.addresses.find(int(addresses[0]) + offset)
        if region is not None and region.is_read_only:
            lanes = lanes.subset(np.zeros(1, np.intp))
    targets = resolve(lanes, access, addresses, offset, "read")
    if len(targets) == 1 and targets[0].selection is None:
        return read(targets[0], access)
    value = machine.domain.undefined((1, 1), np.dtype(f"u{access.size}"))
    for target in targets:
        selection = (np.arange(access.count)[:, None], target.selection)
        value = blend(machine.domain, value, selection, read(target, access), (access.count, lanes.count))  # type: ignore[arg-type]
    return value if targets else machine.domain.undefined((access.count, 1), value.dtype)


def _load_together(lanes: Lanes, access: Access, addresses: Array) -> Value:
    region = lanes.machine.addresses.find(int(addresses[0]))
    if region is None or not _admits(region, access):
        raise MustRunAlone
    elements, faults = _locate(region, lanes, access, addresses, 0)
    target = Target(region, lanes, None, elements)
    if faults or not (region.is_read_only or lanes.machine.races.note_plain_reads(target, access)):
        raise MustRunAlone
    return region.contents.get(elements, access.size)


def store(lanes: Lanes, access: Access, addresses: Array, offset: int, values: Sequence[Value]) -> list[Target]:
    domain = lanes.machine.domain
    targets = resolve(lanes, access, addresses, offset, "write")
    for target in targets:
        write(target, access, stack(domain, [pick(value, target.selection) for value in values], target.lanes.count))
    lanes.machine.changes += 1
    return targets


def read(target: Target, access: Access, remember: bool = True) -> Value:
    value = target.region.contents.get(target.elements, access.size)
    if target.region.is_read_only:
        return value
    return target.lanes.machine.races.check_read(target, access, value, remember)


def write(target: Target, access: Access, value: Value) -> None:
    region, lanes = target.region, target.lanes
    guard = lanes.guard
    if guard is not None and not region.is_read_only and not lanes.frame.is_only_read_on(lanes.machine.path, region):
        value = lanes.machine.domain.select(guard, value, _held(target, access).view(value.dtype))
    write_merged(target, access, value)


def write_merged(target: Target, access: Access, value: Value) -> bool:
    """`value` already allows for lanes that may not be running. Returns whether it met another thread's atomic."""
    if target.region.is_read_only:
        _refuse_write(target, access, value)
        return False
    return target.lanes.machine.races.check_write(target, access, value)


def _held(target: Target, access: Access) -> Value:
    """What the elements hold now, without counting as a read."""
    region, machine = target.region, target.lanes.machine
    value = region.contents.get(target.elements, access.size)
    if region.is_initialized:
        return value
    unwritten = region.last_writes(target.elements, access.size) == 0
    parts, buffer = unwritten.shape[-1], region.buffer
    if isinstance(terms := machine.domain, Terms) and buffer and buffer.partial and parts == 1:
        return terms.select(unwritten[..., 0], terms.never_written(target.elements, region.number, value.dtype), value)
    return machine.suspects.spoil(None, value, unwritten @ (1 << np.arange(parts)), parts)


def _refuse_write(target: Target, access: Access, value: Value) -> None:
    region, lanes = target.region, target.lanes
    held = region.contents.get(target.elements, access.size)
    changed = lanes.machine.differs(value, held)
    mask = np.ones(target.elements.shape, bool) if isinstance(changed, Abstract) else changed
    if mask.any():
        element, lane = np.argwhere(mask)[0]
        cell, index = region.describe_element(int(target.elements[element, lane]), access.size)
        finding = Finding(kind=Kind.INPUT_MODIFIED, message=f"write to {cell}, which is read-only", buffer=region.name)
        finding.index.extend(index)
        finding.sites.append(lanes.machine.site("write", access.instruction, int(lanes.threads[lane])))
        if region.buffer:
            finding.details.append(f"If the kernel is meant to change {region.name}, declare it `inout`.")
        lanes.machine.fault(lanes, mask.any(axis=0), finding)


def resolve(lanes: Lanes, access: Access, addresses: Array, offset: int, role: str) -> list[Target]:
    """Lanes that fault end the run, or are left out if they may not really be running."""
    space = lanes.machine.addresses
    region = space.find(int(addresses[0]) + offset)
    if region is not None and _admits(region, access):
        elements, faults = _locate(region, lanes, access, addresses, offset)
        if not faults:
            return [Target(region, lanes, None, elements)]
    addresses = np.broadcast_to(addresses, lanes.count) + offset
    targets = []
    for region, selection in space.group(addresses):
        some, own = lanes.subset(selection), addresses[selection]
        if region is None or not _admits(region, access):
            lanes.machine.fault(some, np.ones(some.count, bool), _stray(some, access, role, region, int(own[0])))
            continue
        elements, _ = _locate(region, some, access, own, 0)
        for code in (shadow.OUT_OF_BOUNDS, shadow.MISALIGNED):
            if (faulty := elements[0] == code).any():
                lane = int(np.argmax(faulty))
                finding = _bad_address(region, access, role, int(own[lane]) - region.base, code)
                finding.sites.append(lanes.machine.site(role, access.instruction, int(some.threads[lane])))
                lanes.machine.fault(some, faulty, finding)
        if (fine := elements[0] >= 0).any():
            kept = selection[fine]
            targets.append(Target(region, lanes.subset(kept), kept, np.ascontiguousarray(elements[:, fine])))
    return targets


def _admits(region: Region, access: Access) -> bool:
    return (
        access.space == region.space or access.space not in _CONFUSABLE_SPACES or region.space not in _CONFUSABLE_SPACES
    )


def _locate(region: Region, lanes: Lanes, access: Access, addresses: Array, offset: int) -> tuple[Array, int]:
    owner = region.owner
    copies = _ONE_COPY if owner is Owner.LAUNCH else lanes.blocks if owner is Owner.BLOCK else lanes.index
    elements = np.empty((access.count, lanes.count), np.int64)
    faults = shadow.locate(
        addresses,
        offset - region.base,
        region.size,
        access.size.bit_length() - 1,
        access.alignment or access.size * access.count,
        copies,
        region.stride,
        region.valid,
        region.item_size.bit_length() - 1,
        elements,
    )
    if region.fold is not None:
        region.fold.apply(elements, access.size)
    return elements, faults


def _out_of_bounds(role: str) -> Kind:
    return Kind.OUT_OF_BOUNDS_READ if role == "read" else Kind.OUT_OF_BOUNDS_WRITE


def _stray(lanes: Lanes, access: Access, role: str, region: Region | None, address: int) -> Finding:
    machine: Machine = lanes.machine
    if region is not None:
        message = f"{role} of {access.space} memory through a pointer to {region.space} {region.name}"
    elif 0 <= address < 1 << 20 and access.space != "shared":
        message = f"{role} through a null pointer"
    else:
        message = f"{role} at address {address % 2**64:#x}, which is in no buffer"
    site = machine.site(role, access.instruction, int(lanes.threads[0]))
    return Finding(kind=_out_of_bounds(role), message=message, sites=[site])


def _bad_address(region: Region, access: Access, role: str, offset: int, code: int) -> Finding:
    length = access.size * access.count
    if code == shadow.MISALIGNED:
        cell, index = region.describe(offset, access.size)
        message = f"{role} of {length} bytes at {cell}, which is not {access.alignment or length}-byte aligned"
        return Finding(kind=Kind.MISALIGNED_ACCESS, message=message, buffer=region.name, index=index)
    item = region.item_size
    inside = range(offset, min(offset + length, region.size), item) if offset >= 0 else ()
    gap = next((at for at in inside if len(region.valid) and not region.valid[at // item]), None)
    first_bad = gap if gap is not None else offset if offset < 0 else max(offset, region.size)
    cell, index = region.describe(first_bad, access.size)
    if region.buffer:
        shape = f"{region.name}[{', '.join(map(str, region.buffer.shape))}]"
        where = f"in a gap of the view {shape}" if gap is not None else f"outside {shape}"
    else:
        where = f"outside its {region.size // access.size} elements of {access.size} bytes"
    return Finding(kind=_out_of_bounds(role), message=f"{role} of {cell}, {where}", buffer=region.name, index=index)
