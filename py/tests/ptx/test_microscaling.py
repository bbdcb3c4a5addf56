"""Conversions of 4-bit floats and their scales, against the software that CUDA's headers have for older GPUs."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/instructions/microscaling.cu"


def test_the_instructions_agree_with_the_software():
    edges = np.array([0, 2.0**-127, 2.0**-126, 2.0**127, np.inf, np.nan, *np.arange(0.25, 7.5, 0.25)], np.float32)
    near = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    others = np.random.default_rng(0).integers(0, 2**32, 512 - 2 * len(near), np.uint32).view(np.float32)
    x = np.concatenate([near, -near, others])
    args = ["narrow: out u32[256, 6]", "wide: out f32[256, 4]", "x: in f32[512]"]
    software, hardware = (
        kernvet.run(kernvet.cuda_kernel(SOURCE, "convert", args, grid=2, block=128, arch=arch), {"x": x})
        for arch in ("sm_80", "sm_100a")
    )
    for name in ("narrow", "wide"):
        np.testing.assert_array_equal(hardware[name], software[name])


@pytest.mark.parametrize(("order", "verdict"), [(1, "proved"), (-1, "failed")])
def test_a_quantizer_is_checked(order, verdict):
    def reference(x):
        return jax.lax.bitcast_convert_type(jnp.clip(x, -6, 6).astype(jnp.float4_e2m1fn)[:, ::order], jnp.uint8)

    kernel = kernvet.cuda_kernel(
        SOURCE, "quantize", ["y: out u8[8]", "x: in f32[8, 2]"], grid=1, block=8, arch="sm_100a"
    )
    assert (report := kernvet.equiv(kernel, reference)).verdict == verdict, str(report)
