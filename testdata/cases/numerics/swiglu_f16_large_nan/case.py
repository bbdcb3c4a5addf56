"""SwiGLU with e / (1 + e): NaN for gate > 88.7. The size is a realistic one.

Expected: special_value (g=100, u=1 gives NaN, not 100).
"""

from pathlib import Path

import jax
import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent
F32 = jnp.float32

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out f16[n]", "g: in f16[n]", "u: in f16[n]"],
    grid=["n // 128"],
    block=[128],
    sizes={"n": 131072},
    reference=lambda g, u: (jax.nn.silu(g.astype(F32)) * u.astype(F32)).astype(jnp.float16),
)
