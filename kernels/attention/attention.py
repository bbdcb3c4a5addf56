"""Causal attention over [heads, length, depth]."""

import jax
import jax.numpy as jnp

BLOCK = 8


def plain(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    _, length, depth = q.shape
    scores = jnp.einsum("hid,hjd->hij", q, k) / depth**0.5
    return jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf)) @ v


def blockwise(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """Scans over blocks of keys with a running maximum and sum, so that the scores are never held whole."""
    heads, length, depth = q.shape
    padding = ((0, 0), (0, -length % BLOCK), (0, 0))
    k, v = (jnp.pad(x, padding).reshape(heads, -1, BLOCK, depth).swapaxes(0, 1) for x in (k, v))
    q = q * depth**-0.5

    def absorb(state: tuple[jax.Array, ...], block: tuple[jax.Array, ...]) -> tuple[tuple[jax.Array, ...], None]:
        (greatest, total, weighted), (start, keys, values) = state, block
        visible = start + jnp.arange(BLOCK) <= jnp.arange(length)[:, None]
        scores = jnp.where(visible, jnp.einsum("hid,hjd->hij", q, keys), -jnp.inf)
        raised = jnp.maximum(greatest, scores.max(-1, keepdims=True))
        weights, decay = jnp.exp(scores - raised), jnp.exp(greatest - raised)
        return (raised, total * decay + weights.sum(-1, keepdims=True), weighted * decay + weights @ values), None

    empty = (jnp.full((heads, length, 1), -jnp.inf), jnp.zeros((heads, length, 1)), jnp.zeros_like(q))
    (_, total, weighted), _ = jax.lax.scan(absorb, empty, (jnp.arange(0, length, BLOCK), k, v))
    return weighted / total
