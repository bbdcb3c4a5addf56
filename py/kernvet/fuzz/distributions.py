"""The kinds of input that bring faults out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F16, F32, F64, PRED, S64, Array, DType
from kernvet.values.exact import EXACT

_MOST_VAST = 8


@dataclass(frozen=True)
class Draw:
    """A request for the values of one input."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: DType
    # The program's constants and scalars.
    landmarks: tuple[float, ...]
    # The lengths of the buffers' axes, around which indices go out of range.
    lengths: tuple[int, ...]
    # Whether any integer is a fair input. A wide one in C or CUDA may be a count, or overflow with no defined result.
    any_integer: bool
    # Among the float buffers.
    position: int = 0

    def normal(self) -> Array:
        return np.asarray(self.rng.standard_normal(self.shape))

    def between(self, low: int, high: int) -> Array:
        return np.asarray(self.rng.integers(low, high, self.shape, endpoint=True))

    def among(self, choices: object) -> Array:
        pool = np.asarray(choices).ravel()
        return np.asarray(pool[self.between(0, len(pool) - 1)])

    def sometimes(self, share: float, values: Array, otherwise: Array | int) -> Array:
        return np.where(self.rng.random(self.shape) < share, values, otherwise)


def _signs(draw: Draw) -> Array:
    return draw.among([-1, 1] if dtypes.is_float(draw.dtype) or dtypes.is_signed(draw.dtype) else [0, 1])


def _small_integers(draw: Draw) -> Array:
    return draw.between(-3, 3) if dtypes.is_float(draw.dtype) or dtypes.is_signed(draw.dtype) else draw.between(0, 6)


def _large(draw: Draw) -> Array:
    """Short significands, so that it is their size that tells, and not the rounding of their squares."""
    return np.clip(np.rint(32 * draw.normal()), -150, 150) * 64


def _sparse(values: Callable[[Draw], Array]) -> Callable[[Draw], Array]:
    return lambda draw: draw.sometimes(0.1 if np.prod(draw.shape) > 32 else 0.5, values(draw), 0)


def _near_landmarks(draw: Draw) -> Array:
    with np.errstate(all="ignore"):
        points = np.array([0.0, 1.0, *draw.landmarks]).astype(draw.dtype)
        points = points[np.isfinite(points)]
        bits = points[points != 0].view(dtypes.unsigned_of(draw.dtype))
        neighbours = np.concatenate([bits - 1, bits + 1]).view(draw.dtype).astype(F64)
    chosen = draw.sometimes(0.7, draw.among(points.astype(F64)), draw.among(neighbours[np.isfinite(neighbours)]))
    return chosen * draw.among([-1, 1, 1])


def _halves(draw: Draw) -> Array:
    """Ties for maxima and sorts, and for roundings to integers."""
    return draw.among(draw.rng.integers(-7, 8, 4) / 2)


def _dyadic(draw: Draw) -> Array:
    """Whatever power of two scales them, some land halfway between two integers."""
    return np.asarray((2 * draw.between(-8, 7) + 1) * np.exp2(draw.between(-8, 2)))


def _zeros(draw: Draw) -> Array:
    return np.zeros(draw.shape)


def _ramp(draw: Draw) -> Array:
    """Sorted, so that a running maximum changes at every step or at none."""
    return np.sort(8 * draw.normal(), axis=None)[:: draw.rng.choice([-1, 1])].reshape(draw.shape)


def _level_rows(draw: Draw) -> Array:
    """Their squares are inexact, so that a variance taken in one pass may come out below zero."""
    return np.broadcast_to(draw.rng.uniform(50, 200, (*draw.shape[:-1], 1) if draw.shape else ()), draw.shape)


def _offset_rows(draw: Draw) -> Array:
    """Whole numbers around a mean that dwarfs their spread. A row's sum is exact, and the sum of its squares is not."""
    mean = np.clip(2**23 >> max((1, *draw.shape[-1:])).bit_length() - 1, 256, 4096)
    return np.asarray(min(mean, 2 ** (int(ml_dtypes.finfo(draw.dtype).nmant))) + np.rint(draw.normal()))


def _near_ties(draw: Draw) -> Array:
    """Different numbers that a narrower type takes for one."""
    bits = int(ml_dtypes.finfo(draw.dtype).nmant)
    gaps = np.exp2(draw.rng.uniform(-min(bits, 23), -11 if bits > 11 else 2 - bits, draw.shape))
    return np.asarray(draw.rng.choice([0.8125, 1.375, 5.5]) * (1 + draw.among([-1, 1]) * gaps))


def _opposed(size: float, bit: int) -> Callable[[Draw], Array]:
    """Buffers differ in sign by this bit of their position, so that all scores, as of q·k, are far below zero."""

    def values(draw: Draw) -> Array:
        sign = -1 if draw.position >> bit & 1 else 1
        return sign * size * (1 + draw.between(0, 3) / 64) if draw.shape else np.asarray(draw.rng.uniform(0.25, 1))

    return values


