"""Bounds for a reference that can only be run: its result in float64, and how far its own types stray from that."""

from collections.abc import Callable, Mapping

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.values.bounds import Bounds, Enclosure
from kernvet.values.bounds.records import FLAGS, OVERFLOW
from kernvet.values.domain import Value
from kernvet.values.outcome import Outcome

# From inputs, and whether their floats are in float64, to outputs.
Run = Callable[[Mapping[str, Array], bool], Mapping[str, Array]]
_MARGIN = 4


def caveat(reason: str) -> str:
    return f"the reference's bounds are estimated from runs in float64 and in its own types, since {reason}"


class Estimate:
    def __init__(self) -> None:
        # The fuzzer bounds one input several times in a row.
        self._last: tuple[list[bytes], Mapping[str, Array], Mapping[str, Array]] | None = None

    @np.errstate(all="ignore")
    def outcome(self, domain: Bounds, inputs: Mapping[str, Value], run: Run) -> Outcome:
        wide = {
            name: domain.enclose(value).mid if dtypes.is_float(value.dtype) else np.asarray(value)
            for name, value in inputs.items()
        }
        key = [each.tobytes() for each in wide.values()]
        if self._last is None or self._last[0] != key:
            own = {name: each.astype(inputs[name].dtype) for name, each in wide.items()}
            self._last = key, run(own, False), run(wide, True)
        _, rounded, precise = self._last
        return Outcome({name: _between(domain, each, precise[name]) for name, each in rounded.items()})


def _between(domain: Bounds, rounded: Array, precise: Array) -> Value:
    if not dtypes.is_float(rounded.dtype):
        return domain.select(np.asarray(rounded == precise), rounded, domain.undefined(rounded.shape, rounded.dtype))
    mid, limits = precise.astype(F64), ml_dtypes.finfo(rounded.dtype)
    error = np.abs(rounded.astype(F64) - mid)
    is_finite = np.isfinite(error)
    usual_error = np.quantile(error[is_finite], 0.95) if is_finite.any() else 0.0
    sizes = np.abs(mid[is_finite & (mid != 0)])
    usual_size = np.median(sizes) if sizes.size else 0.0
    # In some cells the error is small only by chance.
    least = np.maximum(float(limits.eps) / 2 * np.maximum(np.abs(mid), usual_size), float(limits.smallest_normal))
    radius = _MARGIN * np.maximum(np.maximum(error, usual_error), least)
    is_masked = (mid == -np.inf) & (rounded.astype(F64) == -np.inf)
    radius = np.where(is_finite, radius, np.where(np.isfinite(mid), np.inf, 0.0))
    flags = np.where(is_finite | is_masked, 0, OVERFLOW).astype(FLAGS)
    return domain.within(Enclosure(mid, radius, flags), rounded.dtype)
