"""Triton's own code for tensor memory, tensor maps and clusters gives the reference's values."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet.spec import dtypes

pytest.importorskip("triton")

SOURCE = Path(__file__).parents[3] / "testdata/triton/blackwell.py"


def small_integers(dtype, *shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtypes.BY_NAME[dtype])


@pytest.mark.parametrize(
    ("factors", "sums", "m", "by_columns", "warps"),
    [
        ("f16", "f32", 128, False, 4),
        ("bf16", "f32", 64, True, 4),
        ("f16", "f16", 128, True, 8),
        ("f32", "f32", 64, False, 8),
        ("f8e4m3fn", "f32", 128, False, 4),
        ("s8", "s32", 128, True, 4),
    ],
)
def test_a_product_in_tensor_memory(factors, sums, m, by_columns, warps):
    a, b = small_integers(factors, m, 96), small_integers(factors, 96, 64)
    args = [f"c: out {sums}[{m}, 64]", f"a: in {factors}[{m}, 96]", f"b: in {factors}[{96 * 64}]"]
    constants = {"K": 96, "M": m, "N": 64, "BY_COLUMNS": by_columns}
    kernel = kernvet.triton_kernel(SOURCE, "matmul", args, grid=1, constants=constants, num_warps=warps, arch="sm_100")
    result = kernvet.run(kernel, {"a": a, "b": (b.T if by_columns else b).ravel()})["c"]
    np.testing.assert_array_equal(result.astype(float), a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("m", [64, 128])
def test_a_product_whose_left_factor_is_in_tensor_memory(m):
    a, b = small_integers("f16", m, 32), small_integers("f16", 32, 32)
    args = [f"c: out f32[{m}, 32]", f"a: in f16[{m}, 32]", "b: in f16[32, 32]"]
    kernel = kernvet.triton_kernel(SOURCE, "two_products", args, grid=1, constants={"M": m}, arch="sm_100")
    np.testing.assert_array_equal(kernvet.run(kernel, {"a": a, "b": b})["c"], a.astype(float) @ b @ b)


@pytest.mark.parametrize(
    ("arch", "is_specialized", "blocks"),
    [("sm_80", False, 1), ("sm_90", False, 1), ("sm_90", False, 2), ("sm_100", False, 1), ("sm_100", True, 1)],
)
def test_a_pipeline_over_descriptors_from_the_host_is_proved(arch, is_specialized, blocks):
    args = [
        "c: out tensormap f32[100, 64] box(128, 64)",
        "a: tensormap f16[100, 136] box(128, 32)",
        "b: {base: in f16[64, 136], block_0: s32 = 64, block_1: s32 = 32}",
    ]
    kernel = kernvet.triton_kernel(
        SOURCE,
        "by_descriptors",
        args,
        grid=1,
        constants={"K": 136, "IS_SPECIALIZED": is_specialized},
        configs=[{"num_ctas": blocks}],
        arch=arch,
        reference=lambda a, base: jnp.dot(a, base.T, preferred_element_type=jnp.float32),
    )
    report = kernvet.equiv(kernel)
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize(
    ("dtype", "fill", "verdict"), [("f32", "= 0", "proved"), ("s32", "= 0", "proved"), ("f32", "", "failed")]
)
def test_blocks_add_their_tiles_by_a_tensor_map(dtype, fill, verdict):
    args = [f"total: out tensormap {dtype}[8, 12] box(8, 16) {fill}", f"x: tensormap {dtype}[24, 12] box(8, 16)"]
    kernel = kernvet.triton_kernel(
        SOURCE, "add_up", args, grid=3, arch="sm_90", reference=lambda x: x[:8] + x[8:16] + x[16:]
    )
    report = kernvet.equiv(kernel)
    assert report.verdict == verdict, str(report)
