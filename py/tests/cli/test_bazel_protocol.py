import json
import os
import signal
import time
from xml.etree import ElementTree

import pytest
from google.protobuf import json_format

import kernvet
from kernvet import frontends
from kernvet.cli import bazel_compile, bazel_protocol, bazel_test, warm_cache
from kernvet.frontends import artifacts
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.serialize import to_spec
from kernvet.support.errors import NoDevice
from kernvet.support.workers import Crashed
from support.declarations import declared, failed, finding, script_checks

FILES = {
    "XML_OUTPUT_FILE": "test.xml",
    "TEST_SHARD_STATUS_FILE": "shard_status",
    "TEST_PREMATURE_EXIT_FILE": "premature",
    "TEST_INFRASTRUCTURE_FAILURE_FILE": "infrastructure",
    "TEST_WARNINGS_OUTPUT_FILE": "warnings",
    "TEST_UNDECLARED_OUTPUTS_DIR": "testlogs/k/mm.fuzz_x86/run_2_of_3/test.outputs",
}
OTHERS = ("TEST_SHARD_INDEX", "TEST_TOTAL_SHARDS", "TESTBRIDGE_TEST_ONLY", "TEST_RANDOM_SEED", "TEST_TIMEOUT")


@pytest.fixture(autouse=True)
def bazel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for variable, name in FILES.items():
        monkeypatch.setenv(variable, str(tmp_path / name))
    for variable in OTHERS:
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "k.json").write_text(json_format.MessageToJson(to_spec(declared(sizes={"n": [1, 2, 3]}))))
    yield
    artifacts.use(None)


@pytest.fixture
def run_test(monkeypatch, tmp_path):
    def run(answers, executor="x86", **environment):
        for variable, value in environment.items():
            monkeypatch.setenv(variable, str(value))
        run.calls = script_checks(monkeypatch, answers)
        status = bazel_test.main(["--spec=k.json", "--check=fuzz", f"--executor={executor}", "--label=//k:mm.fuzz_x86"])
        return status, {case.get("name"): case[0].tag for case in ElementTree.parse("test.xml").iter("testcase")}

    return run


def test_a_pass_leaves_just_the_expected_files(run_test, tmp_path):
    assert run_test({}) == (0, dict.fromkeys(["n=1", "n=2", "n=3"], "system-out"))
    written = sorted(path.name for path in tmp_path.rglob("*") if path.is_file())
    assert written == ["k.json", "report.html", "report.json", "shard_status", "test.xml"]


def test_the_replay_path_is_the_one_that_the_user_will_see(run_test, tmp_path, capsys):
    status, cases = run_test({2: lambda settings: failed(finding(reproducer=str(settings.out / "race")))})
    seen = "bazel-testlogs/k/mm.fuzz_x86/run_2_of_3/test.outputs/race"
    report = json.loads((tmp_path / FILES["TEST_UNDECLARED_OUTPUTS_DIR"] / "report.json").read_text())
    assert (status, cases["n=2"]) == (1, "failure")
    assert f"replay: kernvet replay {seen}\n" in capsys.readouterr().out
    assert report["findings"][0]["reproducer"] == report["cases"][1]["findings"][0]["reproducer"] == seen


def test_so_is_the_path_of_a_layout_profile(run_test, capsys):
    run_test({1: lambda settings: CaseResult(verdict="passed", layout={"summary": [f"see {settings.out}/cc.txt"]})})
    assert "see bazel-testlogs/k/mm.fuzz_x86/run_2_of_3/test.outputs/cc.txt" in capsys.readouterr().out


def test_where_outputs_are_elsewhere_the_label_gives_the_path(monkeypatch):
    for variable, value in {
        "TEST_UNDECLARED_OUTPUTS_DIR": "/o",
        "TEST_TOTAL_SHARDS": "2",
        "TEST_SHARD_INDEX": "1",
    }.items():
        monkeypatch.setenv(variable, value)
    assert str(bazel_protocol.outputs_as_seen("//a/b:c")) == "bazel-testlogs/a/b/c/shard_2_of_2/test.outputs"


