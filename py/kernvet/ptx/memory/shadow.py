"""The compiled loops behind every memory access.

Lanes run in lock step, which hides races, so each granule of memory remembers who touched it. A record
packs the time of an access, its strength and its thread. A granule keeps its last write, and a roster of
four readers: the latest, and the latest from another lane, warp and block. If any reader is not ordered
before a write by barriers, one of those four is not. Writes that are concurrent without being a race
(atomics, or stores of one value) go in a second roster. An atomic may meet others that the store before it
may not, so that store is kept too, beside the roster.
"""

from typing import Any

# An unsigned index spares numba the test for a negative one.
from numpy import uint64

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined

THREAD_MASK = (1 << 32) - 1
STRENGTH_SHIFT = 32
PLAIN, VOLATILE, ATOMIC, IN_FLIGHT = range(4)
# Set in a granule's last write when the roster of writers is in use.
MORE_WRITERS = 1 << 34
TIME_SHIFT = 35
_STRENGTH = 3 << STRENGTH_SHIFT
_NOT_PLAIN = MORE_WRITERS | _STRENGTH
ROSTER = 4
WEAKER_STORE = ROSTER

# Bits of the status that the loops return.
UNINITIALIZED, WRITE_RIVAL, READ_RIVAL, CONTENDED, FORGOTTEN, MEETS_VOLATILE = (1 << bit for bit in range(6))

OUT_OF_BOUNDS, MISALIGNED = -1, -2

# See `Ordering.tables`.
_ORDER = "Tuple((i8, i4[:, :, ::1], i4[:, ::1], i4[:, ::1], i4[::1]))"
ACQUIRED, FENCED, FENCED_WIDELY, PUBLISHED = range(4)


@inlined
def _ordered(record: int, thread: int, order: Any) -> bool:
    """Whether the recorded access happens before whatever `thread` does next."""
    if record >> STRENGTH_SHIFT & 3 == IN_FLIGHT:
        return False
    other, time = record & THREAD_MASK, record >> TIME_SHIFT
    distance = other ^ thread
    if distance == 0:
        return True
    first_thread, warp_clocks, lane_clocks, flags, published = order
    own = thread - first_thread
    if distance < 1024:
        if time <= warp_clocks[own >> 10, own >> 5 & 31, other >> 5 & 31]:
            return True
        if distance < 32 and len(lane_clocks) and time <= lane_clocks[own, other & 31]:
            return True
    if flags.shape[1] == 0 or time >= flags[ACQUIRED, own]:
        return False
    return bool(time <= (flags[PUBLISHED, other - first_thread] if distance < 1024 else published[other]))


@inlined
def _may_overlap(record: int, stamp: int) -> bool:
    """An atomic may meet another atomic or a volatile access. Two volatile ones order nothing."""
    first, second = record >> STRENGTH_SHIFT & 3, stamp >> STRENGTH_SHIFT & 3
    return max(first, second) == ATOMIC and min(first, second) != PLAIN


@inlined
def _is_plain_rival(record: int, thread: int, order: Any) -> bool:
    return record != 0 and not record & _STRENGTH and not _ordered(record, thread, order)


@inlined
def _enrol(roster: Array, granule: Any, record: int) -> None:
    latest = roster[granule, 0]
    distance = (latest ^ record) & THREAD_MASK
    if latest != 0 and distance != 0:
        roster[granule, uint64(1 + (distance >= 32) + (distance >= 1024))] = latest
    roster[granule, 0] = record


@compiled("(i8[::1], i8, i8, i8, i8, i8[::1], i8, u1[::1], i8, i8[:, ::1])", allocates=False)
def locate(
    addresses: Array,
    offset: int,
    size: int,
    size_shift: int,
    alignment: int,
    copies: Array,
    stride: int,
    valid: Array,
    item_shift: int,
    elements: Array,
) -> int:
    """Fills `elements[k, lane]` with indices into a region, or a fault's code. Returns the number of faults."""
    count, lanes = elements.shape
    length, faults = count << size_shift, 0
    step, has_copies = 1 if len(addresses) > 1 else 0, len(copies) > 0
    for lane in range(lanes):
        start = addresses[lane * step] + offset
        code = OUT_OF_BOUNDS if start < 0 or start > size - length else MISALIGNED if start & alignment - 1 else 0
        if code == 0 and len(valid):
            for item in range(start >> item_shift, ((start + length - 1) >> item_shift) + 1):
                if not valid[item]:
                    code = OUT_OF_BOUNDS
        if has_copies:
            start += copies[lane] * stride
        elements[0, lane] = code if code else start >> size_shift
        faults += code != 0
    for k in range(1, count):
        for lane in range(lanes):
            elements[k, lane] = elements[0, lane] + k
    return faults


@compiled("(i8[:, ::1], i8, i8[::1], i8, i8[:, ::1])", allocates=False)
def enrol_readers(elements: Array, parts: int, threads: Array, stamp: int, readers: Array) -> None:
    for k in range(elements.shape[0]):
        for part in range(parts):
            for lane in range(elements.shape[1]):
                _enrol(readers, uint64(elements[k, lane] * parts + part), stamp + threads[lane])


@compiled("(i8[:, ::1], i8, i8[::1], i8, i8, i8[::1], i8[:, ::1])", allocates=False)
def note_settled_reads(
    elements: Array, parts: int, threads: Array, stamp: int, horizon: int, writes: Array, readers: Array
) -> bool:
    """The usual case, in which all that is read was plainly written up to time `horizon`. Else it does nothing."""
    limit, unsettled = uint64((horizon + 1 << TIME_SHIFT) - 1), 0
    for k in range(elements.shape[0]):
        for part in range(parts):
            for lane in range(elements.shape[1]):
                last = writes[uint64(elements[k, lane] * parts + part)]
                unsettled |= last & _NOT_PLAIN | int(uint64(last - 1) >= limit)
    if unsettled:
        return False
    if len(readers):
        enrol_readers(elements, parts, threads, stamp, readers)
    return True


