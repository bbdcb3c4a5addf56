import os
import shutil
import time
from functools import partial

import pytest

import kernvet
from kernvet.api import parallel
from kernvet.fuzz import previews
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.support import cores
from kernvet.support.files import move_to_free_name

COPY = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 y, .param .u64 x) {
  .reg .b64 %rd<3>;
  .reg .b32 %r<2>;
  ld.param.u64 %rd1, [y];
  ld.param.u64 %rd2, [x];
  ld.global.u32 %r1, [%rd2];
  st.global.u32 [%rd1], %r1;
  ret;
}
"""
SOFTMAX = """
extern "C" __global__ void softmax(float* y, const float* x) {
  float peak = PEAK;
  y[threadIdx.x] = expf(x[threadIdx.x] - peak) / (expf(x[0] - peak) + expf(x[1] - peak));
}
"""


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(parallel, "_WORTH_A_CHILD_SECONDS", 0)
    monkeypatch.setattr(cores, "has_memory_for", lambda children: True)
    monkeypatch.setattr(cores, "idle", lambda: 1)


def wait_for(path):
    for _ in range(6000):
        if path.exists():
            return
        time.sleep(0.01)
    raise AssertionError("no child joined in")


def job(number, parent, signal, ending, share):
    """The first case lasts until a child has begun the second."""
    if number == 0:
        wait_for(signal)
    (draft := share.out / f".{number}").mkdir(parents=True)
    (draft / "case").write_text(str(number))
    saved = move_to_free_name(draft, share.out / "race")
    if os.getpid() != parent:
        signal.touch()
        if ending == "crash":
            os.abort()
    if ending == "error" and number:
        raise kernvet.InputError(f"case {number}")
    return CaseResult(name="here" if os.getpid() == parent else "child", findings=[Finding(reproducer=str(saved))])


def results(tmp_path, ending):
    jobs = [partial(job, number, os.getpid(), tmp_path / "signal", ending) for number in range(3)]
    return parallel.Cases(jobs, Settings(out=tmp_path / "out"), __name__, 2).results(lambda done: None)


@pytest.mark.parametrize(("ending", "second"), [("", "child"), ("crash", "here")])
def test_files_are_numbered_in_the_order_of_the_cases(tmp_path, ending, second):
    found, names = results(tmp_path, ending), ["race", "race-2", "race-3"]
    assert [each.name for each in found[:2]] == ["here", second]
    assert [each.findings[0].reproducer for each in found] == [str(tmp_path / "out" / name) for name in names]
    assert sorted(os.listdir(tmp_path / "out")) == names
    assert [(tmp_path / "out" / name / "case").read_text() for name in names] == ["0", "1", "2"]


def test_the_error_is_that_of_the_first_case_that_has_one(tmp_path):
    with pytest.raises(kernvet.InputError, match="case 1"):
        results(tmp_path, "error")


def leave_it_to_the_child(cases, first_unfinished):
    if cases._ours_alone:
        pytest.fail("the child gave a case back")
    time.sleep(0.01)


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv], ids=["fuzz", "equiv"])
def test_the_report_is_that_of_one_core(check, tmp_path, monkeypatch):
    def report(count):
        monkeypatch.setenv(cores.VARIABLE, count)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        message = check(kernel, out=tmp_path / "out").message
        for case in message.cases:
            case.seconds = 0
        return message, sorted(os.listdir(tmp_path / "out"))

    (source := tmp_path / "copy.ptx").write_text(COPY)
    args = ["y: out s32[n]", "x: in s32[n]"]
    kernel = kernvet.ptx_kernel(src=source, entry="copy", args=args, grid=1, block=1, sizes={"n": [1, 2, 3]})
    alone = report("1")
    monkeypatch.setattr(parallel.Cases, "_work", leave_it_to_the_child)
    assert report("2") == alone
    assert [case.verdict == "failed" for case in alone[0].cases] == [False, True, True]


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv], ids=["fuzz", "equiv"])
@pytest.mark.parametrize(("peak", "is_right"), [("fmaxf(x[0], x[1])", True), ("0", False)])
def test_previewed_draws_give_the_report_of_one_core(check, peak, is_right, tmp_path, monkeypatch):
    def report(count):
        monkeypatch.setenv(cores.VARIABLE, count)
        message = check(kernel).message
        message.cases[0].seconds = 0
        return message

    def noted(self, run, call):
        seen.append(received(self, run, call))
        return seen[-1]

    (source := tmp_path / "softmax.cu").write_text(SOFTMAX.replace("PEAK", peak))
    (reference := tmp_path / "softmax.py").write_text("import jax\ndef softmax(x): return jax.nn.softmax(x)")
    launch = {"args": ["y: out f32[2]", "x: in f32[2]"], "grid": 1, "block": 2}
    kernel = kernvet.cuda_kernel(source, "softmax", reference=kernvet.jax_kernel(reference, "softmax"), **launch)
    alone, seen, received = report("1"), [], previews.Previews._received
    monkeypatch.setattr(previews, "_DRAW_WORTH_A_CHILD_SECONDS", 0)
    monkeypatch.setattr(previews._Child, "is_ready", True)
    monkeypatch.setattr(previews.Previews, "_received", noted)
    assert report("2") == alone
    assert alone.ok == is_right
    assert all(seen) and (seen or not is_right)


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({}, 8),
        ({"PYTEST_XDIST_WORKER_COUNT": "3"}, 2),
        ({"PYTEST_XDIST_WORKER_COUNT": "9"}, 1),
        ({"TEST_TARGET": "//a"}, 1),
        ({"TEST_TARGET": "//a", cores.VARIABLE: "3"}, 3),
    ],
)
def test_only_the_granted_cores_are_used(monkeypatch, tmp_path, variables, count):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16))
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("750000 100000\n")
    assert cores.count() == count
