import jax.numpy as jnp


def add(x):
    return x + x[::-1]


def transpose(x):
    return x.T


def total(x):
    return x.sum(keepdims=True)


def scan(x):
    return jnp.cumsum(x)


def difference(x):
    return x - jnp.pad(x[:-1], (1, 0))


def double(x):
    return 2 * x
