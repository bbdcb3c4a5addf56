"""What a `virtual_gpu_test` tells Bazel. The rules and PyTorch are tested by the examples in kernels/."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from kernvet.cli.bazel_virtual_gpu import Spec
from support.virtual import python, write

FILES = {
    "XML_OUTPUT_FILE": "test.xml",
    "TEST_SHARD_STATUS_FILE": "shard_status",
    "TEST_PREMATURE_EXIT_FILE": "premature",
    "TEST_UNDECLARED_OUTPUTS_DIR": "testlogs/k/t.sm_80/test.outputs",
}
# The driver's API is the quickest way to a launch.
KERNELS = '''
    import ctypes, os

    PTX = b"""
    .version 8.0
    .target sm_80
    .address_size 64
    .visible .entry store(.param .u64 p) {
      .reg .b64 %p;
      ld.param.u64 %p, [p];
      st.global.u32 [%p], 1;
      ret;
    }
    .visible .entry spin(.param .u64 p) {
      .reg .b64 %n;
      .reg .pred %more;
      ld.param.u64 %n, [p];
    again:
      sub.u64 %n, %n, 1;
      setp.ne.u64 %more, %n, 0;
      @%more bra again;
      ret;
    }"""

    def launch(name, offset=0):
        cuda = ctypes.CDLL(os.environ["CUDA_HOME"] + "/lib64/libcuda.so.1")
        module, function, memory = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
        cuda.cuInit(0)
        cuda.cuModuleLoadData(ctypes.byref(module), PTX)
        cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
        cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4))
        memory.value += offset
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
        zero, one = ctypes.c_uint64(0), ctypes.c_uint64(1)
        cuda.cuLaunchKernel(function, *[one] * 6, zero, zero, parameters, zero)
        cuda.cuCtxSynchronize()
'''
BODIES = {
    "right": "launch('store')",
    "overrun": "launch('store', 4)",
    "endless": "launch('spin')",
    "host": "assert sum([1, 2]) == 3",
    "wrong": "launch('store'); assert 1 == 2",
    "skipped": "pytest.skip('no such GPU')",
    "exits": "launch('store'); os._exit(0)",
}
PROGRAM = """
    #include <cstdlib>
    __global__ void store(int* p) { p[threadIdx.x] = VALUE; }
    int main(int, char** argv) {
      int* p;
      cudaMalloc(&p, 4 * sizeof(int));
      if (int threads = atoi(argv[1])) store<<<1, threads>>>(p);
      cudaDeviceSynchronize();
      return atoi(argv[2]);
    }
