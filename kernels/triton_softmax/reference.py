import jax


def softmax(x: jax.Array) -> jax.Array:
    return jax.nn.softmax(x)
