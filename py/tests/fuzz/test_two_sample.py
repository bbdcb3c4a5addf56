"""The two-sample test, on distributions that are known."""

import numpy as np
import pytest

from kernvet.fuzz import two_sample

SHAPE = (512, 48)


def difference(ours, theirs, tolerance=0.0):
    return two_sample.difference(ours.astype(float), theirs.astype(float), np.full(SHAPE[1], tolerance))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["normal", "poisson", "exponential"])
def test_equal_distributions_show_none(kind, seed):
    draw = getattr(np.random.default_rng(seed), kind)
    assert difference(draw(size=SHAPE), draw(size=SHAPE)) is None


def test_rounding_is_no_difference():
    ours, theirs = np.random.default_rng(0).random((2, *SHAPE)) < 0.5
    assert difference(ours * 1.001, theirs, 0.002) is None
    assert difference(ours * 1.003, theirs, 0.002).statistic.what == "cell"


def test_a_rare_value_that_the_reference_never_gives_shows():
    rng = np.random.default_rng(0)
    ours = np.zeros(SHAPE)
    ours[:, 7] = rng.random(SHAPE[0]) < 0.12
    assert difference(ours, np.zeros(SHAPE)).statistic == ("cell", 7)


def test_repeated_random_numbers_show_by_their_distance():
    rng = np.random.default_rng(0)
    what, lag = difference(np.tile(rng.normal(size=(512, 24)), 2), rng.normal(size=SHAPE)).statistic
    assert what.startswith("lag") and lag == 24
