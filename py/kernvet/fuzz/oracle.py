"""Decides what a difference from the reference means."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kernvet.fuzz.expectation import Expected
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.verdicts import Kind
from kernvet.values.bounds.formats import precision
from kernvet.values.bounds.records import LOOSE_ZERO, OVERFLOW, UNDERFLOW

_AT_LIMITS = "overflow, underflow or an invalid operation"
_VANISHING = 2.0**-24


class Scale(IntEnum):
    """How large or small a run's float inputs are."""

    UNIT = 0
    ORDINARY = 1  # up to 10^4
    MODERATE = 2  # their squares neither overflow nor underflow
    EXTREME = 3
    NON_FINITE = 4


def scale_of(arrays: Iterable[Array]) -> Scale:
    return max((_scale(array) for array in arrays if dtypes.is_float(array.dtype)), default=Scale.UNIT)


def _scale(array: Array) -> Scale:
    largest = float(np.abs(array.astype(F64)).max(initial=0.0))
    if not np.isfinite(largest):
        return Scale.NON_FINITE
    ranges = {Scale.UNIT: (2.0**-4, 8.0), Scale.ORDINARY: (1e-6, 1e4), Scale.MODERATE: (2.0**-55, 2.0**55)}
    return next(
        (scale for scale, (low, high) in ranges.items() if not largest or low <= largest <= high), Scale.EXTREME
    )


@dataclass(frozen=True)
class Difference:
    kind: Kind
    cells: Array
    cause: str
    is_warning: bool = False


