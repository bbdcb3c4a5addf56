"""A network is proved one segment at a time, and a wrong one never."""

from pathlib import Path

import pytest

import kernvet
from kernvet.api.checks import settings_for
from kernvet.api.driver import cases_of
from kernvet.prove import stepwise

pytest.importorskip("torch")

FOLDER = Path(__file__).parents[3] / "testdata/pytorch/kernelbench"
SOLUTIONS, PROBLEM = FOLDER / "network_solutions.py", FOLDER / "network_problem.py"

pytestmark = pytest.mark.usefixtures("one_worker")


@pytest.mark.parametrize("entry", ["ModelNew", "InPlace"])
def test_each_kernel_is_a_segment(entry):
    report = kernvet.check_solution(SOLUTIONS, PROBLEM, entry=entry)
    assert report.verdict == "proved" and "3 segments" in str(report)


@pytest.mark.parametrize("entry", ["ClampedOnce", "Swapped", "OtherEpsilon", "SometimesWrites"])
def test_a_wrong_network_is_not_proved(entry):
    kernel = kernvet.torch_kernel(SOLUTIONS, entry, reference=kernvet.torch_kernel(PROBLEM, "Model"))
    with pytest.raises(kernvet.Undecided, match="segment|share no"):
        stepwise.proof_of(kernel, cases_of(kernel, 0)[0], settings_for("x86", 0, 60, None))


def test_a_segment_that_fails_on_values_that_never_reach_it_is_no_finding(tmp_path):
    source = """import torch
class Model{}(torch.nn.Module):
    def forward(self, x): return {}
def get_inputs(): return [torch.randn(4)]
def get_init_inputs(): return []
"""
    (problem := tmp_path / "problem.py").write_text(source.format("", "(x * x).relu()"))
    (solution := tmp_path / "solution.py").write_text(source.format("New", "(x * x).abs()"))
    assert kernvet.check_solution(solution, problem).verdict == "proved"
