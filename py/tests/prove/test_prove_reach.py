"""Kernels of many kinds against jax.numpy, as a user would write both."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/prove/reach.cu"
FLOATS = "y: out f32[64]; x: in f32[64]"


def standardised(x):
    return (x - x.mean()) / jnp.sqrt(x.var() + 1e-5)


def rope(x):
    angle = 5 / 10000 ** (jnp.arange(0, 64, 2) / 64)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([x[:32] * cos - x[32:] * sin, x[32:] * cos + x[:32] * sin])


def quantise(x):
    scale = jnp.maximum(jnp.abs(x).max(), 1e-6) / 127
    return jnp.clip(jnp.round(x / scale), -127, 127).astype(jnp.int8)


def dequantise(x, scale):
    nibbles = x[:, None] >> jnp.arange(0, 32, 4, dtype=jnp.uint32) & 15
    return (nibbles.astype(jnp.float32) - 8) * scale


def murmur(x):
    h = x * jnp.uint32(0xCC9E2D51)
    h = (h << 15 | h >> 17) * jnp.uint32(0x1B873593)
    h = (h ^ h >> 16) * jnp.uint32(0x85EBCA6B)
    return (h ^ h >> 13) % 1000


def mean_cross_entropy(x, label):
    counts = label != -100
    losses = -jnp.take_along_axis(jax.nn.log_softmax(x), jnp.where(counts, label, 0)[:, None], 1)[:, 0]
    return (losses * counts).sum() / jnp.maximum(counts.sum(), 1)


# The arguments, the reference, and what is assumed.
KERNELS = {
    "raw_moments": (FLOATS, standardised),
    "welford": (FLOATS, standardised),
    "gelu_by_sigmoid": (FLOATS, lambda x: jax.nn.gelu(x)),
    "softplus": (FLOATS, lambda x: jax.nn.softplus(x)),
    "elu": (FLOATS, lambda x: jax.nn.elu(x)),
    "rope": (FLOATS, rope),
    "branching_softmax": (FLOATS, lambda x: jax.nn.softmax(x)),
    "quantise": ("y: out s8[64]; x: in f32[64]", quantise),
    "dequantise": ("y: out f32[32, 8]; x: in u32[32]; scale: f32", dequantise),
    "pack": (
        "y: out u32[32]; x: in u8[32, 4]",
        lambda x: (x.astype(jnp.uint32) << jnp.arange(24, -1, -8, dtype=jnp.uint32)).sum(1),
    ),
    "byte_dot": ("y: out s32[32]; x: in s8[32, 4]; w: in s8[32, 4]", lambda x, w: (x.astype(jnp.int32) * w).sum(1)),
    "hash": ("y: out u32[32]; x: in u32[32]", murmur),
    "argmax": ("y: out s64[1]; x: in f32[64]", lambda x: x.argmax()),
    "embedding": (
        "y: out f32[4, 32]; x: in f32[10, 32]; label: in s32[4]",
        lambda x, label: 2 * x[label],
        "0 <= label < 10",
    ),
    "mean_cross_entropy": (
        "y: out f32[1]; x: in f32[4, 32]; label: in s32[4]",
        mean_cross_entropy,
        "0 <= label < 32 or label == -100",
    ),
    "float_histogram": (
        "y: out s32[8] = 0; x: in f32[64]",
        lambda x: jnp.bincount(jnp.clip(jnp.floor(x * 2), 0, 7).astype(jnp.int32), length=8),
    ),
    "bitonic": ("y: out f32[16]; x: in f32[16]", lambda x: jnp.sort(x)),
    "adam": (
        f"{FLOATS}; w: in f32[64]; rate: f32",
        lambda x, w, rate: x / (jnp.sqrt(w / (1 - rate)) + 1e-8) * rate,
        "w >= 0",
        "0 < rate < 1",
    ),
}


def check(entry, seconds=120):
    args, reference, *assume = KERNELS[entry]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args.split("; "), grid=1, block=32, assume=assume)
    return kernvet.equiv(kernel, reference=reference, seconds=seconds)


@pytest.mark.parametrize("entry", KERNELS)
def test_proved(entry):
    report = check(entry)
    assert report.verdict == "proved", str(report)
