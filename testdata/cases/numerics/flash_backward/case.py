"""Attention's backward pass cancels terms that its tensor cores have rounded. Expected: passed."""

from pathlib import Path

import jax
import jax.numpy as jnp

import kernvet


def reference(q, k, v, do):
    q, k, v, do = (each.astype(jnp.float32) for each in (q, k, v, do))
    _, backward = jax.vjp(lambda q, k, v: jax.nn.softmax(q @ k.T * 0.25) @ v, q, k, v)
    return tuple(gradient.astype(jnp.bfloat16) for gradient in backward(do))


fixed = kernvet.triton_kernel(
    src=Path(__file__).parent / "kernel.py",
    entry="backward",
    args=[
        *(f"{name}: out bf16[16, 16]" for name in ("dq", "dk", "dv")),
        *(f"{name}: in bf16[16, 16]" for name in ("q", "k", "v", "do")),
    ],
    grid=[1],
    reference=reference,
)

UNKNOWN_WILL_DO = True
