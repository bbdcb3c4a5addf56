"""Reads the branch records in a perf.data file, as tools/perf/Documentation/perf.data-file-format.txt describes it."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kernvet.layout.elf import Elf
from kernvet.layout.profile import Profile
from kernvet.support.errors import InputError
from kernvet.support.text import read_bytes, shown

MAGIC = b"PERFILE2"
_RECORD_AGAIN = "Record it with `perf record -e cycles:u -j any,u -o FILE -- PROGRAM ...`, without -z."
_HEADER = struct.Struct("<8sQQQQQQ16xQ")
_HEADER_BYTES = 104
_MMAP, _FORK, _SAMPLE, _MMAP2, _COMPRESSED = 1, 7, 9, 10, (81, 83)
_HAS_BUILD_ID = 1 << 14
_BUILD_IDS = 2

# The bits of `sample_type`.
_IP, _TID, _TIME, _ADDR, _READ, _CALLCHAIN, _ID, _CPU, _PERIOD, _STREAM_ID, _RAW, _BRANCHES = (
    1 << n for n in range(12)
)
_IDENTIFIER = 1 << 16
# Of `read_format`, and of `branch_sample_type`.
_TIMES, _PER_VALUE, _GROUP = 0b11, 0b10100, 0b1000
_HARDWARE_INDEX = 1 << 17


class Mapping(NamedTuple):
    addresses: range
    offset: int
    file: str


@dataclass
class Recording:
    """Addresses are those of the running process, whose id comes first in each key."""

    jumps: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    # From the target of one branch to the source of the next.
    stretches: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    mappings: dict[int, list[Mapping]] = field(default_factory=lambda: defaultdict(list))
    parents: dict[int, int] = field(default_factory=dict)
    build_ids: dict[str, bytes] = field(default_factory=dict)

    def mappings_of(self, process: int) -> Iterator[Mapping]:
        """Its own, the latest first, and then those that it inherited."""
        seen = set()
        while process not in seen:  # An id can be used again, by a descendant.
            seen.add(process)
            yield from reversed(self.mappings.get(process, []))
            process = self.parents.get(process, process)


class _Event(NamedTuple):
    sample_type: int
    read_format: int
    branch_type: int


def parse(path: Path) -> Recording:
    try:
        return _parse(read_bytes(path), shown(path))
    except (struct.error, IndexError, KeyError, ValueError, OverflowError):
        raise InputError("the profile is cut short or damaged", shown(path), _RECORD_AGAIN) from None


def read(path: Path, program: Path) -> Profile:
    """The part that is of `program`, at the addresses in its file."""
    recording, elf = parse(path), Elf(read_bytes(program))
    try:
        build_id, segments = elf.build_id, elf.segments
    except (struct.error, IndexError, ValueError, OverflowError, MemoryError):
        raise InputError("this is not an x86-64 ELF file, or it is damaged", shown(program)) from None
    files = _files_of(recording, build_id, program.name, shown(path))

    @lru_cache(maxsize=256)
    def latest_first(process: int) -> list[Mapping]:
        return _near(files, list(recording.mappings_of(process)))

    def located(process: int, address: int) -> int:
        """0 outside the program."""
        mapping = next((each for each in latest_first(process) if address in each.addresses), None)
        if mapping is None or mapping.file not in files:
            return 0
        offset = address - mapping.addresses.start + mapping.offset
        return next((start + offset - span.start for span, start in segments if offset in span), 0)

    profile = Profile(shown(path))
    for found, kept in ((recording.jumps, profile.transfers), (recording.stretches, profile.stretches)):
        for (process, first, second), count in found.items():
            if all(ends := (located(process, first), located(process, second))):
                kept[ends] += count
    return profile


def _near(files: set[str], mappings: list[Mapping]) -> list[Mapping]:
    """The mappings of these files, and any that may hide them. A process can have thousands of others."""
    spans = [each.addresses for each in mappings if each.file in files]
    low, high = min((span.start for span in spans), default=0), max((span.stop for span in spans), default=0)
    return [each for each in mappings if low < each.addresses.stop and each.addresses.start < high]


def _files_of(recording: Recording, build_id: bytes, name: str, place: str) -> set[str]:
    """By build id, so that a copy under another name counts. By name, if the recording has no id for it."""
    ids = recording.build_ids
    mapped = {mapping.file for mappings in recording.mappings.values() for mapping in mappings}
    if build_id and (same := {file for file in ids if ids[file].rstrip(b"\0") == build_id.rstrip(b"\0")}):
        return same
    named = {file for file in mapped if Path(file).name == name}
    if named and not (build_id and named & ids.keys()):
        return named
    others = ", ".join(sorted(f"{Path(file).name} ({ids[file].hex()[:16]})" for file in named or ids)[:4])
    message = f"the profile is stale, or of another program: the build id is {build_id.hex()[:16]}"
    raise InputError(f"{message}, and it has {others or 'none'}", place, "Profile this build of the program.")


def _parse(data: bytes, place: str) -> Recording:
    if not data.startswith(MAGIC):
        raise InputError("this is not a little-endian perf.data file", place, _RECORD_AGAIN)
    if struct.unpack_from("<Q", data, 8)[0] < _HEADER_BYTES:
        raise InputError("the profile was written to a pipe", place, _RECORD_AGAIN)
    _, _, attribute_size, attributes, attribute_bytes, start, size, features = _HEADER.unpack_from(data)
    if not size or start + size > len(data):
        raise InputError("the profile is empty or cut short, as when perf is killed", place, _RECORD_AGAIN)
    events, by_id = _events(data, range(attributes, attributes + attribute_bytes, attribute_size))
    recording = Recording()
    for kind, misc, body in _records(data, start, start + size):
        if kind == _SAMPLE:
            _sample(body, events[0] if len(events) == 1 else by_id[_id_of(body, events[0])], recording)
        elif kind in (_MMAP, _MMAP2):
            process, address, length, offset = struct.unpack_from("<I4xQQQ", body)
            file = _name(body, 32 if kind == _MMAP else 64)
            recording.mappings[process].append(Mapping(range(address, address + length), offset, file))
            if kind == _MMAP2 and misc & _HAS_BUILD_ID:
                recording.build_ids[file] = body[36 : 36 + body[32]]
        elif kind == _FORK:
            child, parent = struct.unpack_from("<II", body)
            if child != parent:  # A new thread is recorded as a fork within one process.
                recording.parents[child] = parent
        elif kind in _COMPRESSED:
            raise InputError("the profile is compressed", place, _RECORD_AGAIN)
    if features >> _BUILD_IDS & 1:
        table = start + size + 16 * (features & (1 << _BUILD_IDS) - 1).bit_count()
        at, length = struct.unpack_from("<QQ", data, table)
        recording.build_ids |= {_name(body, 28): body[4:24] for _, _, body in _records(data, at, at + length)}
    if not recording.jumps:
        raise InputError("the profile has no branch records", place, _RECORD_AGAIN)
    return recording


def _events(data: bytes, attributes: range) -> tuple[list[_Event], dict[int, _Event]]:
    """The distinct events, and the one for each id."""
    events, by_id, bytes_left = list[_Event](), dict[int, _Event](), len(data)
    for at in attributes:
        events.append(_Event(*struct.unpack_from("<QQ32xQ", data, at + 24)))
        ids, id_bytes = struct.unpack_from("<QQ", data, at + attributes.step - 16)
        if (bytes_left := bytes_left - id_bytes) < 0:
            raise ValueError
        by_id |= dict.fromkeys(struct.unpack_from(f"<{id_bytes // 8}Q", data, ids), events[-1])
    return list(dict.fromkeys(events)), by_id


def _records(data: bytes, position: int, end: int) -> Iterator[tuple[int, int, bytes]]:
    while position < end:
        kind, misc, size = struct.unpack_from("<IHH", data, position)
        if size < 8 or position + size > end:
            raise ValueError
        yield kind, misc, data[position + 8 : position + size]
        position += size


def _name(body: bytes, start: int) -> str:
    return body[start:].partition(b"\0")[0].decode(errors="replace")


def _words(flags: int) -> int:
    return 8 * flags.bit_count()


def _id_of(body: bytes, event: _Event) -> int:
    """perf makes it lie at the same place in the samples of all events."""
    offset = 0 if event.sample_type & _IDENTIFIER else _words(event.sample_type & (_IP | _TID | _TIME | _ADDR))
    return int(struct.unpack_from("<Q", body, offset)[0])


def _sample(body: bytes, event: _Event, recording: Recording) -> None:
    has = event.sample_type
    if not has & _BRANCHES or not has & _TID:
        return
    [process] = struct.unpack_from("<I", body, _words(has & (_IDENTIFIER | _IP)))
    at = _words(has & (_IDENTIFIER | _IP | _TID | _TIME | _ADDR | _ID | _STREAM_ID | _CPU | _PERIOD))
    if has & _READ:
        is_group = bool(event.read_format & _GROUP)
        values = struct.unpack_from("<Q", body, at)[0] if is_group else 1
        at += 8 * is_group + _words(event.read_format & _TIMES) + values * (8 + _words(event.read_format & _PER_VALUE))
    if has & _CALLCHAIN:
        at += 8 + 8 * struct.unpack_from("<Q", body, at)[0]
    if has & _RAW:
        at += 4 + struct.unpack_from("<I", body, at)[0]
    [count] = struct.unpack_from("<Q", body, at)
    words = struct.unpack_from(f"<{3 * count}Q", body, at + 8 + _words(event.branch_type & _HARDWARE_INDEX))
    # The latest branch comes first.
    sources, targets, same = words[::3], words[1::3], (process,) * count
    recording.jumps.update(zip(same, sources, targets, strict=True))
    recording.stretches.update(zip(same, targets[1:], sources, strict=False))