def _vast(position: int) -> Callable[[Draw], Array]:
    """One buffer is beyond the range of f16, unless that is its type."""

    def values(draw: Draw) -> Array:
        is_chosen = draw.shape and draw.position == position
        return _large(draw) * (1 if draw.dtype == F16 else 128) if is_chosen else draw.normal()

    return values


def _spiked(at_the_end: bool) -> Callable[[Draw], Array]:
    """One cell of each row is so far above the rest that a maximum which misses it lets exp overflow."""

    def values(draw: Draw) -> Array:
        if not draw.shape or not draw.shape[-1]:
            return draw.normal()
        length = draw.shape[-1]
        # The first cell is missed more often than its share.
        spike = length - 1 if at_the_end else draw.rng.integers(-(length // 3), length, (*draw.shape[:-1], 1)).clip(0)
        return np.where(np.arange(length) == spike, 200.0, draw.normal())

    return values


def _scattered(draw: Draw) -> Array:
    """Each cell has a scale of its own, so that an epsilon counts in some cells while the other terms still show."""
    lowest = -min(28, int(ml_dtypes.finfo(draw.dtype).maxexp) // 4)
    return np.asarray(draw.among([-1, 1]) * np.exp2(draw.rng.uniform(lowest, 2, draw.shape)))


def _spread(low: float, high: float) -> Callable[[Draw], Array]:
    """Magnitudes between these shares of the type's range of exponents."""

    def values(draw: Draw) -> Array:
        exponents = draw.rng.uniform(low, high, draw.shape) * (int(ml_dtypes.finfo(draw.dtype).maxexp) - 2)
        return np.asarray(draw.among([-1, 1]) * np.exp2(exponents))

    return values


def _sprinkled(*specials: float) -> Callable[[Draw], Array]:
    """So few that most results depend on at most one."""

    def values(draw: Draw) -> Array:
        result = draw.sometimes(0.5 / max(1, max(draw.shape, default=1)), draw.among(specials), draw.normal())
        if result.size > 1:
            result.flat[draw.rng.integers(result.size)] = draw.rng.choice(specials)
        return result

    return values


def _ordinary_integers(draw: Draw) -> Array:
    if dtypes.width(draw.dtype) <= 8:
        return _any_bits(draw)
    return draw.between(-100 if dtypes.is_signed(draw.dtype) else 0, 100)


def _any_bits(draw: Draw) -> Array:
    if draw.dtype.itemsize > 2 and not draw.any_integer and (dtypes.is_signed(draw.dtype) or not draw.shape):
        return draw.between(-1000 if dtypes.is_signed(draw.dtype) else 0, 1000)
    return draw.between(-(2**63), 2**63 - 1)


def _extreme_integers(draw: Draw) -> Array:
    if not draw.any_integer:
        return _any_bits(draw)
    half = 2 ** (dtypes.width(draw.dtype) - 1)
    return draw.among([-half, -half + 1, half - 1, half - 2, half // 2, -1, 0, 1])


def _wide_integers(draw: Draw) -> Array:
    """Of every length, so that some sums and products overflow and some fit. A scalar is too likely to be a count."""
    if not draw.shape:
        return _ordinary_integers(draw)
    any_length = draw.between(-(2**63), 2**63 - 1) >> draw.between(64 - dtypes.width(draw.dtype), 63)
    return draw.sometimes(0.4, _extreme_integers(replace(draw, any_integer=True)), any_length)


def _wide_scalars(bits: int, sign: int = 1) -> Callable[[Draw], Array]:
    def values(draw: Draw) -> Array:
        length = min(bits, dtypes.width(draw.dtype) - dtypes.is_signed(draw.dtype))
        return _ordinary_integers(draw) if draw.shape else sign * draw.between(2 ** (length - 1), 2**length - 1)

    return values


def _indices(draw: Draw) -> Array:
    longest = max(1, int(draw.rng.choice(draw.lengths or (1,))))
    return draw.between(-2, longest + 1) if draw.any_integer else draw.between(0, longest - 1)


def _integer_landmarks(draw: Draw) -> Array:
    whole = [int(point) for point in draw.landmarks if point == int(point) and (draw.any_integer or abs(point) < 2**16)]
    return draw.among([0, *whole]) + draw.among([-1, 0, 0, 1] if dtypes.is_signed(draw.dtype) else [0, 0, 1])


def _negative_integers(draw: Draw) -> Array:
    return draw.between(-7, -1) if dtypes.is_signed(draw.dtype) else _ordinary_integers(draw)


@dataclass(frozen=True)
class Distribution:
    label: str
    floats: Callable[[Draw], Array]
    integers: Callable[[Draw], Array]
    # Whether agreement on it says that a cell is right. On constant inputs, for one, a wrong index goes unseen.
    vouches: bool = True

    def sample(self, draw: Draw) -> Array:
        if draw.dtype == PRED and self.integers is _zeros:
            return np.zeros(draw.shape, PRED)
        if draw.dtype == PRED:
            return np.asarray(draw.rng.random(draw.shape) < (0.5 if self.vouches else draw.rng.choice([0.0, 0.1, 1.0])))
        if dtypes.is_integer(draw.dtype):
            return EXACT.convert(np.asarray(self.integers(draw), S64), draw.dtype)
        if draw.dtype.kind == "c":
            part = Draw(draw.rng, (*draw.shape, 2), F32 if draw.dtype.itemsize == 8 else F64, draw.landmarks, (), False)
            return np.ascontiguousarray(self.sample(part)).view(draw.dtype).reshape(draw.shape)
        return to_float(np.asarray(self.floats(draw), F64), draw.dtype)


def to_float(values: Array, dtype: DType) -> Array:
    """A finite number stays finite."""
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(values), np.clip(values, -largest, largest), values).astype(dtype)


ORDINARY = Distribution("ordinary", Draw.normal, _ordinary_integers)
LANDMARKS = Distribution("landmarks", _near_landmarks, _integer_landmarks, vouches=False)
# Such an integer may be taken for an index or a count, so only wrong values are reported.
WIDE_INTEGERS = Distribution("wide integer", Draw.normal, _wide_integers, vouches=False)
WIDE_SCALARS = tuple(
    Distribution("wide scalar", Draw.normal, _wide_scalars(bits, sign), vouches=False)
    for bits, sign in ((12, 1), (17, 1), (26, 1), (31, 1), (32, 1), (63, 1), (63, -1))
)
NOT_FINITE = (
    Distribution("NaN", _sprinkled(np.nan), _indices, vouches=False),
    Distribution("infinite", _sprinkled(np.inf, -np.inf, -0.0), _any_bits, vouches=False),
)
# For formulas that equal the reference's over the reals, and overflow where it does not.
STRESSES = (
    Distribution("last-spiked", _spiked(at_the_end=True), _indices, vouches=False),
    Distribution("spiked", _spiked(at_the_end=False), _indices, vouches=False),
    Distribution("far above zero", lambda draw: 64 + np.abs(_large(draw)), _indices, vouches=False),
)
# For those that equal it over the reals, and lose the answer in floats.
LEVEL_ROWS = Distribution("level", _level_rows, _small_integers, vouches=False)
OFFSET_ROWS = Distribution("offset", _offset_rows, _indices, vouches=False)
HUNDREDS = Distribution("hundreds", lambda draw: np.rint(64 * draw.normal()) * 2, _indices, vouches=False)
FAINT = Distribution("faint", lambda draw: 1e-8 * draw.normal(), _indices, vouches=False)
CANCELLING = (
    OFFSET_ROWS,
    LEVEL_ROWS,
    Distribution("nearly tied", _near_ties, _indices, vouches=False),
    HUNDREDS,
    FAINT,
)
SCATTERED = Distribution("scattered", _scattered, _ordinary_integers, vouches=False)


def vast(count: int) -> list[Distribution]:
    return [Distribution("vast", _vast(each), _indices, vouches=False) for each in range(min(count, _MOST_VAST))]


def for_buffers(count: int) -> list[Distribution]:
    """Each of this many float buffers is vast once, and any two have opposite signs once at each size."""
    bits = range(max(0, count - 1).bit_length())
    return [
        *(Distribution("opposed", _opposed(size, bit), _indices, vouches=False) for size in (16, 1024) for bit in bits),
        *vast(count),
    ]


# The most telling come first.
DISTRIBUTIONS = (
    ORDINARY,
    Distribution("signs", _signs, _signs),
    Distribution("tiny", lambda draw: 1e-3 * draw.normal(), _indices),
    LANDMARKS,
    Distribution("large", _large, _any_bits, vouches=False),
    Distribution("negative", lambda draw: -0.25 - np.abs(draw.normal()), _negative_integers),
    Distribution("zero", _zeros, _zeros, vouches=False),
    Distribution("small integers", _small_integers, _small_integers),
    Distribution("positive", lambda draw: draw.rng.uniform(0.05, 1, draw.shape), _indices),
    Distribution("sparse", _sparse(_signs), _sparse(_ordinary_integers)),
    Distribution("tied", _halves, lambda draw: draw.among(draw.rng.integers(0, 8, 3)), vouches=False),
    Distribution("dyadic", _dyadic, lambda draw: 2 ** draw.between(0, 9) - draw.between(0, 1), vouches=False),
    Distribution("sorted", _ramp, lambda draw: np.sort(_indices(draw), axis=None).reshape(draw.shape), vouches=False),
    Distribution(
        "constant",
        lambda draw: np.full(draw.shape, draw.rng.choice([-1.5, 0.75, 3.0])),
        lambda draw: np.full(draw.shape, draw.rng.integers(0, 4)),
        vouches=False,
    ),
    Distribution("far below zero", lambda draw: -64 - np.abs(_large(draw)), _extreme_integers, vouches=False),
    *NOT_FINITE,
    Distribution("minute", _spread(-0.3, -0.25), _indices, vouches=False),
    Distribution("huge", _spread(0.25, 1), _extreme_integers, vouches=False),
)
BY_LABEL = {distribution.label: distribution for distribution in DISTRIBUTIONS}
