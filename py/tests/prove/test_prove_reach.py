"""Kernels of many kinds against jax.numpy, as a user would write both."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/prove/reach.cu"
FLOATS = "y: out f32[64]; x: in f32[64]"
A_WARP = "y: out f32[32]; x: in f32[32]"
PARTIAL = "y: out f32[32] partial; x: in f32[32]"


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


def interpolate(x, w):
    at = jnp.clip(x, 0, 6)
    k = jnp.minimum(jnp.floor(at).astype(jnp.int32), 5)
    return w[k] * (1 - (at - k)) + w[k + 1] * (at - k)


def signed_division(x):
    return jax.lax.div(x, 7) + jax.lax.rem(x, 10) + jax.lax.div(x, 8) - jax.lax.rem(x, 16)


def launch(entry, args, **attributes):
    return kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args.split("; "), grid=1, block=32, **attributes)


# The arguments, the reference, and what is assumed.
KERNELS = {
    "raw_moments": (FLOATS, standardised, "abs(x) < 2"),
    "halves_of_words": (
        "y: out u16[512]; x: in u32[256]",
        lambda x: jnp.stack([x & 0xFFFF, x >> 16], 1).reshape(-1)[::-1].astype(jnp.uint16),
    ),
    "welford": (FLOATS, standardised),
    "gelu_by_sigmoid": (FLOATS, lambda x: jax.nn.gelu(x)),
    "softplus": (FLOATS, lambda x: jax.nn.softplus(x)),
    "elu": (FLOATS, lambda x: jax.nn.elu(x), "abs(x) > 0.1"),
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
    "clamped_moments": (FLOATS, standardised, "abs(x) < 2"),
    "cosine": (
        f"{A_WARP}; w: in f32[32]",
        lambda x, w: jnp.full(32, x @ w / (jnp.linalg.norm(x) * jnp.linalg.norm(w))),
    ),
    "unclamped_quantise": ("y: out s8[64]; x: in f32[64]", quantise),
    "zero_point": (
        "y: out u8[32]; x: in f32[32]; zero: s32",
        lambda x, zero: jnp.clip(jnp.round(x * 4) + zero, 0, 255).astype(jnp.uint8),
        "0 <= zero <= 255",
        "-1000 <= x <= 1000",
    ),
    "magic_nibbles": ("y: out f16[32, 8]; x: in u32[32]; scale: f16", dequantise),
    "magic_round": (A_WARP, lambda x: jnp.round(x), "-1000 <= x <= 1000"),
    "atomic_largest": ("y: out f32[1] = 0; x: in f32[32]", lambda x: jnp.abs(x).max()),
    "signed_division": ("y: out s32[32]; x: in s32[32]", signed_division),
    "ragged_sum": (
        "y: out f32[32]; x: in f32[32, 6]; length: in s32[32]",
        lambda x, length: jnp.where(jnp.arange(6) < length[:, None], x, 0).sum(1),
        "0 <= length <= 6",
    ),
    "binary_search": ("y: out s32[32]; x: in f32[32]", lambda x: (jnp.arange(-3, 4) < x[:, None]).sum(1)),
    "interpolate": (f"{A_WARP}; w: in f32[7]", interpolate),
    "fixed_mask": (A_WARP, lambda x: jax.nn.softmax(jnp.where(jnp.arange(32) < 20, x, -1e9)), "x > -1e8"),
    "cross_entropy_gradient": (
        "y: out f32[2, 4]; x: in f32[2, 4]; label: in s32[2]",
        lambda x, label: jax.grad(mean_cross_entropy)(x, label),
        "0 <= label < 4 or label == -100",
    ),
    "positives": (PARTIAL, launch("positives_otherwise", PARTIAL)),
}
# The kind of finding comes first.
WRONG = {
    "clamped_moments": ("wrong_value", FLOATS, standardised),
    "fixed_mask": ("special_value", *KERNELS["fixed_mask"][:2]),
    "nearly_positives": ("unwritten_output", PARTIAL, launch("positives", PARTIAL)),
    "short_maximum": ("special_value", A_WARP, lambda x: jax.nn.softmax(x)),
    "truncating_half": ("lost_rounding", "y: out f16[32]; x: in f32[32]", lambda x: x.astype(jnp.float16)),
    "copy": ("lost_rounding", A_WARP, lambda x: x.astype(jnp.float8_e4m3fn).astype(jnp.float32)),
    "last_row_lost": (
        "wrong_value",
        "y: out f32[32]; x: in f32[50, 32]; label: in s32[1]",
        lambda x, label: x[label[0]],
        "0 <= label < 50",
    ),
}


def check(entry, seconds=120):
    args, reference, *assume = KERNELS[entry]
    return kernvet.equiv(launch(entry, args, assume=assume), reference=reference, seconds=seconds)


@pytest.mark.parametrize("entry", KERNELS)
def test_proved(entry):
    report = check(entry)
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize("entry", WRONG)
def test_a_fault_that_real_numbers_hide_is_found(entry):
    kind, args, reference, *assume = WRONG[entry]
    report = kernvet.equiv(launch(entry, args, assume=assume), reference=reference)
    assert [finding.kind for finding in report.findings[:1]] == [kind], str(report)


def test_a_mask_that_stands_for_infinity_is_listed():
    assert "the constant -1e+09 stands for -inf" in check("fixed_mask").to_json()


def test_a_sum_that_is_made_for_its_rounding_is_not_the_identity():
    assert kernvet.equiv(launch("magic_round", A_WARP), reference=lambda x: x, seconds=4).verdict != "proved"


def test_a_reciprocal_is_not_read_as_exact_where_integers_meet_it():
    kernel = launch("by_reciprocal", "y: out s32[32]; x: in u8[32]")
    assert kernvet.equiv(kernel, reference=lambda x: (x / 41).astype(jnp.int32), seconds=4).verdict != "proved"


def test_top_k_is_proved_against_what_xla_makes_of_it():
    kernel = kernvet.jax_kernel(
        src=lambda x: jax.lax.top_k(x, 2), args=["y: out f32[2]", "k: out s32[2]", "x: in f32[8]"]
    )
    assert kernvet.equiv(kernel).verdict == "proved"


@pytest.mark.parametrize(
    ("entry", "why"),
    [("cleared_by_volatile", "another order"), ("block_scope", "scope of one block"), ("cached_read", "cache")],
)
def test_what_rests_on_more_than_the_memory_model_fails(entry, why):
    args = ["y: out f32[1] = 0", "x: in f32[64]", *["copy: scratch f32[64]"] * (entry == "cached_read")]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args, grid=2, block=32)
    report = kernvet.equiv(kernel, reference=lambda x: x.sum())
    assert (report.verdict, why in str(report)) == ("failed", True), str(report)
