"""A closer look at cells that are not what the reference's own narrow roundings give.

Such a cell has other roundings, or another formula whose effect they hide, as with n - 1 for n.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernvet.fuzz.evidence import Evidence, Scale
from kernvet.fuzz.expectation import SHORT_PRECISION, Expectation, Expected, precision_of
from kernvet.fuzz.oracle import Comparison, Difference
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.bounds import taints
from kernvet.values.bounds.constants import Unrounded
from kernvet.values.bounds.faithful import Faithful

# An approximation may be off by this share of a value's spacing in the narrowest type.
_FAIR_SHARE = 1 / 8
_FEW = 4
_F8_BITS = 4
_CHANGED = "A rounding into a narrow type was dropped, moved or made in another direction."


class Observation(NamedTuple):
    output: str
    difference: Difference
    expected: Expected
    # It is neither a finding nor a warning, unless a proof shows that the rounding matters.
    is_remark: bool = False
    # Each side's values with no rounding below f32, if those tell them apart.
    unrounded: tuple[Array, ...] = ()


class CloserLook:
    def __init__(self, evidence: Evidence, expectation: Expectation) -> None:
        self._evidence, self._expectation, self._pair = evidence, expectation, evidence.pair

    def at(self, comparisons: Sequence[Comparison]) -> Iterator[Observation]:
        faithful = self._pair.attempt(self._pair.reference, Faithful(self._pair.accuracy), self._evidence.inputs)
        for comparison in comparisons if faithful else ():
            name, expected = comparison.name, faithful.outputs[comparison.name]  # type: ignore[union-attr]
            cells = comparison.compared & ~expected.contains(comparison.got)
            if self._pair.is_self_check:
                if (cells := cells & ~comparison.outside).any():
                    yield Observation(name, Difference(Kind.LOST_ROUNDING, cells, _CHANGED, True), expected)
            elif cells.any() and self._evidence.is_finite and self._evidence.scale == Scale.ORDINARY:
                yield self._other_formula(comparison, cells, expected) or self._other_rounding(
                    comparison, cells, expected
                )

    @cached_property
    def _unrounded(self) -> list[Expectation]:
        """Of the kernel and of the reference, or of neither."""
        sides = []
        for side in (self._pair.program, self._pair.reference):
            domain = Unrounded(self._pair.accuracy, self._pair.rates)
            inputs = {name: domain.as_data(array) for name, array in self._evidence.inputs.items()}
            if (run := self._pair.attempt(side, domain, inputs)) is None or run.overflow_escaped:
                return []
            sides.append(run)
        return sides

    @np.errstate(all="ignore")
    def _other_formula(self, comparison: Comparison, cells: Array, expected: Expected) -> Observation | None:
        if not dtypes.is_float(comparison.got.dtype) or self._evidence.has_large_input or not self._unrounded:
            return None
        ours, theirs = (side.outputs[comparison.name] for side in self._unrounded)
        (first, near, _), (second, far, _) = ours.enclosure, theirs.enclosure
        fair = _FAIR_SHARE * 2.0 ** (1 - self._expectation.bits) * theirs.allowance / theirs.tolerance
        apart = cells & (np.abs(first - second) > near + far + fair) & theirs.judged & np.isfinite(first)
        difference = Difference(Kind.WRONG_VALUE, apart, "The two compute different things.")
        return Observation(comparison.name, difference, expected, unrounded=(first, second)) if apart.any() else None

    def _other_rounding(self, comparison: Comparison, cells: Array, expected: Expected) -> Observation:
        """More precision than the reference has is no fault, unless its rounding is the point, as in quantisation."""
        name, cause, is_fault = comparison.name, _CHANGED, False
        theirs = comparison.expected.enclosure.flags
        own = next(iter(self._evidence.own(cap=False)), None)
        ours = own.outputs[name].enclosure.flags if own else theirs
        wanted, kept = (taints.fewest_bits(flags, *taints.FIELDS) for flags in (theirs, ours))
        meant = (theirs & taints.CONVERTED != 0) & (wanted < precision_of(comparison.got.dtype))
        dropped = cells & meant & (kept > wanted) & (wanted <= SHORT_PRECISION)
        biased = cells & (ours & ~theirs & taints.DIRECTED != 0)
        if self._is_lost_whole(comparison, cells):
            cause, is_fault = f"{_CHANGED} The whole output is zero.", True
        elif (quantised := dropped & (wanted <= _F8_BITS)).any():
            cells, cause, is_fault = quantised, "The reference rounds to 8 bits, and the kernel does not.", True
        elif (dropped | biased).any():
            cells = dropped | biased
        difference = Difference(Kind.LOST_ROUNDING, cells, cause, is_warning=not is_fault)
        return Observation(name, difference, expected, is_remark=not (is_fault or dropped.any() or biased.any()))

    def _is_lost_whole(self, comparison: Comparison, differing: Array) -> bool:
        """Whether the output is zero where most of the reference's is not. A few cells may cancel by chance."""
        is_zero = not comparison.got[comparison.compared].astype(F64).any()
        is_unit = not self._evidence.has_small_input and not self._evidence.has_large_input
        return bool(is_zero and is_unit and differing.sum() >= max(_FEW, comparison.compared.sum() / 2))
