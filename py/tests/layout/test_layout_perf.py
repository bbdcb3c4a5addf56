"""Branch records and counters. No processor is needed that has them."""

import dataclasses
import os
import struct
from pathlib import Path

import pytest

from kernvet.layout import binary, perf, perf_data, timing
from kernvet.layout.elf import Elf
from kernvet.layout.graph import Transfer
from kernvet.layout.profile import graph_of
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled
from kernvet.layout.workload import Workload
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from support.memory import allocating_less_than
from support.parsers import cpu_limit

PUBLIC = Path(os.environ.get("KERNVET_PUBLIC_DATA", "/nonexistent"), "propeller", "propeller_sample_1.perfdata1")
SOURCE = Path(__file__).parents[3] / "testdata" / "layout" / "program.c"
BASE, PROCESS = 0x5500_0000_0000, 77


@pytest.mark.skipif(not PUBLIC.is_file(), reason="KERNVET_PUBLIC_DATA has no folder named propeller")
def test_every_branch_of_propellers_recording_is_read():
    recording = perf_data.parse(PUBLIC)
    assert recording.jumps.total() == 119_424
    [(process, source, _), _], *_ = recording.jumps.most_common()
    [mapping] = [each for each in recording.mappings[process] if source in each.addresses]
    assert "propeller_sample" in mapping.file and recording.build_ids[mapping.file]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    declared = Declaration(srcs=(str(SOURCE),), workloads=("60",))
    return Compiled.from_sources(declared, tmp_path_factory.mktemp("program"), Deadline())


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def fork(child, parent):
    return record(7, struct.pack("<II16x", child, parent))


def library(address, size=4096):
    return record(1, struct.pack("<IIQQQ8s", PROCESS, 0, address, size, 0, b"/lib.so"))


def recording_of(program, branches, build_id=None, then=b"", sampled=PROCESS):
    """One sample, with a call chain before its branches, of a copy that was loaded at BASE under another name."""
    elf = Elf(program.read_bytes())

    def loaded(address):
        return next(BASE + span.start + address - at for span, at in elf.segments if at <= address < at + len(span))

    mapping = struct.pack("<IIQQQB3x20s8x16s", PROCESS, 0, BASE, 1 << 24, 0, 20, build_id or elf.build_id, b"/srv/copy")
    entries = [word for source, target in reversed(branches) for word in (loaded(source), loaded(target), 0)]
    sample = struct.pack(f"<QII4Q{len(entries)}Q", 0, sampled, 0, 2, 11, 22, len(branches), *entries)
    data = record(10, mapping, misc=1 << 14) + then + record(9, sample)
    attribute = struct.pack("<24xQ112x", 1 | 2 | 32 | 2048)
    return struct.pack("<8s6Q48x", b"PERFILE2", 104, 144, 104, 144, 248, len(data)) + attribute + data


def test_branch_records_become_calls_and_fall_throughs(compiled, tmp_path):
    plain = binary.read(compiled.plain, Deadline())
    [main] = [function.blocks for function in plain.functions if function.name == "main"]
    [leaf] = [function.blocks for function in plain.functions if "leaf" in function.name]
    returns = next(number for number, block in enumerate(leaf) if block.returns)
    last = next(number for number, block in enumerate(main) if not block.falls_through)
    branches = [
        (leaf[returns].address + leaf[returns].size - 1, main[0].address + 1),
        (main[last].address + 1, leaf[0].address),
    ]
    (tmp_path / "perf.data").write_bytes(recording_of(compiled.plain, branches * 3))
    declared = dataclasses.replace(compiled.declared, profiles=(str(tmp_path / "perf.data"),) * 2)
    graph = dataclasses.replace(compiled, declared=declared).profile()
    edges = {(graph.blocks[e.source].id, graph.blocks[e.target].id, e.kind): e.count for e in graph.edges}
    assert last and edges[main[0].id, main[1].id, Transfer.BRANCH] == 6
    assert edges[main[last].id, 0, Transfer.CALL] == 6


def transfers_in(recording, program, folder):
    (folder / "perf.data").write_bytes(recording)
    return perf_data.read(folder / "perf.data", program).transfers


@pytest.fixture(scope="module")
def start(compiled):
    return Elf(compiled.plain.read_bytes()).segments[0][1]


@pytest.mark.parametrize(
    "forks",
    [
        pytest.param(fork(80, PROCESS), id="child"),
        pytest.param(fork(80, PROCESS) + fork(80, 80), id="child with a thread"),
        pytest.param(fork(79, PROCESS) + fork(79, 79) + fork(80, 79), id="child of a child with a thread"),
        pytest.param(fork(80, 79) + fork(79, PROCESS), id="the later fork written first"),
        pytest.param(fork(80, PROCESS) + fork(PROCESS, 80), id="the parent's id used again"),
    ],
)
def test_a_forked_process_runs_its_parents_program(compiled, start, tmp_path, forks):
    recording = recording_of(compiled.plain, [(start + 1, start + 9)], then=forks, sampled=80)
    assert transfers_in(recording, compiled.plain, tmp_path) == {(start + 1, start + 9): 1}


