"""Which differences between the runs of an autotuned kernel count."""

import numpy as np
import pytest

from kernvet.spec.dtypes import BF16, F32, S8, S32
from kernvet.virtual_gpu.triton import comparison

NORMAL = np.random.default_rng(0).standard_normal((2, 256))
X, OTHER = NORMAL


def cells(values, dtype=F32):
    return comparison.Cells(np.asarray(values).astype(dtype), np.ones(len(values), bool))


def changed(values, at, value):
    values = np.array(values)
    values[at] = value
    return values


@pytest.mark.parametrize(
    ("first", "second", "dtype", "offset"),
    [
        pytest.param(X, X + 0.01 * OTHER, BF16, None, id="rounding"),
        pytest.param(1e-7 * X, 1e-7 * OTHER, F32, None, id="sums that cancel"),
        pytest.param(changed(X, 3, np.nan), changed(X, 3, -np.nan), F32, None, id="two NaNs"),
        pytest.param(X, np.roll(X, 1) / 2 + X / 2, F32, None, id="partial sums"),
        pytest.param(X, changed(OTHER, slice(128, None), 0), F32, None, id="one result a block"),
        pytest.param(np.arange(256), np.arange(256)[::-1], S32, None, id="slots from an atomic"),
        pytest.param(20 * X, 20 * X + 0.5, S8, None, id="quantised"),
        pytest.param(X, changed(X, 7, X[7] + 1), F32, 7, id="one wrong cell"),
        pytest.param(X, changed(X, 9, np.nan), BF16, 9, id="a NaN"),
        pytest.param(X, changed(X, 9, np.inf), F32, 9, id="an infinity"),
        pytest.param(X + 9, changed(X + 9, slice(64, None), 0), F32, 64, id="a tail that stays zero"),
        pytest.param(X + 9, 2 * (X + 9), F32, 0, id="a wrong scale"),
        pytest.param(np.arange(256), changed(np.arange(256), 5, 6), S32, 5, id="an index off by one"),
        pytest.param(X > 9, changed(X > 9, 2, True), S8, 2, id="a flag"),
    ],
)
def test_between_configs(first, second, dtype, offset):
    before, noise = cells(np.zeros(256), dtype), comparison.noise_of([cells(X)])
    difference = comparison.between_configs(before, cells(first, dtype), cells(second, dtype), noise, has_atomics=True)
    assert (difference and difference.offset) == offset


def test_a_second_run_may_round_again_but_not_take_a_small_step():
    once = cells(X)
    assert comparison.between_repeats(once, cells(np.nextafter(once.values, 9))) is None
    assert comparison.between_repeats(once, cells(X * (1 - 1e-5))).cells == 256
