"""What tools/benchmarks/gpu_forms.py does, against the mock driver."""

import pytest

from support.form_comparison import all_forms, difference, on_gpu, operands_of
from support.mock_gpu import mock_gpu  # noqa: F401

pytestmark = pytest.mark.usefixtures("mock_gpu")


def run(name):
    form = all_forms()[name]
    operands = operands_of(form.sources, 0)
    return form, operands, on_gpu(form, operands)


def test_operands_reach_the_gpu_and_results_come_back():
    _, (a, b), (total,) = run("add.u32")
    assert total.tolist() == ((a + b) % 2**32).tolist()


@pytest.mark.parametrize(
    "name",
    [
        "fma.rz.f32",
        "atom.shared.cas.b64",
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 wide",
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 normal swizzle 1 transposed",
    ],
)
def test_one_wrong_bit_is_a_difference(name):
    form, operands, results = run(name)
    assert results.any() and difference(form, operands, results) == ""
    results[-1, 5] ^= 1
    assert difference(form, operands, results).startswith(f"1 of {operands.shape[1]} lanes. From {operands[0, 5]:#x} ")
