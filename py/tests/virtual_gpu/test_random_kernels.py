"""Kernels with no cell-by-cell reference: a distribution, or a property of the outputs."""

from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.api import driver
from kernvet.spec.settings import Settings

torch = pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/random_kernels.py"
PROPERTY = f"{SOURCE}:is_kept_or_dropped"

pytestmark = pytest.mark.usefixtures("one_worker")


def dropout(entry, seed="seed: s32", dtype="f32", **more):
    more.setdefault("reference", kernvet.torch_kernel(SOURCE, "plain_dropout"))
    return kernvet.torch_kernel(SOURCE, entry, [f"x: in {dtype}[4, 40]", seed, f"y: out {dtype}[4, 40]"], **more)


def test_a_right_dropout_has_the_references_distribution():
    report = kernvet.fuzz(dropout("with_a_backward", dtype="bf16", grad=["x"]))
    assert report.verdict == "passed" and "compared in distribution" in str(report), report


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("slightly_too_often", "magnitudes are lower"),
        ("one_mask_for_all_rows", "are correlated"),
        ("ignoring_its_seed", "the same in all"),
    ],
)
def test_a_wrong_dropout_has_not(entry, words):
    assert words in kernvet.fuzz(dropout(entry)).findings[0].message


def test_the_backward_pass_must_use_the_same_mask():
    report = kernvet.fuzz(dropout("with_another_mask_backward", grad=["x"]))
    assert "y[0, 0] and x.grad[0, 0]" in report.findings[0].message


def test_a_wrong_distribution_replays(tmp_path):
    (finding,) = kernvet.fuzz(dropout("unscaled"), out=tmp_path).findings
    assert driver.replay(Path(finding.reproducer), Settings()).verdict == "failed"


def test_a_fixed_seed_is_no_finding():
    report = kernvet.fuzz(dropout("dropout", "seed: s32 = 1"))
    assert report.verdict == "unknown" and "give it no value" in report.reason


@pytest.mark.parametrize(("entry", "verdict"), [("gumbel", "passed"), ("uniform_noise", "failed")])
def test_sampling_from_pytorchs_generator(entry, verdict):
    args, reference = ["logits: in f32[20, 4]", "token: out s64[20]"], kernvet.torch_kernel(SOURCE, "plain_sample")
    assert kernvet.fuzz(kernvet.torch_kernel(SOURCE, entry, args, reference=reference)).verdict == verdict


def test_a_property_is_checked_and_replays(tmp_path):
    assert kernvet.fuzz(dropout("dropout", reference=None, ensure=PROPERTY)).verdict == "passed"
    (finding,) = kernvet.fuzz(dropout("unscaled", reference=None, ensure=PROPERTY), out=tmp_path).findings
    assert "break `is_kept_or_dropped` at [" in finding.message
    assert driver.replay(Path(finding.reproducer), Settings()).verdict == "failed"


def drop(x):
    return torch.nn.functional.dropout(x, 0.25)


def stochastically(x):
    noise = torch.randint_like(x, 0, 65536, dtype=torch.int32)
    return ((x.view(torch.int32) + noise) & -65536).view(torch.float32).bfloat16()


@pytest.mark.parametrize(
    ("function", "reference", "y", "words"),
    [
        (lambda x: torch.cat([drop(x[:9000]), x[9000:] * 0]), drop, "f32[9010]", "cells from y[900"),
        (lambda x: drop(x.exp() / x.exp().sum()), lambda x: drop(x.softmax(0)), "f32[32]", "a NaN or an infinity"),
        (lambda x: x.bfloat16(), stochastically, "bf16[32]", "the same in all"),
    ],
)
def test_a_fault_that_the_first_cells_of_one_input_hide(function, reference, y, words):
    args = [f"x: in f32[{y.partition('[')[2]}", f"y: out {y}"]
    assert words in kernvet.fuzz(kernvet.torch_kernel(function, args=args), reference).findings[0].message


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize(
    "ensure", [lambda x, y: (y == 0) | np.isclose(y, 2 * x), lambda x_grad, y_grad: x_grad == 2 * y_grad]
)
def test_a_property_may_use_numpy_and_gradients(ensure):
    kernel = kernvet.torch_kernel(lambda x: 2 * x, args=["x: in f32[4]", "y: out f32[4]"], grad=["x"], ensure=ensure)
    assert kernvet.fuzz(kernel).verdict == "passed"
