"""Each block waits on its own flag, and not on the flag of the block whose data it reads.

Expected: race.
"""

from pathlib import Path

import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out f32[4]", "x: in f32[4]", "part: scratch f32[4]", "flag: scratch s32[4] = 0"],
    grid=[4],
    block=[1],
    reference=lambda x: 2 * x + 2 * jnp.pad(x, (1, 0))[:-1],
)
