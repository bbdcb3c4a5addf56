"""Memory, streams and launches, with no framework above them."""

import gc
import resource
import struct
from pathlib import Path

import numpy as np
import pytest

from kernvet import ptx
from kernvet.support.deadlines import Deadline
from kernvet.virtual_gpu import operations, replaying
from kernvet.virtual_gpu.allocations import Space, View
from kernvet.virtual_gpu.journal import Event
from kernvet.virtual_gpu.operations import Ending, Launch
from kernvet.virtual_gpu.reporter import Interrupted
from support.virtual import device_in


def kernel(name, body):
    """`body` has the addresses of y[i] and x[i] in %y and %x, for each i below n, and x itself in %first."""
    return f"""
.visible .entry {name}(.param .u64 y, .param .u64 x, .param .u32 n) {{
  .reg .b32 %i, %t, %n, %v; .reg .b64 %x, %y, %o, %first; .reg .pred %p;
  mov.u32 %i, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %i, %i, 32, %t;
  ld.param.u32 %n, [n]; setp.ge.u32 %p, %i, %n; @%p ret;
  ld.param.u64 %y, [y]; ld.param.u64 %first, [x]; mul.wide.u32 %o, %i, 4;
  add.u64 %y, %y, %o; add.u64 %x, %first, %o;
  {body}
  ret;
}}"""


BODIES = {
    "increment": "ld.global.u32 %v, [%x]; add.u32 %v, %v, 1; st.global.u32 [%y], %v;",
    "shift": "ld.global.u32 %v, [%x]; add.u32 %v, %v, 1; st.global.u32 [%y+4], %v;",
    "harmless": "ld.global.u32 %v, [%x]; and.b32 %v, %v, 0; st.global.u32 [%y+4], %v;",
    "discard": "ld.global.u32 %v, [%x]; and.b32 %v, %v, 0; st.global.u32 [%y], %v;",
    "accumulate": "ld.global.u32 %v, [%x]; red.global.add.u32 [%y], %v;",
    "indirect": "ld.global.u64 %x, [%first]; add.u64 %x, %x, %o; ld.global.u32 %v, [%x]; st.global.u32 [%x], %i;",
    "gather": "ld.global.u32 %v, [%x]; mad.wide.u32 %y, %v, 4, %y; st.global.u32 [%y], 1;",
    "constant": "ld.const.u32 %v, [factor]; st.global.u32 [%y], %v;",
    "count": "atom.global.add.u32 %v, [calls], 1; st.global.u32 [%y], %v;",
    "slow": "again: add.u32 %n, %n, 1; st.global.u32 [%y], %n; setp.ne.u32 %p, %n, 0; @%p bra again;",
}
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n.global .u32 calls = 5; .const .u32 factor;"
MODULE = ptx.parse(HEADER + "".join(kernel(*each) for each in BODIES.items()), "k.ptx")


