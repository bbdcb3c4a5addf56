"""A module's parameters are inputs, tied to its reference's."""

from pathlib import Path

import pytest

import kernvet

pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/modules.py"


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("KERNVET_CORES", "1")


def declared(entry, reference, **more):
    args = ["x: in f32[4, 3]", "y: out f32[4, 3]"]
    return kernvet.torch_kernel(SOURCE, entry, args, reference=kernvet.torch_kernel(SOURCE, reference), **more)


@pytest.mark.parametrize(
    ("entry", "reference"), [("renamed", "norm"), ("other_linear", "linear"), ("unbiased_batch_norm", "batch_norm")]
)
def test_a_proof_holds_for_all_parameters(entry, reference):
    report = kernvet.equiv(declared(entry, reference))
    assert report.verdict == "proved" and "keeps" not in str(report), report


def test_parameters_in_another_form_keep_their_values():
    report = kernvet.equiv(declared("transposed", "linear"))
    assert report.verdict == "proved" and "tensors that the function keeps" in str(report), report


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])
@pytest.mark.parametrize(
    ("entry", "reference", "buffer"),
    [
        ("ignores_its_weight", "norm", "y"),
        ("has_no_weight", "norm", "y"),
        ("biased_batch_norm", "batch_norm", "running_var"),
    ],
)
def test_a_fault_that_the_initial_values_hide_is_found(check, entry, reference, buffer):
    assert [each.buffer for each in check(declared(entry, reference)).findings] == [buffer]


@pytest.mark.parametrize("grad", [["x"], ["x", "weight"]])
def test_parameters_get_gradients(grad):
    assert kernvet.equiv(declared("renamed", "norm", grad=grad)).verdict == "proved"
    report = kernvet.equiv(declared("stops_the_gradient", "norm", grad=grad))
    assert [each.buffer for each in report.findings] == ["weight.grad"]


def test_other_state_is_not_reset_between_calls():
    assert kernvet.fuzz(declared("accumulates", "norm")).verdict == "failed"