@compiled(
    f"(i8[:, ::1], i8, i8[::1], i8, b1, b1, i8[::1], i8[:, ::1], i8[:, ::1], {_ORDER}, u2[:, ::1])", allocates=False
)
def note_reads(
    elements: Array,
    parts: int,
    threads: Array,
    stamp: int,
    initialized: bool,
    remember: bool,
    writes: Array,
    readers: Array,
    writers: Array,
    order: Any,
    suspect: Array,
) -> int:
    """Sets bit p of `suspect` where granule p of an element is uninitialised, and bit 8 + p where it races."""
    status, shared = 0, len(readers) > 0
    for k in range(elements.shape[0]):
        for lane in range(elements.shape[1]):
            thread, flags = threads[lane], 0
            for part in range(parts):
                granule = elements[k, lane] * parts + part
                last = writes[granule]
                if last == 0:
                    if not initialized:
                        flags |= 1 << part
                        status |= UNINITIALIZED
                elif shared and (last & MORE_WRITERS or not _ordered(last, thread, order)):
                    for slot in range(-1, ROSTER if last & MORE_WRITERS else 0):
                        record = last if slot < 0 else writers[granule, slot]
                        # A plain write in the roster stored the same value as `last`.
                        matters = slot < 0 or record >> STRENGTH_SHIFT & 3 == ATOMIC
                        if matters and not _ordered(record, thread, order):
                            if _may_overlap(record, stamp):
                                status |= CONTENDED
                            else:
                                flags |= 256 << part
                                status |= WRITE_RIVAL
                is_strong = shared and last & _STRENGTH and VOLATILE <= stamp >> STRENGTH_SHIFT & 3 <= ATOMIC
                if is_strong and _is_plain_rival(writers[granule, WEAKER_STORE], thread, order):
                    flags |= 256 << part
                    status |= WRITE_RIVAL
                if shared and remember:
                    _enrol(readers, granule, stamp | thread)
            suspect[k, lane] = flags
    return status


@compiled(
    f"(i8[:, ::1], i8, i8[::1], i8, b1, i8[::1], i8[:, ::1], i8[:, ::1], {_ORDER}, i8[:, :, ::1])", allocates=False
)
def note_writes(
    elements: Array,
    parts: int,
    threads: Array,
    stamp: int,
    was_read: bool,
    writes: Array,
    readers: Array,
    writers: Array,
    order: Any,
    rivals: Array,
) -> int:
    """Sets `rivals[0]` to a write that is not ordered before each element's, and `rivals[1]` to such a read."""
    status, shared = 0, len(readers) > 0
    first_thread, warp_clocks = order[0], order[1]
    for k in range(elements.shape[0]):
        for lane in range(elements.shape[1]):
            thread = threads[lane]
            for granule in range(elements[k, lane] * parts, (elements[k, lane] + 1) * parts):
                last, record = writes[granule], stamp | thread
                writes[granule] = record
                if not shared:
                    continue
                if last and VOLATILE <= stamp >> STRENGTH_SHIFT & 3 <= ATOMIC:
                    if last & _STRENGTH < stamp & _STRENGTH:
                        writers[granule, WEAKER_STORE] = last & ~MORE_WRITERS
                    other = writers[granule, WEAKER_STORE]
                    if _is_plain_rival(other, thread, order):
                        rivals[0, k, lane] = other
                        status |= WRITE_RIVAL
                    elif other != 0 and not _ordered(other, thread, order):
                        status |= MEETS_VOLATILE
                for slot in range(ROSTER if last & MORE_WRITERS else 0):
                    other = writers[granule, slot]
                    if other != 0 and not _ordered(other, thread, order):
                        writes[granule] = record | MORE_WRITERS
                        if not _may_overlap(other, stamp):
                            rivals[0, k, lane] = other
                            status |= WRITE_RIVAL
                if last != 0 and not _ordered(last, thread, order):
                    if _may_overlap(last, stamp):
                        status |= CONTENDED
                        writes[granule] = record | MORE_WRITERS
                        _enrol(writers, granule, last & ~MORE_WRITERS)
                    else:
                        status |= WRITE_RIVAL
                        rivals[0, k, lane] = last
                        writes[granule] = last | MORE_WRITERS
                        _enrol(writers, granule, record)
                if not was_read or readers[granule, 0] == 0:
                    continue
                own = thread - first_thread
                for slot in range(ROSTER):
                    other = readers[granule, slot]
                    if other == 0:
                        continue
                    if not _ordered(other, thread, order):
                        if _may_overlap(other, stamp):
                            status |= CONTENDED
                        else:
                            rivals[1, k, lane] = other
                            status |= READ_RIVAL
                    elif slot > 0 and (other ^ thread) & THREAD_MASK < 1024:
                        # Only a barrier of the whole warp, or block, also covers the readers that it displaced.
                        low, high = (other >> 5 & 31, other >> 5 & 31) if slot == 1 else (0, warp_clocks.shape[2] - 1)
                        for warp in range(low, high + 1):
                            if other >> TIME_SHIFT > warp_clocks[own >> 10, own >> 5 & 31, warp]:
                                status |= FORGOTTEN
    return status


@compiled(f"(i8[::1], i8[::1], {_ORDER}, b1[::1])", allocates=False)
def compare_order(records: Array, threads: Array, order: Any, ordered: Array) -> None:
    for i in range(len(records)):
        ordered[i] = records[i] == 0 or _ordered(records[i], threads[i], order)
