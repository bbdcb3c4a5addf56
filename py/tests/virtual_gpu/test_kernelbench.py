"""KernelBench's solutions and problems, and PyTorch functions on the command line."""

import json
import re
import shutil
from pathlib import Path

import pytest

import kernvet
from kernvet.cli.commands import dispatch
from kernvet.support.errors import Undecided

pytest.importorskip("torch")

FOLDER = Path(__file__).parents[3] / "testdata/pytorch"
SOLUTIONS, PROBLEM = FOLDER / "kernelbench/solutions.py", FOLDER / "kernelbench/problem.py"
LINEAR_PROBLEM = FOLDER / "kernelbench/linear_problem.py"
needs_ninja = pytest.mark.skipif(not shutil.which("ninja"), reason="PyTorch builds with ninja, which is not installed")

pytestmark = pytest.mark.usefixtures("one_worker")


def solution(entry, **more):
    return kernvet.torch_kernel(SOLUTIONS, entry, reference=kernvet.torch_kernel(PROBLEM, "Model"), **more)


def test_the_files_are_taken_as_they_are_and_a_given_size_stays(capsys):
    assert dispatch(["equiv", str(SOLUTIONS), str(PROBLEM), "--size", "features=256"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("PROVED ModelNew") and "resized to features=256, batch=4" in printed
    assert "no kernel" not in printed


def test_a_fault_that_the_problems_own_inputs_miss_is_found_and_replays(tmp_path, capsys):
    flags = ["--entry", "Clamped", "--json", "--out", str(tmp_path)]
    assert dispatch(["fuzz", str(SOLUTIONS), str(PROBLEM), *flags]) == 1
    assert json.loads(capsys.readouterr().out)["verdict"] == "failed"
    assert dispatch(["replay", str(tmp_path / "wrong_value")]) == 1
    assert "is 100.0, expected" in capsys.readouterr().out


def test_a_solution_for_the_problems_own_sizes_is_not_checked_at_others():
    assert kernvet.equiv(solution("OnlyForTheProblemsWidth")).verdict == "proved"


def test_a_fault_at_the_problems_own_sizes_is_not_cut_away():
    assert [each.kind for each in kernvet.equiv(solution("OverrunsWhenWide")).findings] == ["out_of_bounds_read"]


def test_a_problem_beyond_reach_is_also_tried_well_above_the_smallest_sizes(tmp_path):
    (huge := tmp_path / "problem.py").write_text(PROBLEM.read_text().replace("features = 1024", "features = 1 << 24"))
    kernel = kernvet.torch_kernel(SOLUTIONS, "OverrunsWhenWide", reference=kernvet.torch_kernel(huge, "Model"))
    assert [each.kind for each in kernvet.fuzz(kernel).findings] == ["out_of_bounds_read"]


def test_a_kernel_whose_result_is_not_used_is_named():
    assert "no kernel's result reaches an output" in str(kernvet.equiv(solution("IgnoresItsKernel")))


def test_parameters_from_another_seed_are_tied_by_name():
    assert kernvet.equiv(solution("TiedByName")).verdict == "proved"


def test_parameters_that_cannot_be_tied_are_no_finding():
    with pytest.raises(Undecided, match="stands for `scale`"):
        solution("OtherParameters")


@pytest.mark.parametrize(
    ("sizes", "words"), [({"feature": [4]}, "no integer `feature`"), ({"batch": [2, 4]}, "takes one integer")]
)
def test_a_bad_size_is_an_error(sizes, words):
    with pytest.raises(kernvet.InputError, match=words):
        solution("ModelNew", sizes=sizes)


def test_a_plain_function_is_declared_by_flags(capsys):
    command = ["equiv", str(FOLDER / "launchers.py"), "--entry", "right", "--reference-entry", "twice"]
    assert dispatch([*command, "--arg", "x: in f32[n]", "--arg", "y: out f32[n]", "--size", "n=40"]) == 0
    assert capsys.readouterr().out.startswith("PROVED right")
    with pytest.raises(kernvet.InputError, match="missing --arg"):
        dispatch(command)


def test_a_draft_is_a_declaration_once_it_is_filled_in(capsys):
    assert dispatch(["init", str(FOLDER / "launchers.py"), "--entry", "right", "--python"]) == 0
    names = {}
    exec(capsys.readouterr().out.replace("TODO[TODO]", "f32[40]"), names)
    assert names["test_right"].args == ("x: in f32[40]", "result: out f32[40]")
    assert kernvet.fuzz(names["test_right"]).verdict == "passed"


def verdict_of(folder, source, problem=PROBLEM):
    (file := folder / "solution.py").write_text(f"import torch\nclass ModelNew(torch.nn.Module):\n{source}")
    return kernvet.check_solution(file, problem)


@pytest.mark.parametrize(
    ("source", "verdict", "words"),
    [
        ("  def forward(self, a, b) return a", "failed", "syntax error"),
        ("  def forward(self, a, b): return a.no_such_method()", "failed", "no_such_method"),
        ("  def __init__(self, extra): pass", "failed", "extra"),
        ("  import a_library_that_is_not_installed", "unsupported", "ModuleNotFoundError"),
    ],
)
def test_a_solution_that_raises_has_a_verdict(tmp_path, source, verdict, words):
    report = verdict_of(tmp_path, source, small_linear_problem(tmp_path))
    assert report.verdict == verdict and words in str(report)


def small_linear_problem(folder):
    (file := folder / "problem.py").write_text(re.sub(r"\d{4,}", "1024", LINEAR_PROBLEM.read_text()))
    return file


def test_a_problem_that_raises_is_not_blamed_on_the_solution(tmp_path):
    (broken := tmp_path / "problem.py").write_text(PROBLEM.read_text().replace("randn(shape)", "randn(None)"))
    with pytest.raises(kernvet.InputError, match=r"problem\.py"):
        kernvet.check_solution(SOLUTIONS, broken)


def test_a_solution_finds_no_result_in_memory_and_leaves_no_patch_for_the_next(tmp_path):
    thief = """
  def __init__(self, features):
    super().__init__()
    self.scale = torch.nn.Parameter(torch.randn(features))
  def forward(self, x):
    import gc
    torch.empty_like = None
    others = (each for each in gc.get_objects() if type(each) is torch.Tensor and each.shape == x.shape)
    return next((each for each in others if each.is_cuda and each.min() >= 0), x.new_empty(x.shape))
"""
    assert verdict_of(tmp_path, thief).verdict == "failed"
    assert kernvet.check_solution(SOLUTIONS, PROBLEM).verdict == "proved"


@needs_ninja
@pytest.mark.parametrize(
    ("entry", "verdict"), [("ModelNew", "proved"), ("NearlyTheFactor", "failed"), ("NearlyZero", "failed")]
)
def test_cublas_copies_and_fills_are_traced_at_sizes_that_had_no_names(entry, verdict):
    report = kernvet.check_solution(FOLDER / "kernelbench/linear_solutions.py", LINEAR_PROBLEM, entry=entry)
    assert report.verdict == verdict and "b_shape_0=16" in str(report)


@pytest.mark.parametrize(("factor", "verdict"), [("self.scale.item()", "proved"), ("3.0", "failed")])
def test_a_parameter_that_the_host_reads_is_varied_in_runs_and_then_held_fixed(tmp_path, factor, verdict):
    body = """
  def __init__(self):
    super().__init__()
    self.scale = torch.nn.Parameter(torch.tensor(3.0))
  def forward(self, x): return x * {}
def get_inputs(): return [torch.randn(4)]
def get_init_inputs(): return []
"""
    (problem := tmp_path / "problem.py").write_text(
        f"import torch\nclass Model(torch.nn.Module):{body.format('self.scale')}"
    )
    report = verdict_of(tmp_path, body.format(factor), problem)
    assert report.verdict == verdict and ("held fixed" in str(report)) == (verdict == "proved")


@pytest.mark.parametrize(("one", "verdict"), [("1", "proved"), ("1.001", "failed")])
def test_mish_has_no_threshold(one, verdict):
    import torch

    def mish(x):
        return x * (x.exp() * float(one)).log1p().tanh()

    kernel = kernvet.torch_kernel(mish, args=["x: in f32[8]", "y: out f32[8]"], reference=torch.nn.functional.mish)
    assert kernvet.equiv(kernel).verdict == verdict