@dataclass(frozen=True)
class Comparison:
    """One output of a real run, and all that is known about it."""

    got: Array
    expected: Expected
    # The cells to compare.
    compared: Array
    # The kernel's own enclosures, as written and as optimised. None stands for one that could not be worked out.
    own: Sequence[Expected | None]
    scale: Scale
    # Whether overflow decided a comparison or an integer: in the reference, and in the kernel.
    overflow_escaped: bool
    own_overflow_escaped: bool = False

    @property
    def outside(self) -> Array:
        return np.asarray(self.compared & ~self.expected.contains(self.got))

    @property
    def judged(self) -> Array:
        """A cell that the kernel's own rounding excuses is judged only if it is close all the same."""
        with np.errstate(all="ignore"):
            close = self._error <= self.expected.allowance
        return np.asarray(self.compared & self.expected.judged & (~self.outside | close))

    @property
    def is_mostly_nearest(self) -> bool:
        """Whether half of the cells are within half a unit in the last place, of theirs or of the median cell."""
        with np.errstate(all="ignore"):
            is_near = self._error <= self._ulp / 2 * self.expected.allowance / self.expected.tolerance
        return bool(2 * np.count_nonzero(self.compared & ~is_near) <= np.count_nonzero(self.compared))

    def differences(self) -> Iterator[Difference]:
        with np.errstate(all="ignore"):
            found = [*self._outside_bounds(), *self._signs_of_zero()]
        return (difference for difference in found if difference.cells.any())

    @property
    def _error(self) -> Array:
        return np.asarray(np.abs(self.got.astype(F64) - self.expected.enclosure.mid))

    def _outside_bounds(self) -> Iterator[Difference]:
        outside = self.outside
        if not outside.any():
            return
        mid, _, flags = self.expected.enclosure
        finite = np.isfinite(self.got.astype(F64)), np.isfinite(mid)
        overflowed = (flags & OVERFLOW != 0) | self.overflow_escaped
        # Whether overflow ends in an infinity or in NaN depends on the order of evaluation.
        outside = outside & ~(overflowed & ~finite[0] & ~finite[1])
        special = outside & ~(finite[0] & finite[1])
        plain = special & (self.scale <= Scale.ORDINARY and not overflowed.any())
        yield Difference(Kind.SPECIAL_VALUE, plain, "The inputs are ordinary, and nothing overflows in the reference.")

        excused, unclear, disjoint, own_flags = self._second_opinion()
        wrong = outside & ~special & ~excused
        at_own_limits = (own_flags & (OVERFLOW | UNDERFLOW) != 0) | self.own_overflow_escaped
        if self.scale == Scale.UNIT:
            # Idle lanes and bit tricks raise these flags too, so here they explain only what vanishes.
            at_own_limits &= self._error < _VANISHING
        at_limits = overflowed | (flags & UNDERFLOW != 0) | at_own_limits | (self.scale >= Scale.EXTREME)
        wrong &= ~unclear | self._is_gross(wrong)
        needs = "an input that is not finite" if self.scale == Scale.NON_FINITE else _AT_LIMITS
        yield Difference(
            Kind.SPECIAL_VALUE, special & ~plain | wrong & at_limits, f"It needs {needs}.", is_warning=True
        )

        wrong &= ~at_limits
        cause = "No rounding explains it: the two compute different things."
        yield Difference(Kind.WRONG_VALUE, wrong & disjoint, cause)
        cause = "No rounding in the reference's types explains it: the code is miscompiled, or less precise."
        yield Difference(Kind.WRONG_VALUE, wrong & ~disjoint & ~unclear, cause)
        if self.scale <= Scale.ORDINARY:
            yield Difference(Kind.WRONG_VALUE, wrong & unclear, "It is far beyond any rounding.")
        if not self.got.astype(F64).any():
            lost = outside & excused & self.expected.judged
            cause = "The whole output is zero: the kernel's own rounding loses all of it."
            yield Difference(Kind.WRONG_VALUE, lost, cause, is_warning=self.scale != Scale.UNIT)

    def _second_opinion(self) -> tuple[Array, Array, Array, Array]:
        """Where the kernel's own rounding explains the result, might, or cannot reach the reference; and its flags."""
        excused, unclear, disjoint = (np.zeros(self.got.shape, bool) for _ in range(3))
        flags = np.zeros(self.got.shape, np.uint8)
        for own in self.own:
            if own is None:
                unclear[...] = True
                continue
            bounded = own.enclosure.radius < (np.inf if dtypes.is_float(self.got.dtype) else _span(self.got) / 2)
            meets = self._meets(own)
            excused |= bounded & meets & (own.contains(self.got) | self._contains_as_stored(own))
            unclear |= ~bounded
            disjoint |= bounded & ~meets
            flags |= own.enclosure.flags
        return excused, np.asarray(unclear & ~disjoint), disjoint, flags

    @property
    def _ulp(self) -> float:
        return 2.0 ** (1 - precision(self.got.dtype)) if dtypes.is_float(self.got.dtype) else 0.0

    def _contains_as_stored(self, own: Expected) -> Array:
        """The declared type of an output is the kernel's to round into, whatever the reference's types are."""
        mid, radius, _ = own.enclosure
        return np.asarray((radius > 0) & (np.abs(self.got.astype(F64) - mid) <= radius + self._ulp * np.abs(mid)))

    def _meets(self, own: Expected) -> Array:
        ours, theirs = own.enclosure, self.expected.enclosure
        # Two ways to write one constant, such as 1/sqrt(d), may differ in the last places. Whole numbers do not.
        whole = (ours.mid == np.rint(ours.mid)) & (theirs.mid == np.rint(theirs.mid))
        slack = np.where(whole, 0.0, 4 * min(self._ulp, 2.0**-23) * np.abs(theirs.mid))
        near = np.abs(ours.mid - theirs.mid) <= ours.radius + theirs.radius + slack
        if dtypes.is_float(self.got.dtype):
            return np.asarray(near)
        return np.asarray(np.where(own.certain & self.expected.certain, own.bits == self.expected.bits, near))

    def _is_gross(self, wrong: Array) -> Array:
        """The test of last resort, for cells whose rounding in the kernel cannot be bounded."""
        if not dtypes.is_float(self.got.dtype):
            # A few integers may fall on the other side of a tie.
            return np.asarray(wrong.mean() > 1 / 16)
        far = self._error > 16 * self.expected.enclosure.radius + self.expected.allowance
        return np.asarray(far & self.expected.judged)

    def _signs_of_zero(self) -> Iterator[Difference]:
        if dtypes.is_float(self.got.dtype):
            (mid, radius, flags), got = self.expected.enclosure, self.got.astype(F64)
            firm = self.compared & (mid == 0) & (radius == 0) & (flags & LOOSE_ZERO == 0)
            flipped = firm & (got == 0) & (np.signbit(got) != np.signbit(mid))
            yield Difference(Kind.SPECIAL_VALUE, flipped, "Only the sign of zero differs.", is_warning=True)


def _span(integers: Array) -> float:
    return float(2 ** dtypes.width(integers.dtype) - 1)
