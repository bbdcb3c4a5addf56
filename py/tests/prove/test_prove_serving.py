"""Roundings by bits, floor division, tables, top-k and loops on data: right kernels, and wrong twins."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/prove/serving.cu"
ROUNDED = "y: out bf16[32]; x: in f32[32]"
OF_THREE = "y: out bf16[32]; a: in f32[32]; b: in f32[32]; c: in f32[32]"
DIVIDED = "quotient: out {0}[32]; rest: out {0}[32]; a: in {0}[32]; b: in {0}[32]"
DEQUANTISED = "y: out f32[64]; packed: in u8[32]; absmax: in f32[4]"
DOT = "y: out f32[1]; packed: in u32[32]; absmax: in f32[4]; table: in f32[16]; x: in f32[256]"
QUANTISED = "packed: out u8[32]; absmax: out f32[1]; x: in f32[64]"
TOP = "values: out f32[2, 3]; indices: out s32[2, 3]; x: in f32[2, 12]; n: s32 = 12"
ALIGNED = (
    "order: out s32[10]; owners: out s32[5]; total: out s32[1]; ids: in s32[7]; "
    "tokens: s32 = 7; block: s32 = 2; room: s32 = 10"
)
SCATTERED = "y: out f32[9] = 0; x: in f32[3]; lengths: in s32[3]"
# Masked logits tie with what these kernels use for a mask of their own.
UNMASKED = "x > -1e30"
LEVELS = np.array(
    [
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ],
    np.float32,
)


def rounded(x):
    return x.astype(jnp.bfloat16)


def rounded_fma(a, b, c):
    return rounded(a * b + c)


def divided(a, b):
    return a // b, a % b


def dequantised(packed, absmax):
    codes = jnp.stack([packed >> 4, packed & 15], 1).reshape(4, 16)
    return (jnp.asarray(LEVELS)[codes] * absmax[:, None]).ravel()


def dequantised_dot(packed, absmax, table, x):
    codes = packed[:, None] >> jnp.arange(0, 32, 4, dtype=jnp.uint32) & 15
    return (table[codes].reshape(4, 64) * absmax[:, None]).ravel() @ x


def coded(x):
    return (x[:, None] > (LEVELS[1:] + LEVELS[:-1]) / 2).sum(1).astype(jnp.uint8)


def quantised(x):
    largest = jnp.maximum(jnp.abs(x).max(), 1e-8)
    codes = coded(x / largest)
    return codes[::2] << 4 | codes[1::2], largest


def top_three(x):
    return tuple(jax.lax.top_k(x, 3))


def segments(lengths, count):
    ends, i = jnp.cumsum(lengths)[:, None], jnp.arange(count)
    return (ends - lengths[:, None] <= i) & (i < ends)


def repeated(x, lengths):
    return jnp.where(segments(lengths, 9), x[:, None], 0).sum(0)


def sparse_product(starts, columns, entries, x):
    i = jnp.arange(len(entries))
    return jnp.where((starts[:-1, None] <= i) & (i < starts[1:, None]), entries * x[columns], 0).sum(1)


def aligned(ids, experts=3, block=2, room=10):
    is_routed = (ids[:, None] == jnp.arange(experts)).astype(jnp.int32)
    padded = (is_routed.sum(0) + block - 1) // block * block
    ends = jnp.cumsum(padded)
    places = ((ends - padded + jnp.cumsum(is_routed, 0) - 1) * is_routed).sum(1)
    order = jnp.full(room, len(ids)).at[places].set(jnp.arange(len(ids)))
    owners = (ends <= jnp.arange(0, room, block)[:, None]).sum(1)
    return order.astype(jnp.int32), jnp.where(owners < experts, owners, -1).astype(jnp.int32), ends[-1:]


def check(entry, args, reference, *assume, grid=1, block=32):
    kernel = kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args.split("; "), grid=grid, block=block, assume=assume)
    return kernvet.equiv(kernel, reference=reference, seconds=120)


# By entry: the arguments, the reference, what is assumed, and the launch.
RIGHT = {
    "to_bf16<0>": lambda run: run(ROUNDED, rounded),
    "guarded_fma_to_bf16<0>": lambda run: run(OF_THREE, rounded_fma),
    "quotient_to_bf16": lambda run: run("y: out bf16[32]; a: in f32[32]; b: in f32[32]", lambda a, b: rounded(a / b)),
    "pairs_to_bf16": lambda run: run("y: out bf16[64]; x: in f32[64]", lambda x: rounded(x + x)),
    "floor_divide<int, 0>": lambda run: run(DIVIDED.format("s32"), divided, "b != 0"),
    "floor_divide<long, 0>": lambda run: run(DIVIDED.format("s64"), divided, "b != 0"),
    "floor_divide_by_signs<int>": lambda run: run(DIVIDED.format("s32"), divided, "b != 0"),
    "floor_divide_by<long, 7>": lambda run: run(DIVIDED.format("s64").rpartition("; ")[0], lambda a: divided(a, 7)),
    "wrap_around": lambda run: run(DIVIDED.format("s32").partition("; ")[2], lambda a, b: a % b, "0 < b < 1000000"),
    "float_remainder": lambda run: run(DIVIDED.format("f32").partition("; ")[2], lambda a, b: a % b, "b != 0"),
    "dequantise_bytes<true>": lambda run: run(DEQUANTISED, dequantised),
    "dequantise_bytes<false>": lambda run: run(DEQUANTISED, dequantised),
    "dequantised_dot<0>": lambda run: run(DOT, dequantised_dot),
    "code_by_search<0>": lambda run: run("y: out u8[32]; x: in f32[32]", coded),
    "quantise_by_search": lambda run: run(QUANTISED, quantised),
    "nearest_level": lambda run: run("y: out u8[32]; x: in f32[32]", lambda x: jnp.abs(x[:, None] - LEVELS).argmin(1)),
    "top_k_by_argmax<3, 0>": lambda run: run(TOP, top_three, UNMASKED, grid=2),
    "top_k_by_insertion<3, false>": lambda run: run(TOP, top_three, UNMASKED, block=2),
    "segment_sums": lambda run: run(
        "y: out f32[4]; x: in f32[16]; lengths: in s32[4]",
        lambda x, lengths: jnp.where(segments(lengths, 16), x, 0).sum(1),
        "0 <= lengths <= 4",
        block=4,
    ),
    "sparse_product": lambda run: run(
        "y: out f32[4]; starts: in s32[5]; columns: in s32[12]; entries: in f32[12]; x: in f32[6]",
        sparse_product,
        "0 <= starts <= 12",
        "0 <= columns < 6",
        block=4,
    ),
    "repeat_by_lengths<0>": lambda run: run(SCATTERED, repeated, "0 <= lengths <= 3", block=3),
    "align_to_blocks<3, 4, 0>": lambda run: run(ALIGNED, aligned, "0 <= ids < 3", block=4),
}
# The right kernel that it is declared like, and the kinds of finding that may come first.
WRONG = {
    "to_bf16<1>": ("to_bf16<0>", "wrong_value lost_rounding"),
    "guarded_fma_to_bf16<1>": ("guarded_fma_to_bf16<0>", "wrong_value lost_rounding"),
    "floor_divide<int, 1>": ("floor_divide<int, 0>", "wrong_value"),
    "code_by_search<1>": ("code_by_search<0>", "wrong_value"),
    "top_k_by_argmax<3, 1>": ("top_k_by_argmax<3, 0>", "wrong_value special_value"),
    "top_k_by_insertion<3, true>": ("top_k_by_insertion<3, false>", "wrong_value"),
    "repeat_by_lengths<1>": ("repeat_by_lengths<0>", "race"),
    "repeat_by_lengths<2>": ("repeat_by_lengths<0>", "race"),
    "align_to_blocks<3, 4, 1>": ("align_to_blocks<3, 4, 0>", "wrong_value race"),
}


@pytest.mark.parametrize("entry", RIGHT)
def test_a_right_kernel_is_proved(entry):
    report = RIGHT[entry](partial(check, entry))
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize("entry", WRONG)
def test_a_wrong_twin_fails(entry):
    twin, kinds = WRONG[entry]
    report = RIGHT[twin](partial(check, entry))
    assert report.verdict == "failed" and report.findings[0].kind in kinds.split(), str(report)


def test_ties_away_from_zero_are_not_ties_to_even():
    assert check("to_bf16<2>", ROUNDED, rounded).verdict != "proved"
