"""A 3 × 3 convolution with stride 2, a ReLU, and the mean of each channel, on [batch, height, width, channel]."""

import jax
import jax.numpy as jnp


def plain(x: jax.Array, w: jax.Array, bias: jax.Array) -> jax.Array:
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    _, height, width, _ = x.shape
    taps = (padded[:, i : i + height : 2, j : j + width : 2] @ w[i, j] for i in range(3) for j in range(3))
    return jnp.maximum(sum(taps, bias), 0).mean((1, 2))


def fused(x: jax.Array, w: jax.Array, bias: jax.Array) -> jax.Array:
    """max(a + b, 0) is max(a, -b) + b, so the bias is added once per channel, after the reduction."""
    features = jax.lax.conv_general_dilated(x, w, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return jnp.maximum(features, -bias).mean((1, 2)) + bias