def test_shards_filters_and_seeds(run_test):
    environment = {"TESTBRIDGE_TEST_ONLY": "-n=1", "TEST_TOTAL_SHARDS": 2, "TEST_SHARD_INDEX": 1, "TEST_RANDOM_SEED": 7}
    assert run_test({}, **environment) == (0, {"n=3": "system-out"})
    assert run_test.calls[0][1].seed == 7


def test_a_filter_that_matches_nothing_fails(run_test):
    assert run_test({}, TESTBRIDGE_TEST_ONLY="n=9") == (2, {"set-up": "error"})


@pytest.mark.parametrize("limit", [1, 10, 60, 3600])
def test_we_stop_before_bazel_does(monkeypatch, limit):
    monkeypatch.setenv("TEST_TIMEOUT", str(limit))
    stop, cut_off = bazel_protocol.time_limits()
    assert limit / 2 <= stop < cut_off < limit


def test_the_time_that_starting_took_is_not_spent_twice(monkeypatch):
    monkeypatch.setenv("TEST_TIMEOUT", "60")
    monkeypatch.setenv("KERNVET_STARTED", str(int(time.time()) - 20))
    assert bazel_protocol.time_limits()[1] < 40


def test_a_check_that_ignores_its_deadline_is_cut_off_and_reported(run_test):
    def hang(settings):
        while True:
            signal.pause()

    assert run_test({1: hang}, TEST_TIMEOUT=2) == (3, dict.fromkeys(["n=1", "n=2", "n=3"], "failure"))


def test_warnings_reach_bazel(run_test, tmp_path):
    assert run_test({1: CaseResult(verdict="passed", warnings=[finding("special_value")])})[0] == 0
    assert "special_value on y" in (tmp_path / "warnings").read_text()


def test_the_file_that_reveals_an_early_exit_exists_while_checks_run(run_test):
    present = []
    run_test({2: lambda settings: present.append(os.path.exists("premature")) or CaseResult(verdict="passed")})
    assert present == [True]


def test_our_faults_are_infrastructure_failures_and_the_users_are_not(run_test, tmp_path, capsys):
    assert run_test({1: kernvet.InputError("syntax error", "k.cu:3")}) == (2, {"set-up": "error"})
    assert not os.path.exists("infrastructure")
    assert run_test({1: KeyError("oops")}) == (4, {"set-up": "error"})
    assert "internal error: KeyError" in (tmp_path / "infrastructure").read_text()
    assert "Traceback" not in str(capsys.readouterr())


def test_a_missing_device_is_an_infrastructure_failure(run_test):
    assert run_test({1: NoDevice("there is no GPU")}, executor="gpu") == (2, {"set-up": "error"})
    assert os.path.exists("infrastructure")


def test_a_missing_executor_never_falls_back(run_test):
    assert run_test({}, executor="npu") == (2, {"set-up": "error"})
    assert os.path.exists("infrastructure")


@pytest.mark.parametrize(
    ("error", "status"),
    [(kernvet.Unsupported("tex"), 0), (Crashed("the compiler died"), 0), (kernvet.InputError("syntax error"), 2)],
)
def test_only_bad_input_fails_the_build_action(monkeypatch, error, status):
    def precompile(kernel, case):
        raise error

    monkeypatch.setattr(frontends, "precompile", precompile)
    assert bazel_compile.main(["--spec=k.json", "--out=artifacts"]) == status


def test_the_cache_is_warmed_with_every_compiled_loop_and_nothing_heavier():
    modules = warm_cache.compiled_modules()
    assert "kernvet.values.fused" in modules
    assert "kernvet.spec.sizes" not in modules


def test_the_loops_sources_leave_out_what_only_a_package_imports(tmp_path):
    warm_cache.extract(tmp_path / "kernvet")
    assert (tmp_path / "kernvet/ptx/memory/shadow.py").stat().st_size
    assert not (tmp_path / "kernvet/ptx/__init__.py").stat().st_size
    assert not (tmp_path / "kernvet/ptx/parse/parser.py").exists()
