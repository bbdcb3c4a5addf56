"""wgmma results are read with no wait_group.

Expected: race.
"""

from pathlib import Path

import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent
F32 = jnp.float32

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out f32[64, 8]", "a: in f16[64, 16]", "b: in f16[8, 16]"],
    grid=[1],
    block=[128],
    arch="sm_90a",
    reference=lambda a, b: jnp.dot(a, b.T, preferred_element_type=F32),
)
