"""The kinds of py/tests/prove/test_prove_serving.py, in Triton against PyTorch."""

from pathlib import Path

import pytest

import kernvet

pytest.importorskip("torch")

SOURCE = Path(__file__).parents[3] / "testdata/pytorch/serving.py"
ROUNDED = "y: out bf16[32]; a: in f32[32]; b: in f32[32]; c: in f32[32]"
DIVIDED = "quotient: out s64[32]; rest: out s64[32]; a: in s64[32]; b: in s64[32]"
TOP = "values: out f32[2, 2]; indices: out s64[2, 2]; x: in f32[2, 8]; k: s32 = 2"
WEIGHTS = "y: out f32[2, 2]; x: in f32[2, 8]; k: s32 = 2"
ALIGNED = (
    "order: out s32[10]; owners: out s32[5]; total: out s32[1]; ids: in s32[7]; "
    "experts: s32 = 3; block: s32 = 2; room: s32 = 10"
)
# The reference, the arguments, and what is assumed.
RIGHT = {
    "fma_to_bf16": ("plain_fma_to_bf16", ROUNDED),
    "floor_divide": ("plain_floor_divide", DIVIDED, "b != 0"),
    "dequantise": (
        "plain_dequantise",
        "y: out bf16[3, 64]; packed: in u8[3, 32]; absmax: in f32[3]; table: in f32[16]",
    ),
    "quantise": ("plain_quantise", "codes: out u8[2, 32]; x: in f32[2, 32]; table: in f32[16]"),
    "from_libdevice": ("plain_from_libdevice", "y: out f32[3, 32]; x: in f32[3, 32]"),
    "top_k": ("plain_top_k", TOP, "x > -1e30"),
    "top_k_last_tie_first": ("plain_top_k", TOP, "x > -1e30"),
    "route": ("plain_route", TOP),
    "renormalised": ("plain_renormalised", WEIGHTS),
    "softmax_of_the_best": ("plain_softmax_of_the_best", WEIGHTS, "x > -1e30"),
    "largest": ("plain_largest", "values: out f32[2, 4]; x: in f32[2, 16]; k: s32 = 4"),
    "segment_sums": ("plain_segment_sums", "y: out f32[4]; x: in f32[24]; lengths: in s32[4]", "0 <= lengths <= 6"),
    "align_to_blocks": ("plain_align_to_blocks", ALIGNED, "0 <= ids < 3"),
}

pytestmark = pytest.mark.usefixtures("one_worker")


def check(entry, plain, args, *assume):
    reference = kernvet.torch_kernel(SOURCE, plain)
    kernel = kernvet.torch_kernel(SOURCE, entry, args.split("; "), assume=assume, reference=reference)
    return kernvet.equiv(kernel, seconds=90)


@pytest.mark.parametrize("entry", RIGHT)
def test_a_right_launcher_is_proved(entry):
    report = check(entry, *RIGHT[entry])
    assert report.verdict == "proved", str(report)


def test_an_open_order_of_ties_is_listed():
    assert "leaves the order of equal values open" in check("top_k", *RIGHT["top_k"]).to_json()


def test_tied_values_may_not_share_an_index():
    report = check("top_k_repeating_ties", *RIGHT["top_k"])
    assert report.verdict == "unknown" and "one index twice" in report.reason, str(report)


def test_weights_that_are_wrong_for_one_logit_fail():
    assert check("renormalised_by_too_few", *RIGHT["renormalised"]).verdict == "failed"
