"""Tests whether two sets of runs have outputs of one distribution. Arrays have a row for each run."""

import math
from typing import NamedTuple

import numpy as np

from kernvet.spec.dtypes import Array

FALSE_ALARM_RATE = 1e-9
_CLIP = 3.0
# A cell whose spread is below this many tolerances counts as nearly constant.
_LEAST_SPREAD = 8


class Statistic(NamedTuple):
    """`what` is "cell", a key of `_summaries`, or "lag". `at` is the cell or the lag."""

    what: str
    at: int


class Gap(NamedTuple):
    """The shares of each side's runs in which the statistic is at most `threshold`."""

    statistic: Statistic
    threshold: float
    ours: float
    theirs: float


def difference(ours: Array, theirs: Array, tolerances: Array) -> Gap | None:
    """The clearest difference, if it is beyond chance. Values within a cell's tolerance count as equal.

    Each statistic is a function of one run and of the pooled runs. So with equal distributions the runs are
    exchangeable, and the count of ours below any threshold is hypergeometric.
    """
    pooled = np.concatenate([ours, theirs])
    groups = {"cell": (pooled, tolerances), **_summaries(pooled, tolerances)}
    limit = _log_limit(len(ours), sum(values.shape[1] for values, _ in groups.values()))
    found = []
    for what, (values, slack) in groups.items():
        first, second = np.split(values, 2)
        above, below = _log_chances(first + slack, second), _log_chances(second + slack, first)
        chances = np.minimum(above.min(0), below.min(0))
        if chances.size and chances[at := int(chances.argmin())] < limit:
            found.append((chances[at], _gap(Statistic(what, at), first[:, at], second[:, at])))
    return min(found, key=lambda each: each[0])[1] if found else None


def resolution(runs: int, cells: int) -> float:
    """The difference in the chance of an even event that would show, for one cell."""
    counts = np.arange(runs // 2, runs + 1)
    return 2 * int(counts[np.argmax(_log_chance(runs, runs, counts) < _log_limit(runs, 3 * cells))]) / runs - 1


def _log_limit(runs: int, statistics: int) -> float:
    """The count moves by one at a time, so at each threshold it can first become unlikely in two places."""
    return math.log(FALSE_ALARM_RATE / (4 * runs * max(statistics, 1)))


def _summaries(pooled: Array, tolerances: Array) -> dict[str, tuple[Array, Array]]:
    """Averages over cells show a slight bias. Products of cells a fixed distance apart show shared random numbers."""
    found = {}
    for kind, values in (("values", pooled), ("magnitudes", np.abs(pooled))):
        spread = np.maximum(values.std(0), _LEAST_SPREAD * tolerances)
        spread = np.where(spread > 0, spread, 1.0)
        scores, slack = np.clip((values - values.mean(0)) / spread, -_CLIP, _CLIP), tolerances / spread
        # The transform's own rounding must not break a tie either.
        cells, noise = scores.shape[1], 1e-9
        products = np.fft.irfft(np.abs(np.fft.rfft(scores, 2 * cells)) ** 2)[:, :cells] / np.arange(cells, 0, -1)
        found[f"mean of {kind}"] = scores.mean(1, keepdims=True), slack.mean(keepdims=True) + noise
        found[f"lag of {kind}"] = products, np.full(cells, 2 * slack.max() + noise)
    return found


def _log_chances(low: Array, high: Array) -> Array:
    """For each threshold and column, how unlikely it is that so many of `low` lie below. Ties count against that."""
    runs = len(low)
    counts = np.cumsum(np.argsort(np.concatenate([high, low]), 0, kind="stable") >= runs, 0)
    below = np.arange(1, 2 * runs + 1)[:, None]
    return np.where(2 * counts > below, _log_chance(runs, below, counts), 0.0)


def _log_chance(runs: int, below: Array | int, ours: Array) -> Array:
    factorials = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, 2 * runs + 1)))])

    def choices(total: int, chosen: Array | int) -> Array:
        return np.asarray(factorials[total] - factorials[chosen] - factorials[total - chosen])

    return np.asarray(choices(runs, ours) + choices(runs, below - ours) - choices(2 * runs, below))


def _gap(statistic: Statistic, ours: Array, theirs: Array) -> Gap:
    thresholds = np.unique(np.concatenate([ours, theirs]))
    shares = [np.searchsorted(np.sort(each), thresholds, "right") / len(each) for each in (ours, theirs)]
    at = int(np.abs(shares[0] - shares[1]).argmax())
    return Gap(statistic, float(thresholds[at]), float(shares[0][at]), float(shares[1][at]))
