"""PyTorch on the virtual GPU, through pytest and through `kernvet exec`."""

import json
import re
import sys
from pathlib import Path

import pytest

from support.virtual import execute, pytest_on_gpu, write

pytest.importorskip("torch")

FAULTS = """
    import pytest, torch

    def test_fine():
        assert torch.ones(2, device="cuda").sum() == 2

    def test_unwritten():
        x = torch.empty(4, device="cuda")
        x[:3] = 0
        torch.testing.assert_close(x * 0, torch.zeros_like(x))

    def test_unwritten_index():
        torch.ones(4, device="cuda")[torch.empty(1, dtype=torch.long, device="cuda")]

    def test_unwritten_but_caught():
        try:
            torch.empty(1, device="cuda").cpu()
        except BaseException:
            pass

    @pytest.mark.xfail
    def test_unwritten_but_expected_to_fail():
        torch.empty(1, device="cuda").item()

    def test_missing_wait():
        x = torch.ones(4, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            x + 1

    @pytest.mark.parametrize("is_recorded", [False, True])
    def test_reuse(is_recorded):
        x, side = torch.ones(4, device="cuda"), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            y = x + 1
        if is_recorded:
            x.record_stream(side)
        del x
        torch.zeros(4, device="cuda")
        torch.cuda.synchronize()

    def test_after_a_leak():
        assert torch.zeros(4, device="cuda").sum() == 0

    def test_many_rows():
        x, side = torch.zeros(300, 4, device="cuda"), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            for row in x:
                row.fill_(1)
        x[0] + 1

    def test_pinned():
        x, host = torch.ones(4, device="cuda"), torch.zeros(4).pin_memory()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            host.copy_(x, non_blocking=True)
        host.to("cuda", non_blocking=True)

    def test_graph_of_a_freed_tensor():
        x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x + 1
        x = torch.zeros(4, device="cuda")
        graph.replay()

    @pytest.fixture(scope="module")
    def large():
        test_too_large()

    @pytest.mark.parametrize("turn", [1, 2])
    def test_with_a_large_fixture(large, turn):
        pass

    def test_fails_before_it_is_too_large():
        try:
            assert 1 == 2
        finally:
            test_too_large()

    def test_too_large():
        x = torch.zeros(1, 1, device="cuda").expand(100_000, 100_000)
        x @ x

    def test_not_modelled():
        torch.cuda.current_blas_handle()

    def test_excused():
        torch.empty(1, device="cuda").item()  # excused

    def test_its_own_failure():
        unused = torch.empty(1, device="cuda")
        assert unused is None
"""


def test_the_device_behaves_like_cuda(tmp_path):
    done = pytest_on_gpu(tmp_path, "--kernvet-gpu=sm_86", str(Path(__file__).with_name("on_device_pytorch.py")))
    assert done.returncode == 0 and " skipped in" not in done.stdout, done.stdout


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """By test, its outcome and its text; and all that pytest printed."""
    folder = tmp_path_factory.mktemp("faults")
    line = next(at for at, text in enumerate(FAULTS.splitlines()) if "# excused" in text)
    known = f'[known_findings]\n"uninitialized_read at test_faults.py:{line}" = "on purpose"'
    write(folder, {"test_faults.py": FAULTS, "kernvet.toml": known})
    done = pytest_on_gpu(folder, "--kernvet-gpu=sm_80", "--kernvet-out=out", "-v", "-rs")
    outcomes = dict(re.findall(r"::test_(\S+) ([A-Z]+)", done.stdout))
    texts = dict(re.findall(r"(?s)_ test_(\S+) _+\n(.*?)(?=\n__|\n==)", done.stdout))
    return outcomes, texts, done.stdout, json.loads((folder / "out/report.json").read_text())


@pytest.mark.parametrize("name", ["fine", "reuse[True]", "after_a_leak", "excused"])
def test_right_and_excused_tests_pass(faults, name):
    assert faults[0][name] == "PASSED"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unwritten", ["uninitialized_read", 'x = torch.empty(4, device="cuda")', "assert_close"]),
        ("unwritten_index", ["decides the result of aten::index"]),
        ("unwritten_but_caught", ["reaches the host"]),
        ("unwritten_but_expected_to_fail", ["uninitialized_read"]),
        ("missing_wait", ["race", "x = torch.ones(4", "x + 1"]),
        ("reuse[False]", ["race", "record_stream"]),
        ("many_rows", ["race", "row.fill_(1)"]),
        ("pinned", ["race"]),
        ("graph_of_a_freed_tensor", ["use_after_free"]),
        ("fails_before_it_is_too_large", ["1 == 2"]),
        ("not_modelled", ["UNSUPPORTED", "getCurrentBlasHandle"]),
        ("its_own_failure", ["assert tensor("]),
    ],
)
def test_a_fault_fails_its_test_and_names_its_lines(faults, name, words):
    outcomes, texts, *_ = faults
    assert outcomes[name] == "FAILED"
    assert [word for word in words if word not in texts[name]] == [], texts[name]


def test_work_beyond_the_budget_skips_and_is_counted(faults):
    outcomes, _, printed, report = faults
    assert outcomes["too_large"] == "SKIPPED" and "aten::mm is beyond the budget" in printed
    assert outcomes["with_a_large_fixture[1]"] == outcomes["with_a_large_fixture[2]"] == "SKIPPED"
    assert "0 launches run, 3 skipped, 1 unsupported; 1 known finding excused" in printed
    assert report["launches"]["skipped"] == 3


def test_a_script_goes_on_after_a_finding(tmp_path):
    write(tmp_path, {"run.py": "import torch\nprint(torch.empty(2, device='cuda').sum().item())\nprint('the end')"})
    status, report, printed = execute(tmp_path, sys.executable, "run.py")
    assert (status, [each["kind"] for each in report["findings"]]) == (1, ["uninitialized_read"])
    assert "the end" in printed
