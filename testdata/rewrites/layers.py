import jax
import jax.numpy as jnp


def layer_norm(x):
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(wide.var(-1, keepdims=True) + 1e-5)
    return (centred * scale).astype(x.dtype)


def masked_loss(logits, target):
    logp = jax.nn.log_softmax(logits)
    terms = jnp.where(target > 0, target * logp, 0)
    return -terms.sum(-1)


def momentum_step(weight, velocity, gradient):
    moved = 0.9 * velocity + gradient.astype(jnp.float32)
    updated = weight - 1e-3 * moved
    return updated, moved, updated.astype(jnp.bfloat16)
