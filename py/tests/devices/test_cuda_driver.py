"""The gpu executor, against a mock of the CUDA driver."""

import fcntl
import re
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import executors, frontends, ptx
from kernvet.executors.devices import cuda
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.spec.sizes import cases
from kernvet.support import workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, NoDevice, Undecided, Unsupported
from support.mock_gpu import mock_gpu  # noqa: F401

pytestmark = pytest.mark.usefixtures("mock_gpu")

SOURCE = Path(__file__).parents[3] / "testdata" / "devices" / "kernels.cu"
FAULTS = re.search(r"enum Fault { (.*) }", SOURCE.read_text())[1].split(", ")
X = np.arange(1, 33, dtype=np.float32)


def declare(fault="NONE", entry="doubles", y="y: out f32[32]", **attributes):
    args = [y, "x: in f32[32]", f"fault: s32 = {FAULTS.index(fault)}"]
    return kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args, grid=[1], block=[32], **attributes)


def load(kernel):
    return frontends.load(kernel, cases(kernel)[0])


def execute(kernel):
    return executors.execute(load(kernel), {"x": X}, Deadline.after(300), "gpu")


def test_structs_views_scalars_constants_and_much_shared_memory_reach_the_kernel():
    scaling = "scaling: {x: in f32[32] strides(2) offset(3), factor: f32, n: s32 = 30}"
    args = ["y: out f32[32] = 7", scaling, "step: s16 = -2", "offsets: in f32[2]"]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry="with_everything", args=args, grid=1, block=32, shared_bytes=65536)
    inputs = {"scaling.x": X, "scaling.factor": 0.5, "offsets": np.array([10, 20], np.float32)}
    expected = [*(0.5 * X + [8, 18] * 16)[:30], 7, 7]
    assert kernvet.run(kernel, inputs, executor="gpu")["y"].tolist() == expected


def test_a_kernel_runs_in_place():
    assert kernvet.run(declare(y="y: out f32[32] aliases x"), {"x": X}, executor="gpu")["y"].tolist() == list(2 * X)


def test_fuzzing_passes_a_right_kernel_and_names_the_device():
    report = kernvet.fuzz(declare(), reference=lambda x: 2 * x, executor="gpu")
    assert report.verdict == "passed"
    assert "Mock GPU (sm_90), driver for CUDA 13.2" in report.to_json()


def test_fuzzing_fails_a_wrong_kernel():
    report = kernvet.fuzz(declare("WRONG"), reference=lambda x: 2 * x, executor="gpu")
    assert [finding.kind for finding in report.findings] == ["wrong_value"]


@pytest.mark.parametrize(
    ("fault", "kind", "on_the_gpu", "line"),
    [
        ("OVERRUN", "out_of_bounds_write", "write of y[32]", 24),
        ("ONE_SHORT", "unwritten_output", "y[31] is never written", 23),
        ("WRITES_INPUT", "input_modified", "x[0] is written", 25),
        ("READS_OUTPUT", "uninitialized_read", "y[0] depends on memory", 22),
        ("READS_PAST", "out_of_bounds_read", "y[31] depends on memory", 22),
        ("WILD", "out_of_bounds_write", "far outside every buffer", 26),
        ("MISALIGNED", "misaligned_access", "a misaligned access", 27),
    ],
)
def test_a_fault_is_seen_on_the_gpu_and_given_its_line(fault, kind, on_the_gpu, line):
    finding = execute(declare(fault)).faults[0]
    assert finding.kind == kind
    assert on_the_gpu in finding.details[-1]
    assert line in [site.line for site in finding.sites]


def test_a_hang_costs_only_its_own_run(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cuda, "_ENDLESS_SECONDS", 0.5)
        assert [fault.kind for fault in execute(declare(entry="hangs")).faults] == ["timeout"]
    assert execute(declare()).outputs["y"].tolist() == list(2 * X)


