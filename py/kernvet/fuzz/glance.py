"""A cheap first look at a run: whether it is as near the reference's own result as it was on ordinary inputs."""

from collections.abc import Mapping
from functools import cached_property
from typing import cast

import numpy as np

from kernvet.fuzz.expectation import as_real, precision_of
from kernvet.fuzz.trial import Trial
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.values.outcome import Outcome

_MARGIN = 2
_LEAST_ROUNDINGS = 2
_LEAST_ROUNDINGS_OF_F32 = 16
_LARGEST_ERROR = 2.0**-5


class Glance:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._accepted: tuple[Mapping[str, Array], Mapping[str, Array]] | None = None

    def calibrate(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        """With a run on ordinary inputs that was judged in full."""
        if outputs and self._accepted is None:
            self._accepted = inputs, outputs
            self.__dict__.pop("_usual", None)

    def suffices(self, inputs: Mapping[str, Array], real: Outcome) -> bool:
        """If not, the run has to be judged in full."""
        if real.faults or real.discarded or any(each.partial for each in self._trial.program.case.outputs):
            return False
        if self._trial.reference is None:
            return True
        errors = self._errors(inputs, cast(Mapping[str, Array], real.outputs))
        return bool(errors) and all(error <= self._allowed(name, real) for name, error in errors.items())

    def looks_right(self, inputs: Mapping[str, Array], real: Outcome) -> bool:
        """Whether it has no fault and no gross error. It must still be judged."""
        if real.faults or real.discarded:
            return False
        errors = self._errors(inputs, cast(Mapping[str, Array], real.outputs))
        return bool(errors) and max(errors.values()) <= _LARGEST_ERROR

    def _allowed(self, name: str, real: Outcome) -> float:
        dtype = as_real(real.outputs[name]).dtype
        if not dtypes.is_float(dtype):
            return 0.0
        roundings = _LEAST_ROUNDINGS if dtype.itemsize < 4 else _LEAST_ROUNDINGS_OF_F32
        return max(roundings * 2.0 ** -precision_of(dtype), min(_MARGIN * self._usual.get(name, 0.0), _LARGEST_ERROR))

    @cached_property
    def _usual(self) -> dict[str, float]:
        return self._errors(*self._accepted) if self._accepted else {}

    @np.errstate(all="ignore")
    def _errors(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> dict[str, float]:
        """By output, the largest relative to its cell or to the median cell."""
        errors = {}
        for name, exact in (self._trial.pair.exact(inputs) or {}).items():
            got = cast(Array, as_real(outputs[name]))
            differs = (got != exact) & ((got == got) | (exact == exact))
            errors[name] = np.inf if differs.any() else 0.0
            if errors[name] and dtypes.is_float(got.dtype):
                size = np.nan_to_num(np.abs(exact.astype(F64)), posinf=0.0)
                relative = np.abs(got.astype(F64) - exact.astype(F64)) / np.maximum(size, np.median(size))
                errors[name] = float(np.nan_to_num(relative[differs], nan=np.inf, posinf=np.inf).max())
        return errors
