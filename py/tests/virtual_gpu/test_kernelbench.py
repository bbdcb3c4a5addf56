"""KernelBench's solutions and problems, and PyTorch functions on the command line."""

import json
from pathlib import Path

import pytest

import kernvet
from kernvet.cli.commands import dispatch
from kernvet.support.errors import Undecided

pytest.importorskip("torch")

FOLDER = Path(__file__).parents[3] / "testdata/pytorch"
SOLUTIONS, PROBLEM = FOLDER / "kernelbench/solutions.py", FOLDER / "kernelbench/problem.py"


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("KERNVET_CORES", "1")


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