def test_launches_are_timed_between_events():
    short = load(declare())
    longer = PtxProgram(short.kernel, short.case, ptx.parse(short.module.text + " " * 1000, "long.ptx"), short.entry)
    seconds = executors.time_on_gpu([short, longer], {"x": X}, 3, Deadline.after(300))
    # The mock's clock counts a microsecond for each character of PTX.
    assert [second - first for first, second in seconds] == pytest.approx([0.001] * 3, rel=1e-3)


def at_version(version, folder, more=""):
    text = re.sub(r"\.version \S+", f".version {version}", load(declare()).module.text)
    (source := folder / "doubles.ptx").write_text(text + more)
    args = ["y: out f32[32]", "x: in f32[32]", "fault: s32 = 0"]
    return kernvet.ptx_kernel(src=source, entry="doubles", args=args, grid=[1], block=[32])


def test_ptx_from_a_compiler_newer_than_the_driver_runs_within_one_major_version(tmp_path):
    assert execute(at_version("9.9", tmp_path)).outputs["y"].tolist() == list(2 * X)
    with pytest.raises(NoDevice, match="older than the compiler"):
        execute(at_version("10.1", tmp_path))


def test_a_device_that_another_process_holds_is_waited_for(mock_gpu):  # noqa: F811
    execute(declare())
    (lock,) = mock_gpu.glob("kernvet-gpu-*.lock")
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(Undecided, match="waiting for another test"):
            executors.execute(load(declare()), {"x": X}, Deadline.after(0.2), "gpu")


def test_a_c_kernel_is_not_run_on_the_cpu_instead(tmp_path):
    (source := tmp_path / "one.c").write_text("void one(int* y) { *y = 1; }")
    with pytest.raises(Unsupported, match="the gpu executor cannot run"):
        kernvet.run(kernvet.cc_kernel(src=source, entry="one", args=["y: out s32[1]"]), {}, executor="gpu")


@pytest.mark.parametrize(
    ("errors", "error", "words"),
    [
        ("cuInit=100", NoDevice, "no GPU to use: cuInit gave CUDA_ERROR_NO_DEVICE"),
        ("cuModuleLoadDataEx=222", NoDevice, "older than the compiler"),
        ("cuModuleLoadDataEx=209", InputError, "Set `arch`"),
    ],
)
def test_a_failure_of_the_machine_is_no_verdict_and_has_no_excuse(monkeypatch, errors, error, words):
    monkeypatch.setenv("MOCK_CUDA_ERRORS", errors)
    workers.shared("cuda").close()
    with pytest.raises(error, match=words):
        kernvet.fuzz(declare(allow_unknown={"fuzz": "no reason"}), executor="gpu")


def test_the_compilers_own_error_is_not_hidden_by_trying_older_versions(tmp_path):
    with pytest.raises(InputError, match="INVALID_PTX: line 7: refused"):
        execute(at_version("9.9", tmp_path, "// refused"))


def test_a_kernel_beside_one_that_synchronises_its_grid_is_launched_plainly(monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_CUDA_ERRORS", "cuLaunchCooperativeKernel=720")
    workers.shared("cuda").close()
    other = ".entry other() { .reg .b32 r; mov.u32 r, %envreg2; ret; }"
    assert execute(at_version("9.0", tmp_path, other)).outputs["y"].tolist() == list(2 * X)


@pytest.mark.parametrize(("code", "words"), [(912, "cluster"), (721, "tensor memory")])
def test_a_bad_cluster_or_a_leak_is_the_kernels_fault(monkeypatch, code, words):
    monkeypatch.setenv("MOCK_CUDA_ERRORS", f"cuLaunchKernel={code}")
    workers.shared("cuda").close()
    assert words in execute(declare()).faults[0].message


def test_a_kernel_that_names_no_target_is_built_for_the_gpu(tmp_path):
    (source := tmp_path / "arch.cu").write_text("__global__ void arch(int* y) { *y = __CUDA_ARCH__; }")
    found = [
        kernvet.run(kernvet.cuda_kernel(source, "arch", ["y: out s32[1]"], grid=1, block=1, **more), {}, executor="gpu")
        for more in ({}, {"arch": "sm_80"}, {"copts": ["-arch=sm_86"]})
    ]
    assert [each["y"][0] for each in found] == [900, 800, 860]
