"""A module's parameters are inputs, tied to its reference's."""

from pathlib import Path

import pytest

import kernvet

pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/modules.py"

pytestmark = pytest.mark.usefixtures("one_worker")


def declared(entry, reference, **more):
    args = ["x: in f32[4, 3]", "y: out f32[4, 3]"]
    return kernvet.torch_kernel(SOURCE, entry, args, reference=kernvet.torch_kernel(SOURCE, reference), **more)


@pytest.mark.parametrize(
    ("entry", "reference"),
    [
        ("renamed", "norm"),
        ("other_linear", "linear"),
        ("unbiased_batch_norm", "batch_norm"),
        ("both", "two_norms"),
        ("evaluating", "evaluating"),
    ],
)
def test_a_proof_holds_for_all_parameters(entry, reference):
    report = kernvet.equiv(declared(entry, reference))
    assert report.verdict == "proved" and "keeps" not in str(report), report


def test_parameters_in_another_form_keep_their_values():
    report = kernvet.equiv(declared("transposed", "linear"))
    assert report.verdict == "proved" and "`weight` has its initial values" in str(report), report


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])
@pytest.mark.parametrize(
    ("entry", "reference", "buffer"),
    [
        ("ignores_its_weight", "norm", "y"),
        ("has_no_weight", "norm", "y"),
        ("with_epsilon", "norm", "y"),
        ("only_the_first", "two_norms", "y"),
        ("ignores_the_mean", "evaluating", "y"),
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


def test_a_norm_must_keep_its_statistics():
    assert kernvet.fuzz(declared("without_statistics", "batch_norm")).findings[0].buffer == "running_mean"


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])
@pytest.mark.parametrize(("entry", "reference", "grad"), [("less_one", "norm", []), ("transposed", "linear", ["x"])])
def test_a_parameter_that_cannot_be_tried_leaves_the_verdict_open(check, entry, reference, grad):
    report = check(declared(entry, reference, grad=grad))
    assert report.verdict == "unknown" and "`weight` cannot be paired" in report.reason


@pytest.mark.parametrize(
    ("entry", "reference", "verdict"),
    [("in_a_row", "norm", "passed"), ("stops_the_gradient", "frozen", "passed"), ("frozen", "norm", "failed")],
)
def test_the_reference_says_which_parameters_are_trained(entry, reference, verdict):
    assert kernvet.fuzz(declared(entry, reference, grad=["x"])).verdict == verdict


def test_a_cache_that_goes_by_the_parameters_version_is_renewed():
    assert kernvet.fuzz(declared("cached", "norm")).verdict == "passed"
