"""__syncthreads() under t < n; the threads that skip it go on to store.

The store is in a helper above the kernel, so source lines do not tell that it comes after the barrier.

Expected: barrier_divergence.
"""

from pathlib import Path

import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out f32[64]", "x: in f32[40]", "n: s32 = 40"],
    grid=[1],
    block=[64],
    reference=lambda x: jnp.pad(x[::-1], (0, 24)),
)
