"""Whether two runs of an autotuned kernel left the same values in one of its arguments."""

from collections.abc import Iterable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array

# Configs sum in other orders, and round their partial results to 16 bits or to tf32, so only a gross error counts.
_GROSS = 0.1
_LEAST_NOISE = 1e-4
# A second pass of something like a normalisation rounds again.
_ULPS = 4
_SAMPLE = 4096
# A config that writes so many times the cells of another has its own layout, such as one result for each block.
_OTHER_LAYOUT = 1.5


class Cells(NamedTuple):
    values: Array
    is_defined: Array


class Difference(NamedTuple):
    cells: int
    offset: int
    first: str
    second: str


class Noise(NamedTuple):
    """What rounding can do to a launch's results: a share of a value, and an amount where values cancel."""

    relative: float
    absolute: float


@np.errstate(all="ignore")
def noise_of(arguments: Iterable[Cells]) -> Noise:
    floats = [each for each in arguments if dtypes.is_float(each.values.dtype)]
    epsilon = max((_epsilon(each.values) for each in floats), default=0.0)
    size = max((_size(each.values[:_SAMPLE][each.is_defined[:_SAMPLE]], 0.5) for each in floats), default=0.0)
    return Noise(max(_GROSS, _ULPS * epsilon), max(_LEAST_NOISE, epsilon) * size)


@np.errstate(all="ignore")
def between_repeats(once: Cells, twice: Cells) -> Difference | None:
    """After one run of a config and after two."""
    offsets = np.flatnonzero(_changed(once, twice) & once.is_defined)
    if dtypes.is_float(once.values.dtype):
        first, second = once.values[offsets].astype(F64), twice.values[offsets].astype(F64)
        # In 16 bits, a real update may be no more than two.
        ulps = _ULPS if once.values.itemsize > 2 else 1
        offsets = offsets[~np.isclose(first, second, ulps * _epsilon(once.values), 0, equal_nan=True)]
    return _difference(once, twice, offsets)


@np.errstate(all="ignore")
def between_configs(before: Cells, one: Cells, other: Cells, noise: Noise, has_atomics: bool) -> Difference | None:
    """After a run of each of two configs. Cells that only one of them defines are for `left_undefined`."""
    both = one.is_defined & other.is_defined
    offsets = _beyond_noise(one, other, np.flatnonzero(both & _changed(one, other)), noise)
    if not len(offsets) or has_other_layout(before, one, other, noise):
        return None
    touched = both & (_changed(before, one) | _changed(before, other))
    if _are_rearranged(one.values[touched], other.values[touched], has_atomics):
        return None
    return _difference(one, other, offsets)


@np.errstate(all="ignore")
def left_undefined(before: Cells, one: Cells, other: Cells, noise: Noise) -> Array:
    """The cells that `one` defines and `other` does not. That is a fault only if something goes on to use them."""
    missing: Array = one.is_defined & ~other.is_defined
    return missing if missing.any() and not has_other_layout(before, one, other, noise) else np.zeros_like(missing)


def has_other_layout(before: Cells, one: Cells, other: Cells, noise: Noise) -> bool:
    first, second = _changed(before, one), _changed(before, other)
    fewer, more = sorted((np.count_nonzero(first), np.count_nonzero(second)))
    common = np.flatnonzero(first & second)
    return bool(more >= _OTHER_LAYOUT * fewer and 2 * len(_beyond_noise(one, other, common, noise)) > len(common))


def _are_rearranged(first: Array, second: Array, has_atomics: bool) -> bool:
    """Partial sums that are divided otherwise among the blocks, or values in slots that an atomic hands out."""
    if np.array_equal(np.sort(first), np.sort(second)):
        return has_atomics
    if not dtypes.is_float(first.dtype):
        return False
    steps = first.astype(F64) - second.astype(F64)
    # The errors of a wrong config would add up as a random walk, to about their norm.
    return bool(abs(steps.sum()) <= max(_LEAST_NOISE, 2 * _epsilon(first)) * np.linalg.norm(steps) < np.inf)


def _beyond_noise(one: Cells, other: Cells, offsets: Array, noise: Noise) -> Array:
    first, second = one.values[offsets], other.values[offsets]
    if not len(offsets):
        return offsets
    if dtypes.is_float(first.dtype):
        # An error is as large as the terms of a sum, which may be far larger than the sum.
        floor = noise.relative * _size(one.values[one.is_defined & (one.values != 0)], 0.9)
        agree = np.isclose(first.astype(F64), second.astype(F64), noise.relative, floor + noise.absolute, True)
    elif first.dtype in (dtypes.S8, dtypes.U8) and np.abs(one.values[one.is_defined].astype(dtypes.S16)).max() > 1:
        # Quantised values, which may round either way.
        agree = np.abs(first.astype(dtypes.S16) - second) <= 1
    else:
        agree = first == second
    beyond: Array = offsets[~agree]
    return beyond


def _changed(before: Cells, after: Cells) -> Array:
    bits = dtypes.unsigned_of(before.values.dtype)
    changed: Array = after.is_defined & (~before.is_defined | (before.values.view(bits) != after.values.view(bits)))
    return changed


def _epsilon(values: Array) -> float:
    return float(ml_dtypes.finfo(values.dtype).eps)


def _size(values: Array, quantile: float) -> float:
    # The step is odd, so that it does not keep to one column.
    sizes = np.abs(values[:: len(values) // _SAMPLE | 1].astype(F64))
    sizes = sizes[np.isfinite(sizes)]
    return float(np.quantile(sizes, quantile)) if len(sizes) else 0.0


def _difference(one: Cells, other: Cells, offsets: Array) -> Difference | None:
    if not len(offsets):
        return None
    offset = int(offsets[0])
    return Difference(len(offsets), offset, str(one.values[offset]), str(other.values[offset]))