class Gpu:
    def __init__(self, folder, **settings):
        self.device, self.reader = device_in(folder, **settings)

    def empty(self, cells):
        return self.device.memory.allocate(4 * cells, "cudaMalloc")

    def view(self, allocation, cells=None, first=0):
        return self.device.memory.view(allocation.address + 4 * first, (4 * cells if cells else allocation.size,))

    def given(self, values, dtype=np.uint32):
        host = np.array(values, dtype)
        allocation = self.empty(host.nbytes // 4)
        source = View(None, host.ctypes.data, (host.nbytes,), (1,))
        self.device.submit(operations.copy("cudaMemcpy", self.view(allocation), source))
        return allocation

    def fetch(self, allocation, cells=None, stream=None):
        host = np.zeros(cells or allocation.size // 4, np.uint32)
        target = View(None, host.ctypes.data, (host.nbytes,), (1,))
        self.device.submit(operations.copy("cudaMemcpy", target, self.view(allocation, cells)), stream)
        return host.tolist()

    def launch(self, entry, y, x, n, stream=None, first=0):
        parameters = struct.pack("Q", y.address + 4 * first), struct.pack("Q", x.address), struct.pack("I", n)
        launch = Launch(MODULE, entry, (-(-n // 32), 1, 1), (32, 1, 1), 0, parameters, ("y", "x", "n"))
        return self.device.submit(launch, stream)

    def findings(self):
        entries = self.reader.read()
        assert entries.refusals == []
        return entries.findings

    def only(self, kind):
        (finding,) = self.findings()
        assert finding.kind == kind, finding
        return finding


@pytest.fixture
def gpu(tmp_path):
    # Each device reserves an eighth of the address space.
    gc.collect()
    return Gpu(tmp_path)


def replayed(finding):
    return [each.kind for each in replaying.replay(Path(finding.reproducer), Deadline.after(60)).findings]


def test_a_launch_changes_memory_for_the_next(gpu):
    x, y = gpu.given(range(70)), gpu.empty(70)
    assert gpu.launch("increment", y, x, 70) is Ending.RAN
    gpu.launch("increment", y, y, 70)
    gpu.launch("increment", x, y, 35)
    assert gpu.fetch(y) == list(range(2, 72))
    assert gpu.fetch(x) == [*range(3, 38), *range(35, 70)]
    assert gpu.findings() == []


@pytest.mark.parametrize(
    ("x_cells", "y_cells", "kind"), [(9, 10, "out_of_bounds_read"), (10, 9, "out_of_bounds_write")]
)
def test_one_cell_past_an_allocation_is_found_and_replays(gpu, x_cells, y_cells, kind):
    y = gpu.empty(y_cells)
    assert gpu.launch("increment", y, gpu.given(range(x_cells)), 10) is Ending.RAN
    assert gpu.fetch(y, 9) == list(range(1, 10))
    finding = gpu.only(kind)
    assert list(finding.index) == [9]
    assert [site.role for site in finding.sites][1:] == ["launch", "allocation"]
    assert "self.device.submit(launch" not in finding.sites[1].text and "Launch(MODULE" in finding.sites[1].text
    assert replayed(finding) == [kind]


def test_a_test_ends_at_its_first_finding_unless_that_is_excused(tmp_path):
    gpu = Gpu(tmp_path, known_findings={"out_of_bounds_read at increment": "padded by the caller"})
    gpu.device.reporter.begin(is_test=True)
    assert gpu.launch("increment", gpu.empty(10), gpu.given(range(9)), 10) is Ending.RAN
    gpu.device.interrupt()
    assert gpu.launch("increment", gpu.empty(9), gpu.given(range(10)), 10) is Ending.FAULTED
    with pytest.raises(Interrupted, match="out_of_bounds_write"):
        gpu.device.interrupt()
    assert [finding.excuse for finding in gpu.findings()] == ["padded by the caller", ""]


def test_use_after_free_is_found_though_other_memory_was_allocated_since(gpu):
    x = gpu.given(range(8))
    gpu.device.memory.free(x)
    gpu.launch("increment", gpu.given(range(8)), x, 8)
    finding = gpu.only("use_after_free")
    assert finding.sites[-1].text == "gpu.device.memory.free(x)"
    assert replayed(finding) == ["use_after_free"]
    gpu.fetch(x)
    gpu.only("use_after_free")


def test_pointers_in_memory_are_followed(gpu):
    inner = gpu.given([9] * 4)
    table = gpu.given([inner.address], np.uint64)
    gpu.launch("indirect", table, table, 4)
    assert (gpu.fetch(inner), gpu.findings()) == ([0, 1, 2, 3], [])
    gpu.launch("indirect", table, table, 5)
    assert {finding.kind for finding in gpu.findings()} == {"out_of_bounds_read", "out_of_bounds_write"}


def test_a_variable_keeps_its_value(gpu):
    y = gpu.empty(1)
    for expected in (5, 6):
        gpu.launch("count", y, y, 1)
        assert gpu.fetch(y) == [expected]
    assert gpu.fetch(gpu.device.memory.variable(MODULE, MODULE.variables[0])) == [7]
    assert gpu.findings() == []


def test_an_unwritten_tail_matters_only_when_it_is_fetched(gpu):
    y, z = gpu.empty(10), gpu.empty(10)
    gpu.launch("increment", y, gpu.given(range(10)), 8)
    gpu.device.submit(operations.copy("cudaMemcpy", gpu.view(z), gpu.view(y)))
    assert (gpu.fetch(z, 8), gpu.findings()) == (list(range(1, 9)), [])
    gpu.fetch(z)
    finding = gpu.only("unwritten_output")
    assert (finding.case, finding.buffer) == ("increment", "y")
    assert replayed(finding) == ["unwritten_output"]


def test_unwritten_memory_is_followed_through_launches(gpu):
    x, y, z = gpu.empty(8), gpu.empty(8), gpu.empty(8)
    gpu.launch("increment", x, gpu.given(range(8)), 4)
    gpu.launch("increment", y, x, 8)
    gpu.launch("discard", z, y, 8)
    assert (gpu.fetch(z), gpu.fetch(y, 4), gpu.findings()) == ([0] * 8, [2, 3, 4, 5], [])
    gpu.launch("increment", z, y, 8)
    gpu.fetch(z)
    assert replayed(gpu.only("uninitialized_read")) == ["uninitialized_read"]


def test_an_atomic_needs_its_cell_written(gpu):
    x, y, cleared = gpu.given([1] * 4), gpu.empty(4), gpu.empty(4)
    gpu.device.submit(operations.fill("cudaMemset", gpu.view(cleared), b"\0"))
    gpu.launch("accumulate", cleared, x, 4)
    assert (gpu.fetch(cleared), gpu.findings()) == ([1] * 4, [])
    gpu.launch("accumulate", y, x, 4)
    gpu.fetch(y)
    gpu.only("uninitialized_read")


def test_an_unwritten_index_is_found_at_once(gpu):
    gpu.launch("gather", gpu.given([0] * 4), gpu.empty(4), 4)
    assert "steers" in gpu.only("uninitialized_read").message


def test_managed_memory_counts_as_written(gpu):
    x, y = (gpu.device.memory.allocate(16, "cudaMallocManaged", Space.MANAGED) for _ in "xy")
    x.data[0] = 4
    gpu.launch("increment", y, x, 4)
    assert (y.data.view(np.uint32).tolist(), gpu.findings()) == ([5, 1, 1, 1], [])


@pytest.mark.parametrize("wait", ["none", "event", "host", "blocking", "event before the work"])
def test_a_stream_must_wait_for_its_producer(gpu, wait):
    streams, x, y = gpu.device.streams, gpu.given(range(8)), gpu.empty(8)
    streams.synchronize()
    side = streams.create(is_blocking=wait == "blocking")
    early = streams.record(side)
    gpu.launch("increment", y, x, 8, side)
    if wait.startswith("event"):
        streams.wait(streams.default, streams.record(side) if wait == "event" else early)
    elif wait == "host":
        streams.synchronize(side)
    gpu.fetch(y)
    assert [each.kind for each in gpu.findings()] == ["race"] * (wait in ("none", "event before the work"))


def test_streams_may_share_an_input_and_halves_of_an_output(gpu):
    streams, x, y = gpu.device.streams, gpu.given(range(8)), gpu.empty(16)
    streams.synchronize()
    first, second = streams.create(), streams.create()
    gpu.launch("increment", y, x, 8, first)
    gpu.launch("increment", y, x, 8, second, first=8)
    assert gpu.findings() == []
    gpu.launch("discard", x, gpu.given([0]), 1)
    assert "increment reads it" in gpu.only("race").details[0]


def test_a_read_before_the_second_stream_was_made_still_counts(gpu):
    x = gpu.given(range(8))
    gpu.device.streams.synchronize()
    gpu.launch("increment", gpu.empty(8), x, 8)
    gpu.device.submit(operations.fill("cudaMemsetAsync", gpu.view(x, 1, 5), b"\0"), gpu.device.streams.create())
    gpu.only("race")


def test_a_launch_beyond_the_budget_is_skipped_and_leaves_no_false_finding(tmp_path):
    gpu = Gpu(tmp_path, seconds=0.2)
    y = gpu.empty(1)
    assert gpu.launch("slow", y, y, 1) is Ending.NOT_RUN
    gpu.fetch(y)
    entries = gpu.reader.read()
    assert (entries.findings, [each[:2] for each in entries.refusals]) == ([], [(Event.SKIPPED, "slow")])


def test_captured_work_does_not_run(gpu):
    y, stream = gpu.given([3]), gpu.device.streams.create(is_blocking=True)
    stream.capture = graph = []
    gpu.launch("increment", y, y, 1, stream)
    stream.capture = None
    assert gpu.fetch(y) == [3]
    for work in graph * 2:
        gpu.device.submit(work, stream)
    assert (gpu.fetch(y), gpu.findings()) == ([5], [])


def test_a_launch_costs_what_it_touches_of_a_huge_allocation(gpu):
    y, last = gpu.empty(1 << 34), (1 << 34) - 1
    gpu.device.streams.create()
    for _ in range(2):
        gpu.launch("increment", y, gpu.given([1]), 1, first=last)
    assert (y.data[-4], gpu.findings()) == (2, [])
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 4 << 20


def test_a_launch_that_is_given_up_leaves_memory_as_it_was(tmp_path):
    gpu = Gpu(tmp_path, seconds=0.1)
    y = gpu.given([7])
    gpu.launch("slow", y, y, 1)
    assert gpu.fetch(y) == [7]


def test_runs_that_confirm_a_race_are_taken_back(gpu):
    y = gpu.given([10] * 2000)
    gpu.launch("harmless", y, y, 1999)
    assert (gpu.fetch(y), gpu.findings()) == ([10] + [0] * 1999, [])
    y = gpu.given([10] * 2000)
    assert gpu.launch("shift", y, y, 1999) is Ending.RAN
    assert min(gpu.fetch(y)[1:]) == 11
    assert replayed(gpu.only("race")) == ["race"]


def test_an_excused_stray_read_leaves_the_other_checks_on(tmp_path):
    gpu = Gpu(tmp_path, known_findings={"out_of_bounds_read": "padded"})
    gpu.launch("increment", y := gpu.empty(8), gpu.given([0]), 2)
    gpu.fetch(y)
    assert [each.kind for each in gpu.findings()] == ["out_of_bounds_read", "unwritten_output"]


def test_constant_memory_is_followed_across_launches(gpu):
    factor, y = gpu.device.memory.variable(MODULE, MODULE.variables[1]), gpu.empty(1)
    gpu.device.submit(operations.copy("cudaMemcpyToSymbol", gpu.view(factor), gpu.view(gpu.empty(1))))
    gpu.launch("constant", y, y, 1, gpu.device.streams.create())
    gpu.device.streams.synchronize()
    gpu.fetch(y)
    assert [each.kind for each in gpu.findings()] == ["race", "uninitialized_read"]
