"""One step of gradient descent on a two-layer perceptron with a cross-entropy loss."""

import jax
import jax.numpy as jnp

Parameters = dict[str, jax.Array]


def autodiff_step(params: Parameters, x: jax.Array, label: jax.Array, rate: jax.Array) -> tuple[jax.Array, ...]:
    def loss(p: Parameters) -> jax.Array:
        logits = jax.nn.relu(x @ p["w1"] + p["b1"]) @ p["w2"]
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(label, logits.shape[1])).sum(1).mean()

    gradient = jax.grad(loss)(params)
    return tuple(params[name] - rate * gradient[name] for name in ("w1", "b1", "w2"))


def fused_step(params: Parameters, x: jax.Array, label: jax.Array, rate: jax.Array) -> tuple[jax.Array, ...]:
    """The backward pass by hand. It never forms the loss, and scales only the smallest array by the rate."""
    w1, b1, w2 = params["w1"], params["b1"], params["w2"]
    hidden = jnp.maximum(x @ w1 + b1, 0)
    d_logits = (jax.nn.softmax(hidden @ w2) - jax.nn.one_hot(label, w2.shape[1])) * (rate / len(x))
    d_hidden = jnp.where(x @ w1 + b1 > 0, d_logits @ w2.T, 0)
    return w1 - x.T @ d_hidden, b1 - d_hidden.sum(0), w2 - hidden.T @ d_logits
