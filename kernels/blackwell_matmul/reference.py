import jax
import jax.numpy as jnp


def specialized(a: dict[str, jax.Array], b: dict[str, jax.Array]) -> jax.Array:
    return jnp.matmul(a["base"], b["base"].T, preferred_element_type=jnp.float32)


def scaled(a: jax.Array, b: jax.Array, a_scales: jax.Array, b_scales: jax.Array) -> jax.Array:
    return _dequantized(a, a_scales) @ _dequantized(b, b_scales).T


def _dequantized(x: jax.Array, scales: jax.Array) -> jax.Array:
    if x.dtype == jnp.uint8:
        x = jax.lax.bitcast_convert_type(x, jnp.float4_e2m1fn).reshape(len(x), -1)
    if scales.dtype == jnp.uint8:
        scales = jax.lax.bitcast_convert_type(scales, jnp.float8_e8m0fnu)
    return x.astype(jnp.float32) * jnp.repeat(scales.astype(jnp.float32), x.shape[1] // scales.shape[1], axis=1)
