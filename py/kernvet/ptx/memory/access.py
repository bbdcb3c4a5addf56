"""Loads and stores: from addresses to elements of regions, checked on the way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernvet.ptx.memory import races, shadow
from kernvet.ptx.memory.region import SPACE_CODES, Owner, Region, WasWritten
from kernvet.ptx.memory.targets import Access, Target
from kernvet.ptx.simt.clusters import is_mapped
from kernvet.ptx.simt.columns import blend, pick, stack
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.cluster_order import note_visits
from kernvet.ptx.sync.flags import Strong
from kernvet.ptx.sync.history import Source
from kernvet.ptx.sync.order import CONDITIONAL, OBSERVES
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Abstract, Value
from kernvet.values.pointers import address_of
from kernvet.values.terms import Terms

_MOST_TURNS = 64


def load(lanes: Lanes, access: Access, addresses: Array, offset: int = 0) -> Value:
    """Unsigned words, as [element, lane]; one column if all lanes read the same constant."""
    machine = lanes.machine
    if len(addresses) == 1 and lanes.count > 1 and machine.path is None:
        region = machine.addresses.find(int(addresses[0]) + offset)
        if region is not None and region.table.is_read_only:
            lanes = lanes.subset(np.zeros(1, np.intp))
    targets = resolve(lanes, access, addresses, offset, "read")
    if len(targets) == 1 and targets[0].selection is None:
        return read(targets[0], access)
    value = machine.domain.undefined((1, 1), np.dtype(f"u{access.size}"))
    for target in targets:
        selection = (np.arange(access.count)[:, None], target.selection)
        value = blend(machine.domain, value, selection, read(target, access), (access.count, lanes.count))  # type: ignore[arg-type]
    return value if targets else machine.domain.undefined((access.count, 1), value.dtype)


def store(lanes: Lanes, access: Access, addresses: Array, offset: int, values: Sequence[Value]) -> list[Target]:
    domain = lanes.machine.domain
    targets = resolve(lanes, access, addresses, offset, "write")
    for target in targets:
        write(target, access, stack(domain, [pick(value, target.selection) for value in values], target.lanes.count))
    lanes.machine.table.changes += 1
    return targets


def strong_parts(target: Target, access: Access, held: Value) -> list[Strong]:
    """One for each element of an access that could synchronise. `held` is what they hold, as [element, lane]."""
    region, lanes = target.region, target.lanes
    if (
        access.source is None
        or not (lanes.machine.judges_order and lanes.machine.features.may_depend_on_order)
        or region.table.is_read_only
        or region.owner is Owner.THREAD
    ):
        return []
    last_writes = region.last_writes(target.elements, access.size).max(axis=-1)
    return [
        Strong(access.source, region, elements, lanes.index, lanes.threads, held[at], last_writes[at])
        for at, elements in enumerate(target.elements)
    ]


def strong_time(lanes: Lanes, access: Access) -> int:
    """Each strong access has a time of its own, so that their records tell their order."""
    lanes.machine.ordering.synchronize()
    return lanes.machine.ordering.stamp(
        access.instruction, access.kind | CONDITIONAL * (lanes.machine.path is not None)
    )


def observe(lanes: Lanes, clocks: Array, acquires: bool, source: Source) -> None:
    """Lanes that run only on some data are taken to observe nothing.

    Cooperative groups have one lane acquire for its warp, and hand the result round by a shuffle.
    """
    machine, threads = lanes.machine, lanes.threads
    if machine.path is not None:
        return
    if clocks.any() and source.uses.is_broadcast(source.instruction):
        warps = machine.batch.warp_in_batch
        index = np.flatnonzero(np.isin(warps, lanes.warps))
        threads = machine.batch.thread_in_grid[index]
        clocks = np.stack([machine.ordering.clocks.totals(each, lanes.warps)[warps[index]] for each in clocks])
    machine.fences.observe(threads, clocks, acquires, source.is_narrow)
    machine.fences.end_round(lanes.threads)


def read(target: Target, access: Access) -> Value:
    lanes, flags = target.lanes, target.lanes.machine.flags
    value = target.region.contents.get(target.elements, access.size)
    if target.region.table.is_read_only:
        table, elements = target.region.table, target.elements
        table.first_read = min(table.first_read, elements.item(0) * access.size)
        table.last_read = max(table.last_read, (elements.item(-1) + 1) * access.size)
        table.bytes_read += elements.size * access.size
        return value
    if not (access.kind & OBSERVES and (parts := strong_parts(target, access, value))):
        return races.check_read(target, access, value, remembers=True)
    for part in parts:
        flags.wait_for_sight(part)
    time, advances = strong_time(lanes, access), flags.advances
    rows, seen, stale = zip(*(flags.read(part, time, access.kind, parts[0]) for part in parts), strict=True)
    lanes.machine.table.changes += flags.advances - advances
    value, is_stale = stack(lanes.machine.domain, rows, lanes.count), np.any(stale, axis=0)
    checked = races.check_read(target, access, value, remembers=not is_stale.any())
    # A stale read is remembered as one that observes nothing.
    for mask, kind in ((is_stale, access.kind & ~OBSERVES), (~is_stale, access.kind)) if is_stale.any() else ():
        if len(some := np.flatnonzero(mask)):
            own = Target(target.region, lanes.subset(some), None, target.elements[:, some])
            races.remember_read(own, replace(access, kind=kind))
    for clocks in seen:
        observe(lanes, clocks, access.synchronizes, parts[0].source)
    return checked


def write(target: Target, access: Access, value: Value) -> None:
    region, lanes = target.region, target.lanes
    guard, flags = lanes.guard, lanes.machine.flags
    is_guarded = guard is not None or (lanes.machine.path is not None and bool(region.guarded))
    if is_guarded and races.tells_guards_apart(target, access):
        for turn in _in_turns(target):
            own = value if turn is target else value[:, turn.selection]
            races.check_guarded_write(turn, access, own, _held(turn, access).view(value.dtype))
        return
    if (
        guard is not None
        and not region.table.is_read_only
        and not lanes.frame.is_only_read_on(lanes.machine.path, region)
    ):
        value = lanes.machine.domain.select(guard, value, _held(target, access).view(value.dtype))
    if parts := access.source and strong_parts(target, access, region.contents.get(target.elements, access.size)):
        for part in parts:
            flags.wait_for_turn(part)
        released = lanes.machine.fences.released_by(lanes.threads, parts[0].source.is_narrow, access.synchronizes)
        time = strong_time(lanes, access)
        for at, part in enumerate(parts):
            flags.write(part, time, value[at], released, access.synchronizes)
    write_merged(target, access, value)


def _in_turns(target: Target) -> list[Target]:
    """Lanes that may store to one element take turns, so that each store is merged with those before it."""
    order = np.argsort(firsts := target.elements[0], kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(firsts[order], firsts[order])
    if not 0 < ranks.max() < _MOST_TURNS:
        return [target]
    turns = (np.flatnonzero(ranks == rank) for rank in range(ranks.max() + 1))
    return [Target(target.region, target.lanes.subset(turn), turn, target.elements[:, turn]) for turn in turns]


def write_merged(target: Target, access: Access, value: Value) -> None:
    """`value` already allows for lanes that may not be running."""
    if target.region.table.is_read_only:
        _refuse_write(target, access, value)
    else:
        races.check_write(target, access, value)


def _held(target: Target, access: Access) -> Value:
    """What the elements hold now, without counting as a read."""
    region, machine = target.region, target.lanes.machine
    value = region.contents.get(target.elements, access.size)
    if region.table.is_initialized:
        return value
    unwritten = region.last_writes(target.elements, access.size) == 0
    parts, buffer = unwritten.shape[-1], region.buffer
    if isinstance(terms := machine.domain, Terms) and buffer and buffer.partial and parts == 1:
        return terms.select(unwritten[..., 0], terms.never_written(target.elements, region.number, value.dtype), value)
    return machine.taints.poison(None, value, unwritten)


def _refuse_write(target: Target, access: Access, value: Value) -> None:
    region, lanes = target.region, target.lanes
    if region.is_presumed_read_only:
        raise WasWritten(region.base)
    held = region.contents.get(target.elements, access.size)
    changed = lanes.machine.domain.differs(value, held)
    mask = np.ones(target.elements.shape, bool) if isinstance(changed, Abstract) else changed
    if mask.any():
        element, lane = np.argwhere(mask)[0]
        cell, index = region.describe_element(int(target.elements[element, lane]), access.size)
        finding = Finding(kind=Kind.INPUT_MODIFIED, message=f"write to {cell}, which is read-only", buffer=region.name)
        finding.index.extend(index)
        finding.sites.append(lanes.machine.site("write", access.instruction, int(lanes.threads[lane])))
        if region.buffer:
            finding.details.append(f"If the kernel is meant to change {region.name}, declare it `inout`.")
        lanes.fault(np.asarray(mask.any(axis=0)), finding)


def resolve(lanes: Lanes, access: Access, addresses: Array, offset: int, role: str) -> list[Target]:
    """Lanes that fault end the run, or are left out if they may not really be running."""
    space, blocks = lanes.machine.addresses, None
    if access.side is not None or (lanes.machine.cluster_size > 1 and is_mapped(addresses + offset).any()):
        (blocks, addresses), offset = _in_cluster(lanes, access, addresses + offset), 0
    region = space.find(int(addresses[0]) + offset)
    if region is not None and _admits(region, access):
        elements, faults = _locate(region, lanes, access, addresses, offset, blocks)
        if not faults:
            return [Target(region, lanes, None, elements)]
    addresses = np.broadcast_to(addresses, lanes.count) + offset
    targets = []
    for region, selection in space.group(addresses):
        some, own = lanes.subset(selection), addresses[selection]
        if region is None or not _admits(region, access):
            some.fault(np.ones(some.count, bool), _stray(some, access, role, region, int(own[0])))
            continue
        elements, _ = _locate(region, some, access, own, 0, None if blocks is None else blocks[selection])
        for code in (shadow.OUT_OF_BOUNDS, shadow.MISALIGNED):
            if (faulty := elements[0] == code).any():
                lane = int(np.argmax(faulty))
                finding = _bad_address(region, access, role, int(own[lane]) - region.base, code)
                finding.sites.append(lanes.machine.site(role, access.instruction, int(some.threads[lane])))
                some.fault(faulty, finding)
        if (fine := elements[0] >= 0).any():
            kept = selection[fine]
            targets.append(Target(region, lanes.subset(kept), kept, np.ascontiguousarray(elements[:, fine])))
    return targets


def _in_cluster(lanes: Lanes, access: Access, addresses: Array) -> tuple[Array, Array]:
    """By lane, the block whose memory it reaches, and the address there."""
    blocks, addresses = lanes.machine.clusters.owners(lanes.blocks, addresses)
    blocks = lanes.machine.clusters.in_pair(blocks, access.side)
    if lanes.machine.judges_order and access.needs_its_block and (is_remote := blocks != lanes.blocks).any():
        note_visits(lanes.machine, access.instruction, access.kind, lanes.threads[is_remote], blocks[is_remote])
    return blocks, addresses


def _admits(region: Region, access: Access) -> bool:
    return access.space == region.space or access.space not in SPACE_CODES or region.space not in SPACE_CODES


def _locate(
    region: Region, lanes: Lanes, access: Access, addresses: Array, offset: int, blocks: Array | None
) -> tuple[Array, int]:
    offsets = np.empty(lanes.count, np.int64)
    np.add(addresses, offset - region.base, out=offsets)
    alignment = access.alignment or access.length
    faults = shadow.locate_all(region.table.address, lanes.count, address_of(offsets), access.length, alignment)
    placed = offsets
    if region.owner is not Owner.LAUNCH:
        blocks = lanes.blocks if blocks is None else blocks
        placed = offsets + (blocks if region.owner is Owner.BLOCK else lanes.index) * region.stride
    elements = (placed >> access.size.bit_length() - 1) + np.arange(access.count)[:, None]
    if faults:
        elements[0] = np.where(offsets < 0, offsets, elements[0])
    if region.fold is not None:
        region.fold.apply(elements, access.size)
    return elements, faults


def _out_of_bounds(role: str) -> Kind:
    return Kind.OUT_OF_BOUNDS_READ if role == "read" else Kind.OUT_OF_BOUNDS_WRITE


def _stray(lanes: Lanes, access: Access, role: str, region: Region | None, address: int) -> Finding:
    machine = lanes.machine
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
    gap = next((at for at in inside if region.valid is not None and not region.valid[at // item]), None)
    first_bad = gap if gap is not None else offset if offset < 0 else max(offset, region.size)
    cell, index = region.describe(first_bad, access.size)
    if region.buffer:
        shape = f"{region.name}[{', '.join(map(str, region.buffer.shape))}]"
        where = f"in a gap of the view {shape}" if gap is not None else f"outside {shape}"
    else:
        unit = region.element_bytes or access.size
        where = f"outside its {region.size // unit} elements of {unit} bytes"
    return Finding(kind=_out_of_bounds(role), message=f"{role} of {cell}, {where}", buffer=region.name, index=index)