"""


class Result(NamedTuple):
    status: int
    printed: str
    # By name, `passed`, `failure`, `error` or `skipped`.
    cases: dict

    def named(self, start):
        return {name: outcome for name, outcome in self.cases.items() if name.startswith(start)}


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    # One for all, so that the toolkit is laid out once.
    monkeypatch.setenv("TEST_TMPDIR", str(tmp_path_factory.getbasetemp()))

    def run(spec, *arguments, **variables):
        (tmp_path / "spec.json").write_text(json.dumps(spec))
        for name, value in ({name: tmp_path / file for name, file in FILES.items()} | variables).items():
            monkeypatch.setenv(name, str(value))
        flags = "--spec=spec.json", "--arch=sm_80", "--label=//k:t.sm_80"
        done = python(tmp_path, "-m", "kernvet.cli.bazel_virtual_gpu", *flags, *arguments)
        assert (tmp_path / "shard_status").exists() and not (tmp_path / "premature").exists(), done.stderr
        cases = {
            case.get("name"): next((each.tag for each in case if not each.tag.startswith("system")), "passed")
            for case in ElementTree.parse(tmp_path / "test.xml").iter("testcase")
        }
        assert bool(done.returncode) == bool({"failure", "error"} & set(cases.values())), done.stdout
        return Result(done.returncode, done.stdout + done.stderr, cases)

    return run


@pytest.fixture
def tests(tmp_path):
    def tests(*names, **more):
        functions = "".join(f"def test_{at}_{name}():\n    {BODIES[name]}\n" for at, name in enumerate(names))
        text = f"import os, pytest\nfrom launcher import launch\n{functions}"
        write(tmp_path, {"k/test_k.py": text, "library/launcher.py": KERNELS})
        return {"tests": ["k/test_k.py"], "imports": ["library"], **more}

    return tests


def test_a_pass_has_a_case_for_each_test_and_kernel(run, tests, tmp_path):
    result = run(tests("right", "skipped"))
    assert result.cases == {"test_0_right": "passed", "test_1_skipped": "skipped", "store": "passed"}, result.printed
    report = json.loads(Path(os.environ["TEST_UNDECLARED_OUTPUTS_DIR"], "report.json").read_text())
    assert (report["kernel"], report["ok"], report["launches"]["run"]) == ("//k:t.sm_80", True, 1)


def test_a_finding_names_its_reproducer_where_bazel_will_put_it(run, tests, tmp_path):
    result = run(tests("right", "overrun", "wrong"))
    assert result.named("test") == {"test_0_right": "passed", "test_1_overrun": "failure", "test_2_wrong": "failure"}
    for text in (result.printed, (tmp_path / "test.xml").read_text()):
        folders = set(re.findall(r"kernvet replay ([\w./-]+)", text))
        assert folders == {"bazel-testlogs/k/t.sm_80/test.outputs/out_of_bounds_write"}
    replay = python(tmp_path, "-m", "kernvet", "replay", folders.pop().removeprefix("bazel-"))
    assert replay.returncode == 1 and "out_of_bounds_write" in replay.stdout


@pytest.mark.parametrize(
    ("names", "status", "words"),
    [
        (["skipped"], 3, "Every test was skipped"),
        (["host", "skipped"], 3, "No kernel was launched"),
        ([], 1, "pytest found no test"),
        (["exits"], 1, "left no results"),
    ],
)
def test_nothing_checked_is_no_pass(run, tests, names, status, words):
    result = run(tests(*names))
    assert result.status == status and words in result.printed, result.printed


def test_a_filter_chooses_tests_and_must_match_one(run, tests):
    spec = tests("right", "wrong", known_findings={"race": "in a test that is not chosen"})
    assert run(spec, TESTBRIDGE_TEST_ONLY="right").cases == {"test_0_right": "passed", "store": "passed"}
    assert "`absent` matches no test" in run(spec, TESTBRIDGE_TEST_ONLY="absent").printed


def test_the_first_shard_looks_in_the_others_for_a_launch_and_a_known_finding(run, tests):
    spec = tests("host", "overrun", known_findings={"out_of_bounds_write": "on purpose"})
    shards = [run(spec, TEST_SHARD_INDEX=index, TEST_TOTAL_SHARDS=3) for index in range(3)]
    assert [shard.status for shard in shards] == [0, 0, 0]
    assert [list(shard.named("test")) for shard in shards] == [["test_0_host"], ["test_1_overrun"], []]


def test_shards_that_launch_nothing_fail_once(run, tests):
    result = run(tests("host", "host"), TEST_SHARD_INDEX=0, TEST_TOTAL_SHARDS=2)
    assert result.status == 3 and "No kernel was launched" in result.printed


def test_a_known_finding_that_is_gone_fails(run, tests):
    result = run(tests("right", known_findings={"race": "mended", "crash flaky": "rare", "sm_90: race": "not here"}))
    assert result.status == 1 and result.printed.count("did not occur") == 1 and '"race"' in result.printed


def test_a_known_finding_may_hold_for_one_gpu():
    spec = Spec(known_findings={"sm_90: race at k.cu:2": "a", "crash at k.cu:3": "b"})
    assert [each.key for each in spec.known_on("sm_90")] == ["race at k.cu:2", "crash at k.cu:3"]
    assert [each.key for each in spec.known_on("sm_80")] == ["crash at k.cu:3"]


def test_only_seconds_makes_a_slow_test_a_skip(run, tests):
    result = run(tests("endless", "right", seconds=4))
    assert (result.status, result.named("test")) == (0, {"test_0_endless": "skipped", "test_1_right": "passed"})
    result = run(tests("right", "endless"), TEST_TIMEOUT=16)
    assert result.status == 3 and "UNKNOWN" in result.printed, result.printed


def test_arguments_go_to_pytest_and_only_declared_settings_are_read(run, tests, tmp_path):
    write(tmp_path, {"k/pytest.ini": "[pytest]\npython_functions = *_right", "pyproject.toml": "[project]"})
    result = run(tests("right", "wrong", "right"), "-n", "2")
    assert result.named("test") == {"test_0_right": "passed", "test_2_right": "passed"}, result.printed
    assert "2 launches run" in result.printed


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["5", "0"], 1, "k/main.cu:2"),
        (["4", "7"], 1, "exited with status 7"),
        (["0", "0"], 3, "No kernel was launched"),
    ],
)
def test_a_program_fails_by_a_finding_by_its_status_or_by_launching_nothing(run, tmp_path, arguments, status, words):
    write(tmp_path, {"k/main.cu": PROGRAM})
    result = run({"sources": ["k/main.cu"], "copts": ["-DVALUE=1"]}, *arguments)
    assert result.status == status and words in result.printed, result.printed


def test_a_program_that_does_not_build_shows_the_compilers_words(run, tmp_path):
    write(tmp_path, {"k/main.cu": PROGRAM})
    result = run({"sources": ["k/main.cu"]})
    assert result.cases == {"set-up": "error"} and '"VALUE" is undefined' in result.printed
