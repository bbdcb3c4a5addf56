"""How much error is natural for an output: its size, the reference's own error, and its sensitivity to the inputs."""

from functools import cached_property

import numpy as np

from kernvet.fuzz.evidence import Evidence
from kernvet.fuzz.expectation import SHORT_PRECISION, Expected
from kernvet.fuzz.usage import typical_size
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F16, F64, Array, DType

# Inputs are perturbed by this many roundings, and an error may be this many times the effect.
_PERTURBATION, _PERTURBATION_WHEN_SHORT, _MARGIN = 25, 8, 4
_VANISHING = 2.0**-10
_SMALLEST_F16 = 2.0**-24


class Yardstick:
    def __init__(self, name: str, dtype: DType, expected: Expected, evidence: Evidence) -> None:
        self._name, self._dtype, self._expected, self._evidence = name, dtype, expected, evidence
        self._is_float, self._is_self_check = dtypes.is_float(dtype), evidence.pair.is_self_check

    @cached_property
    def size(self) -> Array:
        """What an error is measured against. A result may well be tiny on ordinary inputs, as in a GELU's tail."""
        mid = self._expected.enclosure.mid
        size = typical_size(mid)
        if not self._is_self_check and not self._evidence.has_small_input:
            size = max(size, self._evidence.usage.typical(self._name))
        return np.asarray(np.maximum(np.abs(mid), size))

    def usual_error(self, bits: int) -> Array:
        """The reference's own, and at least one rounding. Where a ReLU leaves 0, that of what it might have left."""
        error = np.zeros(())
        if exact := self._evidence.exact:
            error = _evened(np.abs(exact[self._name].astype(F64) - self._expected.enclosure.mid))
        has_f16 = any(each.dtype == F16 for each in self._evidence.inputs.values()) or self._dtype == F16
        size = self.size
        vanishes = np.abs(self._expected.enclosure.mid) <= _VANISHING * size
        if vanishes.any() and not self._is_self_check and (other := self._evidence.with_other_signs):
            size = np.where(vanishes, np.maximum(size, typical_size(other[self._name])), size)
        return np.asarray(np.maximum(np.maximum(error, 2.0**-bits * size), _SMALLEST_F16 * has_f16))

    def sensitivity(self, short_bits: int, wide_bits: int) -> Array:
        """To roundings at these precisions: of the inputs that have 16 bits or fewer, and of the others."""
        sigmas = _perturbation(short_bits), _perturbation(wide_bits)
        # Pushing would scramble a sort, whose result is continuous all the same.
        pushes = not self._is_float or bool(self._expected.enclosure.radius.any())
        moves = _evened(self._evidence.sensitivity(sigmas, pushes)[self._name])
        # `1 - 0.999` depends on whether the rate was rounded first.
        play = 2.0**-25 / min(self._evidence.pair.rates, default=np.inf) * self.size * self._is_float
        return np.asarray(_MARGIN * (moves + play))


def _perturbation(bits: int) -> float:
    return min((_PERTURBATION_WHEN_SHORT if bits <= SHORT_PRECISION else _PERTURBATION) * 2.0**-bits, 0.25)


def _evened(errors: Array) -> Array:
    """In some cells an error is small only by chance."""
    finite = errors[np.isfinite(errors)]
    return np.asarray(
        np.maximum(np.where(np.isnan(errors), np.inf, errors), np.quantile(finite, 0.95) if finite.size else 0)
    )
