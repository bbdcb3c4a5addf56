"""Further kinds of input for XLA, on which every bit pattern is a fair one."""

import dataclasses
from collections.abc import Callable

import numpy as np

from kernvet.fuzz.distributions import BY_LABEL, DISTRIBUTIONS, Distribution, Draw
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array

_FINITE = ("ordinary", "signs", "tiny", "large", "negative", "small integers", "positive", "sparse", "tied", "constant")


def _one_of_them(draw: Draw) -> Distribution:
    return BY_LABEL[_FINITE[draw.rng.integers(len(_FINITE))]]


def _ascending(draw: Draw) -> Array:
    """Indices that keep a scatter's promises to be sorted and unique."""
    axis = int(np.argmax(draw.shape)) if draw.shape else 0
    return np.asarray(np.indices(draw.shape, sparse=True)[axis] + np.zeros(draw.shape, int) if draw.shape else 0)


def _edges(draw: Draw) -> Array:
    """Around the powers of two at which sums, products and shifts of this type wrap."""
    width = dtypes.width(draw.dtype)
    powers = [
        sign * 2 ** min(bit, 62) for bit in (width // 2 - 1, width // 2, width - 2, width - 1) for sign in (1, -1)
    ]
    near = draw.among([*powers, -(2**63), width]) + draw.among([-1, 0, 0, 1])
    small = draw.between(-2, max((3, *(min(length, 12) for length in draw.lengths))))
    return draw.sometimes(0.5, small, draw.sometimes(0.6, near, draw.between(-(2**63), 2**63 - 1)))


def _across_scales(draw: Draw) -> Array:
    return np.asarray(draw.among([-1, 1]) * np.exp2(draw.rng.uniform(-12, 7, draw.shape)))


def _within(limit: float) -> Callable[[Draw], Array]:
    return lambda draw: np.asarray(draw.rng.uniform(-limit, limit, draw.shape))


def _near_the_identity(draw: Draw) -> Array:
    """Matrices that are well conditioned and positive definite, whichever triangle is read."""
    if len(draw.shape) < 2 or draw.shape[-1] != draw.shape[-2]:
        return draw.normal()
    return np.asarray(draw.normal() / (8 * draw.shape[-1]) + 1.5 * np.eye(draw.shape[-1]))


DOMINANT = Distribution("diagonally dominant", _near_the_identity, _ascending)
ASCENDING = Distribution("ascending", lambda draw: 1 + np.abs(draw.normal()), _ascending)
EDGES = Distribution("integer edges", _within(1), _edges)
MIXED = Distribution(
    "mixed", lambda draw: _one_of_them(draw).floats(draw), lambda draw: _one_of_them(draw).integers(draw), vouches=False
)
ACROSS_SCALES = Distribution("many scales", _across_scales, _edges, vouches=False)

FOR_A_FUSION = (
    *(BY_LABEL[label] for label in ("ordinary", "signs", "positive")),
    ASCENDING,
    EDGES,
    BY_LABEL["sparse"],
    DOMINANT,
)
FOR_A_MODULE = (*DISTRIBUTIONS[:2], EDGES, *DISTRIBUTIONS[2:], ASCENDING, MIXED, ACROSS_SCALES, DOMINANT)


def repeating(distribution: Distribution) -> Distribution:
    """For arrays so large that drawing each cell in 64 bits would fill the memory."""
    return _Repeating(distribution.label, distribution.floats, distribution.integers, distribution.vouches)


class _Repeating(Distribution):
    def sample(self, draw: Draw) -> Array:
        # A prime, so that no stride lines up with it.
        period = 1_000_003
        if np.prod(draw.shape) <= period:
            return super().sample(draw)
        return np.resize(super().sample(dataclasses.replace(draw, shape=(period,))), draw.shape)
