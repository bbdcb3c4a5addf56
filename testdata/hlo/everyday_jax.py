"""Ordinary JAX code, as its users write it. Run it with XLA_FLAGS=--xla_dump_to=DIR to get a folder to fuzz."""

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HEADS, TOKENS, WORDS, BATCH, LAYERS = 32, 4, 16, 50, 4, 2


def layer_norm(x, gain):
    return gain * (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def dropout(x, key):
    return jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x / 0.9, 0)


def block(x, layer_and_key):
    layer, key = layer_and_key
    q, k, v = jnp.split((layer_norm(x, layer["gain"]) @ layer["qkv"]).reshape(*x.shape[:2], HEADS, -1), 3, -1)
    x = x + dropout(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), key)
    return x + jax.nn.gelu(x @ layer["up"]) @ layer["down"], None


def loss(params, tokens, key):
    x, _ = jax.lax.scan(block, params["embed"][tokens], (params["layers"], jax.random.split(key, LAYERS)))
    chances = jax.nn.log_softmax(x @ params["embed"].T)
    return -jnp.take_along_axis(chances[:, :-1], tokens[:, 1:, None], -1).mean()


def train_step(params, first, second, step, tokens, key):
    value, grads = jax.value_and_grad(loss)(params, tokens, jax.random.fold_in(key, step))
    norm = jnp.sqrt(sum(jnp.vdot(each, each) for each in jax.tree.leaves(grads)))
    grads = jax.tree.map(lambda g: g * jnp.minimum(1, 1 / norm), grads)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
    rate = 1e-3 * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    return (
        jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), params, first, second),
        first,
        second,
        value,
    )


def convolution_step(kernels, images, labels):
    def cost(kernels):
        x = images.astype(jnp.bfloat16)
        for kernel in kernels:
            x = jax.lax.conv_general_dilated(
                x, kernel.astype(x.dtype), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu(jax.nn.standardize(x, (0, 1, 2)))
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return -(jax.nn.one_hot(labels, 8) * jax.nn.log_softmax(x.astype(jnp.float32).mean((1, 2)))).sum()

    return jax.tree.map(lambda kernel, grad: kernel - 0.1 * grad, kernels, jax.grad(cost)(kernels))


def sample(logits, key):
    best, words = jax.lax.top_k(logits / 0.7, 20)
    kept = jnp.where(jnp.cumsum(jax.nn.softmax(best), -1) < 0.9, best, -jnp.inf).at[:, 0].set(best[:, 0])
    chosen = jnp.take_along_axis(words, jax.random.categorical(key, kept)[:, None], -1)
    return chosen, jnp.argsort(logits), jnp.median(logits, -1)


def quantised_product(x, weights):
    def quantise(array, axis):
        scale = jnp.abs(array).max(axis, keepdims=True) / 127
        return jnp.clip(jnp.round(array / scale), -127, 127).astype(jnp.int8), scale

    (x, x_scale), (weights, weight_scale) = quantise(x, 1), quantise(weights, 0)
    return jnp.dot(x, weights, preferred_element_type=jnp.int32) * x_scale * weight_scale


def recurrent(weights, xs):
    def cell(state, x):
        gates = jnp.split(jnp.concatenate([x, state[0]], -1) @ weights, 4, -1)
        memory = jax.nn.sigmoid(gates[0]) * state[1] + jax.nn.sigmoid(gates[1]) * jnp.tanh(gates[2])
        return (jax.nn.sigmoid(gates[3]) * jnp.tanh(memory), memory), memory

    return jax.lax.scan(cell, (jnp.zeros_like(xs[0]),) * 2, xs)[1]


def gaussian_process(points, values):
    covariance = jnp.exp(-((points[:, None] - points) ** 2).sum(-1)) + 0.1 * jnp.eye(len(points))
    factor = jnp.linalg.cholesky(covariance)
    fit = values @ jax.scipy.linalg.cho_solve((factor, True), values)
    return fit + jnp.log(jnp.diag(factor)).sum(), jnp.abs(jnp.fft.rfft(values)), jax.scipy.special.gammaln(values)


def main():
    def array(*shape):
        return np.random.default_rng(0).standard_normal(shape, np.float32) / 8

    shapes = {"gain": (WIDTH,), "qkv": (WIDTH, 3 * WIDTH), "up": (WIDTH, 64), "down": (64, WIDTH)}
    params = {"embed": array(WORDS, WIDTH), "layers": {name: array(LAYERS, *dims) for name, dims in shapes.items()}}
    key, tokens = np.zeros(2, np.uint32), np.zeros((BATCH, TOKENS), np.int32)
    jax.jit(train_step, donate_argnums=(0, 1, 2))(params, params, params, 1, tokens, key)
    jax.jit(convolution_step)([array(3, 3, 3, 8), array(3, 3, 8, 8)], array(BATCH, 16, 16, 3), tokens[:, 0])
    jax.jit(sample)(array(BATCH, 500), key)
    jax.jit(quantised_product)(array(32, 128), array(128, 64))
    jax.jit(recurrent)(array(2 * WIDTH, 4 * WIDTH), array(50, BATCH, WIDTH))
    jax.jit(gaussian_process)(array(24, 3), array(24))


if __name__ == "__main__":
    main()
