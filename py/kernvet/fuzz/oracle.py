"""Decides what a difference from the reference means. The rules are set out in docs/fuzzing.md."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import ml_dtypes
import numpy as np

from kernvet.fuzz.evidence import Evidence, Scale, overflows
from kernvet.fuzz.expectation import SHORT_PRECISION, Expectation, Expected, output_precision
from kernvet.fuzz.precision import RADII, Precision
from kernvet.fuzz.yardstick import Yardstick
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.kernel import Language
from kernvet.spec.verdicts import Kind
from kernvet.values.bounds import Enclosure, taints
from kernvet.values.bounds.records import FLAGS, LOOSE_ZERO, OVERFLOW, UNDERFLOW

_F32_BITS = 24
# An answer is lost from this many times the reference's error.
_LOST, _LOST_WHEN_SHORT, _APART_WHEN_SHORT = 100, 32, 16
# With a logit of -inf, any number below this, or near the lowest of its type, will do for -inf.
_AS_GOOD_AS_MASKED = -5e8
_NEGLIGIBLE = 2.0**-100
_CANCELLED = 2.0**-16

_OTHER_FORMULA = "No rounding explains it: the two compute different things."
_MISCOMPILED = "No rounding in the kernel explains it: the code is miscompiled."
_ANSWER_LOST = "The kernel's formula loses the answer, to cancellation or to a type's range. The reference's keeps it."
_FAR_OFF = "It is far beyond any rounding."
_AT_LIMITS = "It needs overflow, underflow or an invalid operation."
_NOT_FINITE = "It needs an input that is not finite."


@dataclass(frozen=True)
class Difference:
    kind: Kind
    cells: Array
    cause: str
    is_warning: bool = False


class _Opinion(NamedTuple):
    """What the kernel's own enclosures say of each cell."""

    explained: Array  # the run lies in one that meets the reference's
    disjoint: Array
    unbounded: Array
    flags: Array


