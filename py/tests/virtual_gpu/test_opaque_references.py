"""A reference that cannot be lowered still serves for fuzzing."""

from pathlib import Path

import numpy as np
import pytest

import kernvet

torch = pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/references.py"
FACTORS = {"k": [1, 1.0001]}

pytestmark = pytest.mark.usefixtures("one_worker")


def assert_serves_for_fuzzing_alone(kernel):
    report = kernvet.fuzz(kernel)
    assert [case.verdict for case in report.cases] == ["passed", "failed"], report
    assert "runs in float64" in str(report)
    assert kernvet.equiv(kernel, seconds=20).cases[0].verdict in ("unknown", "unsupported")


@pytest.mark.parametrize("entry", ["in_numpy", "through_numpy", "with_an_unlowered_operator"])
def test_for_a_function_of_pytorch(entry):
    args, reference = ["x: in f32[32]", "factor: f32 = k", "y: out f32[32]"], kernvet.torch_kernel(SOURCE, entry)
    assert_serves_for_fuzzing_alone(kernvet.torch_kernel(SOURCE, "launch", args, sizes=FACTORS, reference=reference))


def test_for_a_kernel_of_another_language():
    args, reference = ["y: out f32[32]", "x: in f32[32]", "factor: f32 = k"], kernvet.jax_kernel(SOURCE, "in_numpy")
    kernel = kernvet.triton_kernel(SOURCE, "silu", args, grid=1, sizes=FACTORS, reference=reference)
    assert_serves_for_fuzzing_alone(kernel)


def test_numpy_may_change_an_argument():
    reference = kernvet.torch_kernel(SOURCE, "doubling_in_place")
    assert kernvet.fuzz(kernvet.torch_kernel(SOURCE, "double", ["x: inout bf16[8]"], reference=reference)).ok


def test_operators_whose_results_go_unused_need_no_lowering():
    reference = kernvet.torch_kernel(SOURCE, "doubling_beside_unused_work")
    kernel = kernvet.torch_kernel(SOURCE, "double", ["x: inout f32[8]"], reference=reference)
    assert kernvet.equiv(kernel).verdict == "proved"
    assert "random" not in str(kernvet.fuzz(kernel))


def test_a_function_may_name_an_operator_of_aten():
    add = torch.ops.aten.add.Tensor
    args = ["x: in f32[4]", "y: out f32[4]"]
    assert kernvet.equiv(
        kernvet.torch_kernel(lambda x: add(x, x), args=args, reference=lambda x: torch.ops.aten.mul(x, 2))
    ).ok


@pytest.mark.parametrize("sqrt", [np.sqrt, torch.sqrt])
def test_a_mean_that_is_not_quite_zero_is_no_fault(sqrt):
    def plain(x):
        centred = x - x.sum(1)[:, None] / 33
        return centred / sqrt((centred * centred).sum(1)[:, None] / 33 + 1e-5)

    args = ["x: in f32[2, 33]", "y: out f32[2, 33]"]
    assert kernvet.fuzz(kernvet.torch_kernel(lambda x: torch.layer_norm(x, [33]), args=args, reference=plain)).ok
