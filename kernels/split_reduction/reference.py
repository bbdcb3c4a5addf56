import jax
import jax.numpy as jnp


def total(x: jax.Array) -> jax.Array:
    return jnp.sum(x, keepdims=True)