class Comparison:
    """One output of a real run. `compared` marks the cells to compare."""

    def __init__(
        self, name: str, got: Array, compared: Array, expectation: Expectation, evidence: Evidence, thorough: bool
    ) -> None:
        self.name, self.got, self.compared = name, got, compared
        self.expected = expectation.outputs[name]
        self._expectation, self._evidence, self._thorough = expectation, evidence, thorough
        self._is_float = dtypes.is_float(got.dtype)
        self._precision = output_precision(evidence.pair.program, name, got.dtype)
        self._is_self_check = evidence.pair.is_self_check
        with np.errstate(all="ignore"):
            self._value = got.astype(F64)
            self._error = np.asarray(np.abs(self._value - self.expected.enclosure.mid))
        self._yardstick = Yardstick(name, got.dtype, self.expected, evidence)
        self._roundings = Precision(name, got.dtype, self._error, expectation, evidence)
        self.outside = np.asarray(compared & ~self.expected.contains(got))

    @cached_property
    def judged(self) -> Array:
        """A cell that the kernel's own rounding explains is judged only if it is close all the same."""
        return np.asarray(
            self.compared & self.expected.judged & (~self.outside | (self._error <= self.expected.allowance))
        )

    @property
    def resolution(self) -> Array:
        """For each cell, the relative error that the reference's bounds would have shown."""
        mid, radius, _ = self.expected.enclosure
        with np.errstate(all="ignore"):
            relative = np.where(radius == 0, 0.0, np.fmax(radius, self._error) / np.abs(mid))
        return np.where(self.judged, np.maximum(relative, 2.0**-self._precision * self._is_float), np.inf)

    def differences(self) -> list[Difference]:
        with np.errstate(all="ignore"):
            found = [each for each in (*self._outside_bounds(), *self._signs_of_zero()) if each.cells.any()]
            return found or [each for each in self._inside_bounds() if each.cells.any()]

    def shown(self, difference: Difference) -> Expected:
        """For a cell inside the enclosure, a radius that it lies outside: the reference's usual error."""
        if (difference.cells & self.outside).any() or difference.kind != Kind.WRONG_VALUE:
            return self.expected
        mid, _, flags = self.expected.enclosure
        with np.errstate(all="ignore"):
            return replace(self.expected, enclosure=Enclosure(mid, self._yardstick.usual_error(self._precision), flags))

    def _outside_bounds(self) -> Iterator[Difference]:
        if not self.outside.any():
            return
        expected, void = self._meaning
        is_finite, should_be_finite = np.isfinite(self._value), np.isfinite(expected.enclosure.mid)
        cells = self.compared & ~expected.contains(self.got)
        if self._is_self_check:
            # Whether overflow ends in an infinity or in NaN depends on the order of evaluation.
            yield self._warning(cells & void & (is_finite | should_be_finite | ~self._overflowed))
        else:
            lowest = max(_AS_GOOD_AS_MASKED, float(ml_dtypes.finfo(self.got.dtype).min) / 2) if self._is_float else 0.0
            cells &= ~((expected.enclosure.mid == -np.inf) & (self._value <= lowest))
            cells &= ~(np.isnan(self._value) & self._in_void_rows())
        cells &= ~void
        if (fragile := cells & expected.sampled).any() and self._evidence.has_large_input and not self._is_self_check:
            # Some way of rounding the reference may overflow here too, as when scores of 10^9 are fused into exp.
            cells &= ~fragile | self._is_off_without_rounding()

        # A statistical radius rules NaN out only where it is narrow.
        special = cells & ~(is_finite & should_be_finite) & (expected.judged | ~np.asarray(expected.sampled))
        if special.any() and self._is_self_check and self._own_overflow_escaped:
            yield self._warning(special)
        else:
            yield from self._graded(
                Kind.SPECIAL_VALUE, special, "The inputs are ordinary, and the reference has a value."
            )
        cells &= is_finite & should_be_finite
        if self._is_float and not self._is_self_check and cells.any():
            # A fast exponential stops at the smallest normal number, and not at 0.
            cells &= self._error > _NEGLIGIBLE * self._yardstick.size
        if cells.any():
            yield from self._wrong_values(cells, expected)

    def _wrong_values(self, cells: Array, expected: Expected) -> Iterator[Difference]:
        opinion = self._second_opinion(expected)
        limits = (opinion.flags | expected.enclosure.flags & UNDERFLOW) & (OVERFLOW | UNDERFLOW) != 0
        limits |= self._own_overflow_escaped
        if not self._evidence.has_small_input and not self._evidence.has_large_input:
            # Idle lanes and bit tricks raise these flags too, so here they explain only what vanishes.
            limits &= self._error < 2.0**-_F32_BITS
        plain = cells & ~limits
        unfair, cause = self._roundings.less_precise(plain & opinion.explained, opinion.flags)
        unfair &= self._error > RADII * np.maximum(expected.enclosure.radius, _median(expected.enclosure.radius) / 2)
        if unfair.any() and self._precision >= _F32_BITS and self._is_float:
            unfair &= self._error > _LOST * 2.0**-self._precision * self._yardstick.size
        other = plain & ~opinion.explained & opinion.disjoint
        if (flagged := cells & limits & ~opinion.explained & opinion.disjoint).any() and not self._is_self_check:
            other |= flagged & self._differs_without_overflow(expected)
        miscompiled = plain & ~opinion.explained & ~opinion.disjoint & ~opinion.unbounded
        if self._evidence.pair.program.kernel.language is Language.TORCH:
            # PyTorch's operators are bounded by their plain formulas, and may really use others, such as Welford's.
            miscompiled &= self._error > 2.0**-self._precision * self._yardstick.size
        for wrong, why in ((other, _OTHER_FORMULA), (miscompiled, _MISCOMPILED), (unfair, cause)):
            yield from self._graded(Kind.WRONG_VALUE, wrong, why, up_to=Scale.MODERATE)
        if other.any() or miscompiled.any() or unfair.any():
            return

        if (flushed := cells & self._roundings.underflows_in_f16(opinion.flags)).any():
            flushed &= self._error > np.maximum(RADII * expected.enclosure.radius, np.abs(expected.enclosure.mid) / 2)
            if flushed.any() and self._evidence.scale == Scale.ORDINARY:
                yield Difference(Kind.WRONG_VALUE, flushed, _ANSWER_LOST)
                return

        unbounded = cells & opinion.unbounded & ~opinion.explained
        if self._is_self_check:
            yield self._warning(cells & limits & ~opinion.explained & ~opinion.unbounded)
            # XLA may use another formula, but not one that loses everything.
            cells = plain if not self._value.any() else unbounded & ~limits
        else:
            # Attention's backward pass cancels what its tensor cores have rounded, and that is the price of them.
            cells = cells & ~(opinion.explained & (taints.fewest_bits(opinion.flags, taints.FACTOR) <= SHORT_PRECISION))
        if cells.any() and (self._evidence.scale != Scale.NON_FINITE or self._is_tested(cells).any()):
            lost = self._loses_the_answer(cells, opinion.flags, unbounded)
            yield from self._graded(Kind.WRONG_VALUE, lost & unbounded & ~limits, _FAR_OFF)
            yield from self._graded(Kind.WRONG_VALUE, lost & (~unbounded | limits), _ANSWER_LOST)

    def _inside_bounds(self) -> Iterator[Difference]:
        """A radius that covers every order of a long sum is wide enough to hide a fault."""
        if self._is_self_check or not self._is_float:
            return
        factor = _APART_WHEN_SHORT if self.expected.is_short else _LOST
        cells = self.compared & ~self.outside & ~self._overflowed & np.isfinite(self.expected.enclosure.radius)
        cells &= self._error > factor * 2.0**-self._precision * self._yardstick.size
        # Where the whole output cancels, its size says nothing of how much error is natural.
        cells &= self._yardstick.size > _CANCELLED * self.expected.enclosure.radius
        least = factor * self._yardstick.usual_error(self._precision) if cells.any() else np.inf
        if not (cells := cells & (self._error > least)).any():
            return
        ours, theirs = self._evidence.own_nominal, self._evidence.nominal
        if ours is None or theirs is None or ours.overflow_escaped:
            return
        own, true = ours.outputs[self.name].enclosure, theirs.outputs[self.name].enclosure
        cells &= (own.radius + true.radius == 0) & (own.flags & (OVERFLOW | UNDERFLOW) == 0)
        cells &= np.abs(self._value - true.mid) > least
        other = cells & (np.abs(own.mid - true.mid) > least)
        unfair, cause = self._roundings.less_precise(cells & ~other, own.flags)
        if other.any() or unfair.any():
            telling = np.abs(self._value - true.mid) > self._yardstick.sensitivity(
                *[max(self._precision, _F32_BITS)] * 2
            )
            yield from self._graded(Kind.WRONG_VALUE, other & telling, _OTHER_FORMULA)
            yield from self._graded(Kind.WRONG_VALUE, unfair & telling, cause)

    def _graded(self, kind: Kind, cells: Array, cause: str, up_to: Scale = Scale.ORDINARY) -> Iterator[Difference]:
        """A failure on inputs that people use. On others, a warning if the reference takes them in its stride."""
        if not cells.any():
            return
        fails = cells if self._evidence.scale <= up_to else self._is_tested(cells)
        yield Difference(kind, fails, cause)
        # What becomes of a NaN that the reference does not test for is a kernel's to choose.
        if self._is_self_check:
            yield self._warning(cells & ~fails)
        elif self._evidence.is_finite and not overflows(self._expectation) and (cells & ~fails).any():
            yield self._warning(cells & ~fails & self._is_off_without_rounding())

    def _warning(self, cells: Array) -> Difference:
        return Difference(Kind.SPECIAL_VALUE, cells, _AT_LIMITS if self._evidence.is_finite else _NOT_FINITE, True)

    def _is_tested(self, cells: Array) -> Array:
        """Those that the reference gets from a test for NaN or infinity."""
        cells = cells & np.isfinite(self.expected.enclosure.mid)
        if self._is_self_check or self._evidence.is_finite or not cells.any() or not (blind := self._evidence.blind):
            return np.zeros(cells.shape, bool)
        return np.asarray(cells & ~_meet(blind.outputs[self.name].enclosure, self.expected.enclosure))

    def _differs_without_overflow(self, expected: Expected) -> Array:
        if (unlimited := self._evidence.own_unlimited) is None:
            return np.zeros(self.got.shape, bool)
        own = unlimited.outputs[self.name]
        return np.asarray(np.isfinite(own.enclosure.mid + own.enclosure.radius) & ~self._meets(own, expected))

    def _is_off_without_rounding(self) -> Array:
        if (nominal := self._evidence.own_nominal) is None:
            return np.zeros(self.got.shape, bool)
        own, (mid, radius, _) = nominal.outputs[self.name].enclosure, self.expected.enclosure
        is_near = np.abs(own.mid - mid) <= radius + own.radius + self.expected.allowance
        return np.asarray(np.where(np.isinf(own.radius), own.flags & OVERFLOW != 0, ~is_near))

    def _in_void_rows(self) -> Array:
        """Where masking leaves a row nothing to normalise by, and the reference itself has NaN in that row."""
        void = np.zeros(self.got.shape, bool)
        for other in () if self._evidence.is_finite else self._expectation.outputs.values():
            cells = np.isnan(other.enclosure.mid) & (other.enclosure.flags & OVERFLOW != 0)
            for rows in (cells, cells.any(-1)) if cells.ndim else ():
                if rows.shape == void.shape[:-1]:
                    void |= rows[..., None]
                elif rows.shape == void.shape and rows is not cells:
                    void |= rows
        return void

    @cached_property
    def _overflowed(self) -> Array:
        return np.asarray((self.expected.enclosure.flags & OVERFLOW != 0) | self._expectation.overflow_escaped)

    @cached_property
    def _meaning(self) -> tuple[Expected, Array]:
        """The enclosure, widened by any harmless overflow, and the cells that have no meaningful value."""
        (mid, radius, flags), overflowed = self.expected.enclosure, self._overflowed
        void = overflowed | (not self._evidence.is_finite) & (np.isnan(mid) | (mid == np.inf))
        is_masked = (mid == -np.inf) & (flags & OVERFLOW == 0)
        may_be_harmless = overflowed & (np.isfinite(mid) | is_masked) & self.outside
        if self._is_self_check or not may_be_harmless.any() or (unlimited := self._evidence.unlimited) is None:
            return self.expected, np.asarray(void)
        other = unlimited.outputs[self.name].enclosure
        harm = np.maximum(np.where(other.mid == mid, 0.0, np.abs(other.mid - mid)) + other.radius - radius, 0.0)
        size = np.maximum(np.abs(mid), self._evidence.usage.typical(self.name)) if self._is_float else 0.0
        harmless = may_be_harmless & (harm <= self.expected.tolerance * np.where(is_masked, 0.0, size))
        widened = Enclosure(
            mid, np.where(harmless, radius + harm, radius), np.where(harmless, flags & ~OVERFLOW, flags)
        )
        return replace(self.expected, enclosure=widened), np.asarray(void & ~harmless)

    @cached_property
    def _own(self) -> list[Expectation | None]:
        """A reference of integers alone allows no rounding, such as that of `(int)(i * (1.0f / n))`."""
        has_floats = any(array.dtype.kind not in "biu" for array in self._evidence.inputs.values())
        return self._evidence.own(self._thorough) if has_floats or self._expectation.has_floats else []

    @property
    def _own_overflow_escaped(self) -> bool:
        return any(each.overflow_escaped for each in self._own if each)

    def _second_opinion(self, expected: Expected) -> _Opinion:
        explained, disjoint, unbounded = (np.zeros(self.got.shape, bool) for _ in range(3))
        flags = np.zeros(self.got.shape, FLAGS)
        disjoint |= not self._own and not self._is_self_check
        for expectation in self._own:
            if expectation is None:
                unbounded[...] = True
                continue
            own = expectation.outputs[self.name]
            mid, radius, _ = own.enclosure
            bounded = radius < (np.inf if self._is_float else 2.0 ** (dtypes.width(self.got.dtype) - 1) - 0.5)
            meets = self._meets(own, expected)
            # The declared type of an output is the kernel's to round into.
            stored = (radius > 0) & (np.abs(self._value - mid) <= radius + 2.0 ** (1 - self._precision) * np.abs(mid))
            explained |= bounded & meets & (own.contains(self.got) | stored)
            disjoint |= bounded & ~meets
            unbounded |= ~bounded
            flags |= own.enclosure.flags | expectation.doubts
        return _Opinion(explained, disjoint, np.asarray(unbounded & ~disjoint), flags)

    def _meets(self, own: Expected, expected: Expected) -> Array:
        ours, theirs = own.enclosure, expected.enclosure
        # Two ways to write one constant, such as 1/sqrt(d), may differ in the last places. Whole numbers do not.
        whole = (ours.mid == np.rint(ours.mid)) & (theirs.mid == np.rint(theirs.mid))
        slack = np.where(whole, 0.0, 2.0 ** (3 - max(self._precision, _F32_BITS)) * np.abs(theirs.mid))
        near = _meet(ours, theirs, slack)
        return near if self._is_float else np.where(own.certain & expected.certain, own.bits == expected.bits, near)

    def _loses_the_answer(self, cells: Array, flags: Array, unbounded: Array) -> Array:
        """Far more error than the reference has, which the inputs' own last places would not cause either."""
        wide = max(self._precision if self._is_float else self._expectation.bits, _F32_BITS)
        operands = min(wide, int(taints.fewest_bits(flags[cells], taints.FACTOR, taints.SUMMAND).min()))
        if unbounded.any() and not self._is_self_check:
            # Its roundings cannot be seen, so it is given those that the reference allows.
            short = self._roundings.operand_bits
            operands = min(operands, short) if self._roundings.allows_operands(short)[unbounded].any() else operands
        working = min(operands, int(taints.fewest_bits(flags[cells], taints.SPREAD, taints.PRODUCT).min()))
        # Short arithmetic suits inputs that are short themselves. It is no excuse for losing an f32 angle or logit.
        of_wide_inputs = working if self._is_self_check or working > SHORT_PRECISION else operands
        if not self._is_float:
            # A few integers may fall on the other side of a tie.
            many = unbounded & (unbounded.mean() > 1 / 16)
            return np.asarray(many | cells & (self._error > self._yardstick.sensitivity(working, of_wide_inputs)))
        bits = min(working, self._precision)
        far = self._error > (_LOST_WHEN_SHORT if bits <= SHORT_PRECISION else _LOST) * self._yardstick.usual_error(bits)
        far |= (
            unbounded
            & self.expected.judged
            & (self._error > 16 * self.expected.enclosure.radius + self.expected.allowance)
        )
        if not (cells := cells & far).any():
            return np.asarray(cells)
        lost = cells & (self._error > self._yardstick.sensitivity(working, of_wide_inputs))
        underflows = cells & ((flags & UNDERFLOW != 0) | self._evidence.has_masks) & self.expected.judged
        if underflows.any() and not lost.any() and not self._is_self_check:
            # No rounding is to blame for what happens without any.
            return np.asarray(underflows & self._is_off_without_rounding())
        return np.asarray(lost)

    def _signs_of_zero(self) -> Iterator[Difference]:
        if self._is_float and self._is_self_check:
            mid, radius, flags = self.expected.enclosure
            firm = self.compared & (mid == 0) & (radius == 0) & (flags & LOOSE_ZERO == 0)
            flipped = firm & (self._value == 0) & (np.signbit(self._value) != np.signbit(mid))
            yield Difference(Kind.SPECIAL_VALUE, flipped, "Only the sign of zero differs.", is_warning=True)


def _meet(first: Enclosure, second: Enclosure, slack: Array | float = 0.0) -> Array:
    return np.asarray(np.abs(first.mid - second.mid) <= first.radius + second.radius + slack)


def _median(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if finite.size else 0.0
