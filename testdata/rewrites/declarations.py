"""Small right kernels in each language, with the idioms that the rewrite rules look for and kernels/ lacks."""

from pathlib import Path

import jax
import jax.numpy as jnp

import kernvet

HERE = Path(__file__).parent
F32 = jnp.float32


def activation(entry, args, reference):
    return kernvet.cuda_kernel(
        src=HERE / "activations.cu", entry=entry, args=args, grid=[1], block=[128], reference=reference
    )


def over_rows(entry, result, reference):
    args = [result, "x: in f32[4, 100]", "rows: s32 = 4", "cols: s32 = 100"]
    return kernvet.cc_kernel(src=HERE / "rows.c", entry=entry, args=args, reference=reference)


def layer(entry, args, **more):
    """It is its own reference, which stays as it is when the kernel is rewritten."""
    source = {"src": HERE / "layers.py", "entry": entry}
    return kernvet.jax_kernel(**source, args=args, reference=kernvet.jax_kernel(**source), **more)


def rms_norm(x):
    wide = x.astype(F32)
    return (wide / jnp.sqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


KERNELS = {
    "cuda_softplus": activation("softplus", ["y: out f32[128]", "x: in f32[128]"], lambda x: jax.nn.softplus(x)),
    "cuda_elu": activation("elu", ["y: out f32[128]", "x: in f32[128]"], lambda x: jax.nn.elu(x)),
    "cuda_swiglu": activation(
        "swiglu",
        ["y: out bf16[128]", "gate: in bf16[128]", "up: in bf16[128]"],
        lambda gate, up: (jax.nn.silu(gate.astype(F32)) * up.astype(F32)).astype(up.dtype),
    ),
    "c_normalize": over_rows(
        "normalize",
        "y: out f32[4, 100]",
        lambda x: (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5),
    ),
    "c_log_sum_exp": over_rows("log_sum_exp", "y: out f32[4]", lambda x: jax.nn.logsumexp(x, -1)),
    "triton_product": kernvet.triton_kernel(
        src=HERE / "tiles.py",
        entry="product",
        args=["c: out f32[16, 16]", "a: in f32[16, DEPTH]", "b: in f32[DEPTH, 16]"],
        grid=[1],
        sizes={"DEPTH": 32},
        reference=lambda a, b: jnp.dot(a, b, precision="highest"),
    ),
    "triton_rms_norm": kernvet.triton_kernel(
        src=HERE / "tiles.py",
        entry="rms_norm",
        args=["y: out f16[3, 100]", "x: in f16[3, 100]", "cols: s32 = 100"],
        grid=[3],
        constants={"BLOCK": 128},
        reference=rms_norm,
    ),
    "jax_layer_norm": layer("layer_norm", ["x: in f32[4, 100]", "y: out f32[4, 100]"]),
    "jax_masked_loss": layer(
        "masked_loss",
        ["logits: in f32[4, 50]", "target: in f32[4, 50]", "loss: out f32[4]"],
        assume=["0 <= target <= 1"],
    ),
    "jax_momentum_step": layer(
        "momentum_step",
        ["weight: inout f32[128]", "velocity: inout f32[128]", "gradient: in bf16[128]", "copy: out bf16[128]"],
    ),
}