def test_the_libraries_of_a_process_are_not_copied_for_each_child(compiled, start, tmp_path):
    libraries = b"".join(library(2 * BASE + 4096 * number) for number in range(4_000))
    forks = b"".join(fork(80 + number, PROCESS) for number in range(4_000))
    recording = recording_of(compiled.plain, [(start + 1, start + 9)], then=libraries + forks, sampled=80)
    with allocating_less_than(50 * len(recording)):
        assert transfers_in(recording, compiled.plain, tmp_path) == {(start + 1, start + 9): 1}


def test_a_later_mapping_hides_the_part_of_the_program_under_it(compiled, start, tmp_path):
    branches = [(start + 7, start + 9), (start + 8, start + 9)]
    recording = recording_of(compiled.plain, branches, then=library(BASE - 4096, 4096 + 8))
    assert transfers_in(recording, compiled.plain, tmp_path) == {(start + 8, start + 9): 1}


def test_the_libraries_of_a_process_are_not_searched_for_each_branch(compiled, start, tmp_path):
    branches = [(start + source, start + target) for source in range(50) for target in range(50)]
    libraries = b"".join(library(2 * BASE + 4096 * number) for number in range(200_000))
    recording = recording_of(compiled.plain, branches, then=libraries)
    with cpu_limit(30):
        assert transfers_in(recording, compiled.plain, tmp_path) == dict.fromkeys(branches, 1)


def test_events_whose_ids_outweigh_the_file_are_refused(tmp_path):
    """Each event claims the whole file as its list of ids."""
    count = 50_000
    size = 144 * count
    header = struct.pack("<8s6Q48x", b"PERFILE2", 104, 144, 104, size, 104 + size, 8)
    (tmp_path / "perf.data").write_bytes(header + struct.pack("<128xQQ", 104, size) * count + record(0, b""))
    with cpu_limit(30), pytest.raises(InputError, match="damaged"):
        perf_data.parse(tmp_path / "perf.data")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:60], "cut short or damaged"),
        (lambda data: data[:8] + struct.pack("<Q", 16) + data[16:], "pipe"),
        (lambda data: data.replace(struct.pack("<Q", 2083), struct.pack("<Q", 35)), "no branch records"),
    ],
)
def test_a_bad_recording_names_the_cause(compiled, tmp_path, damage, message):
    (tmp_path / "perf.data").write_bytes(damage(recording_of(compiled.plain, [])))
    with pytest.raises(InputError, match=message):
        perf_data.read(tmp_path / "perf.data", compiled.plain)


def test_a_recording_of_another_build_is_stale(compiled, tmp_path):
    plain = binary.read(compiled.plain, Deadline())
    one, two = (function.blocks[0].address for function in plain.functions[:2])
    (tmp_path / "other").write_bytes(recording_of(compiled.plain, [(one, two)], build_id=b"\xab" * 20))
    with pytest.raises(InputError, match=r"stale.*copy \(abab"):
        perf_data.read(tmp_path / "other", compiled.plain)
    (tmp_path / "moved").write_bytes(recording_of(compiled.plain, [(one, two + 1)]))
    with pytest.raises(InputError, match=r"stale.*no block begins"):
        graph_of(plain, [perf_data.read(tmp_path / "moved", compiled.plain)])


FAKE_PERF = """#!/bin/sh
out=$6; shift 7
cycles=$("$@")
printf '# started\\n\\n%s,,cpu_core/cycles:u/,1,100\\n<not counted>,,cpu_atom/cycles:u/,0,0\\n' "${cycles:-1}" > "$out"
printf '%s,,stalled-cycles-frontend:u,1,100\\n<not supported>,,iTLB-load-misses:u,0,100\\n' 50 >> "$out"
"""


def test_cycles_are_compared_where_there_are_counters(tmp_path, monkeypatch, request):
    for name, text in {"perf": FAKE_PERF, "old": "#!/bin/sh\necho 1000", "new": "#!/bin/sh\necho 900"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    perf.has_counters.cache_clear()
    request.addfinalizer(perf.has_counters.cache_clear)
    found = timing.compare(tmp_path / "old", tmp_path / "new", Workload("none"), Deadline(), is_brief=True)
    assert (found.clock, found.gain_low, found.gain_high) == ("cycles", pytest.approx(0.1), pytest.approx(0.1))
    assert dict(found.counters_after) == {"cycles": 900, "stalled-cycles-frontend": 50}
