"""The reference widens to int64, and the kernel overflows in int32.

Expected: wrong_value (1.0 * 1.0 in Q16.16 gives 0, not 65536).
"""

from pathlib import Path

import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out s32[32]", "q: in s32[32]", "m: in s32[32]"],
    grid=[1],
    block=[32],
    reference=lambda q, m: ((q.astype(jnp.int64) * m) >> 16).astype(jnp.int32),
)

fixed = kernvet.cuda_kernel(
    src=HERE / "fixed.cu",
    entry="k",
    args=["y: out s32[32]", "q: in s32[32]", "m: in s32[32]"],
    grid=[1],
    block=[32],
    reference=lambda q, m: ((q.astype(jnp.int64) * m) >> 16).astype(jnp.int32),
)
