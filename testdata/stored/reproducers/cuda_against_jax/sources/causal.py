import jax.numpy as jnp


def causal(x):
    return jnp.tril(x)
