import jax.numpy as jnp


def add(x):
    return x + x[::-1]


def transpose(x):
    return x.T


def total(x):
    return x.sum(keepdims=True)


def scan(x):
    return jnp.cumsum(x)


def reverse(x):
    return x[::-1]


def double(x):
    return 2 * x
