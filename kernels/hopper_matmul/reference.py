import jax
import jax.numpy as jnp


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b.T, preferred_element_type=jnp.float32)
