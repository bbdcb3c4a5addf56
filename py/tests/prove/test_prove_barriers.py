"""Barriers under conditions that depend on data."""

from pathlib import Path

import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/prove/barriers.cu"


def check(entry, assume):
    args = ["y: out f32[64]", "x: in f32[64]", "n: in s32[1]"]
    kernel = kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args, grid=1, block=64, assume=[assume])
    return kernvet.equiv(kernel, reference=lambda x, n: x[::-1] * n)


@pytest.mark.parametrize("entry", ["early_return", "counted_loop"])
def test_a_barrier_orders_the_side_that_it_is_on(entry):
    report = check(entry, "0 <= n <= 5")
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize(
    "entry", ["skipped_barrier", "barrier_on_the_other_side", "stored_again_after_the_barrier", "stored_again"]
)
def test_it_orders_nothing_where_it_is_not_reached(entry):
    assert check(entry, "0 <= n <= 4000").verdict in ("failed", "unknown")
