"""Gluon's kernels for Blackwell, whose layouts come from its compiler and not from kernvet."""

from pathlib import Path

import pytest

import kernvet

pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/gluon_products.py"

pytestmark = pytest.mark.usefixtures("one_worker")


def product(entry, rows=256):
    args = [f"a: in f16[{rows}, 32]", "b: in f16[32, 64]", f"c: out f32[{rows}, 64]"]
    return kernvet.torch_kernel(SOURCE, entry, args, arch="sm_100", reference=kernvet.torch_kernel(SOURCE, "plain"))


def copy(entry):
    args = ["x: in f32[128, 32]", "y: out f32[128, 32]"]
    return kernvet.torch_kernel(SOURCE, entry, args, arch="sm_100", reference=lambda x: x.clone())


@pytest.mark.parametrize("kernel", [product("product"), product("product", 128), copy("copy")])
def test_a_right_kernel_is_proved(kernel):
    report = kernvet.equiv(kernel)
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize(
    ("kernel", "memory"),
    [
        (product("before_the_loads_land"), "shared"),
        (product("read_too_early"), "tensor memory"),
        (copy("copy_read_too_early"), "tensor memory"),
    ],
)
def test_a_missing_wait_is_a_race(kernel, memory):
    assert kernvet.fuzz(kernel).findings[0].message.startswith(f"race on {memory}")
