"""A right layer norm. Triton's own reduction has lanes store copies of one value that differ only by rounding."""

from pathlib import Path

import jax

import kernvet

HERE = Path(__file__).parent

fixed = kernvet.triton_kernel(
    src=HERE / "k.py",
    entry="norm",
    args=["x: in f32[128]", "y: out f32[128]"],
    constants={"N": 128},
    grid=[1],
    reference=lambda x: (x - x.mean()) * jax.lax.rsqrt(x.var() + 1e-5),
)
