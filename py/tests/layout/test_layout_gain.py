import random

import pytest

from kernvet.layout import timing
from kernvet.layout.gain import shortfall
from kernvet.layout.summary import summarize
from kernvet.spec.proto.layout_pb2 import Layout, Simulation, Timing


def measured(low, high, taken_after=100):
    return Layout(
        reordered=True,
        blocks=1,
        before=Simulation(taken_branches=100),
        after=Simulation(taken_branches=taken_after),
        timing=Timing(gain=(low + high) / 2, gain_low=low, gain_high=high, confidence=0.99, clock="CPU time"),
    )


@pytest.mark.parametrize(("pairs", "rank"), [(8, 0), (12, 1), (24, 5)])
def test_the_interval_is_the_sign_tests(pairs, rank):
    result = timing.summarize([(100, 100 - gain) for gain in range(pairs)])
    assert (result.gain_low, result.gain_high) == pytest.approx((rank / 100, (pairs - 1 - rank) / 100))


def test_noise_is_seldom_a_difference_and_a_slowdown_nearly_always_is():
    rng = random.Random(0)

    def trials(ratio):
        return [timing.summarize([(1, ratio * rng.gauss(1, 0.015)) for _ in range(24)]) for _ in range(300)]

    assert sum(not each.gain_low <= 0 <= each.gain_high for each in trials(1)) <= 6
    assert sum(each.gain_high < 0 for each in trials(1.03)) >= 295


@pytest.mark.parametrize(
    ("layout", "fails"),
    [
        (measured(0.06, 0.09), False),
        (measured(-0.01, 0.04, taken_after=50), True),
        (measured(-0.10, 0.06, taken_after=90), False),
        (measured(-0.10, 0.06, taken_after=99), True),
    ],
)
def test_only_an_interval_or_a_count_fails_min_gain(layout, fails):
    assert (shortfall(layout, 0.05) is not None) == fails


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(-0.01, 0.05, "no measurable difference"), (0.01, 0.03, "2.0% less"), (-0.03, -0.01, "2.0% more")],
)
def test_a_difference_is_claimed_only_outside_the_interval(low, high, words):
    assert any(line.startswith(f"CPU time: {words}") for line in summarize(measured(low, high)))
