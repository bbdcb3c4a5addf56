"""What further runs can tell about one real run. Each is made only when a rule asks for it."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import cast

import numpy as np

from kernvet.fuzz.expectation import Expectation, as_real
from kernvet.fuzz.nan_tests import Blind
from kernvet.fuzz.pair import Pair
from kernvet.fuzz.usage import Usage
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F16, F64, Array
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.bounds.accuracy import Error
from kernvet.values.bounds.constants import LooseConstants
from kernvet.values.bounds.records import OVERFLOW
from kernvet.values.bounds.sampling import noisy_domains
from kernvet.values.bounds.unlimited import Unlimited

_SMALL, _LARGE = 2.0**-4, 8.0
_ORDINARY = (2.0**-30, 2.0**23)
_ORDINARY_IN_F16 = 1e4
# XLA may reorder a module into one that overflows sooner. A kernel's author answers for its order.
_ORDINARY_FOR_XLA = (1e-6, 1e4)
_MODERATE = (2.0**-55, 2.0**55)
_LOWEST_MASK = -(2.0**31)
_PERTURBED_PAIRS = 3
_PUSH = 4


class Scale(IntEnum):
    """How large or small a run's float inputs are."""

    ORDINARY = 0
    MODERATE = 1  # their squares neither overflow nor underflow
    EXTREME = 2
    NON_FINITE = 3


class Evidence:
    def __init__(self, pair: Pair, usage: Usage, inputs: Mapping[str, Array], fixed: Mapping[str, Array]) -> None:
        self.pair, self.usage, self.inputs = pair, usage, inputs
        self._fixed = fixed
        self._own: dict[bool, list[Expectation | None]] = {}
        self._shortened: dict[int, Expectation | None] = {}
        self._sensitivities: dict[tuple[tuple[float, float], bool], dict[str, Array]] = {}

    @cached_property
    def _floats(self) -> dict[str, Array]:
        arrays = {name: cast(Array, as_real(array)) for name, array in self.inputs.items()}
        return {name: array.astype(F64) for name, array in arrays.items() if dtypes.is_float(array.dtype)}

    @cached_property
    def _largest(self) -> list[float]:
        """Of each input that is not all zero."""
        sizes = (np.abs(each[np.isfinite(each)]).max(initial=0.0) for each in self._floats.values())
        return [float(size) for size in sizes if size]

    @cached_property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in self._floats.values())

    @property
    def has_small_input(self) -> bool:
        return min(self._largest, default=1.0) < _SMALL

    @property
    def has_large_input(self) -> bool:
        return max(self._largest, default=1.0) > _LARGE

    @property
    def has_masks(self) -> bool:
        return any(_are_masks(each).any() for each in self._floats.values())

    @property
    def is_ordinary(self) -> bool:
        """As they are, with no allowance for masks or garbage."""
        return self._scale_of(self._floats) == Scale.ORDINARY

    @cached_property
    def scale(self) -> Scale:
        """Masked logits, garbage that the reference ignores and whatever `inputs` provides are all ordinary."""
        free = {name: each for name, each in self._floats.items() if name not in self._fixed}
        scale = self._scale_of(free)
        if scale == Scale.ORDINARY or self.pair.is_self_check:
            return scale
        for name in {name for group in self.usage.logits for name in group}:
            free[name] = np.where(_are_masks(free[name]), 0.0, free[name])
        if self._scale_of(free) == Scale.ORDINARY:
            return Scale.ORDINARY
        free |= {name: free[name][~cells] for name, cells in self.usage.ignored(self.inputs).items()}
        return min(scale, self._scale_of(free))

    def _scale_of(self, arrays: Mapping[str, Array]) -> Scale:
        largest = {name: np.abs(each).max(initial=0.0) for name, each in arrays.items()}
        sizes = [size for size in largest.values() if size]
        if not np.isfinite(sizes).all():
            return Scale.NON_FINITE
        if any(size > _ORDINARY_IN_F16 and self.inputs[name].dtype == F16 for name, size in largest.items()):
            sizes.append(_MODERATE[1])
        ranges = _ORDINARY_FOR_XLA if self.pair.is_self_check else _ORDINARY, _MODERATE, (0, np.inf)
        return Scale(next(n for n, (low, high) in enumerate(ranges) if all(low <= size <= high for size in sizes)))

    @cached_property
    def exact(self) -> dict[str, Array] | None:
        return self.pair.exact(self.inputs)

    @cached_property
    def with_other_signs(self) -> dict[str, Array] | None:
        """The reference's result if the inputs keep their sizes, and take random signs."""
        rng = np.random.default_rng(0)
        free = {name: self.inputs[name] for name in self._floats if name not in self._fixed}
        signed = {name: np.where(rng.random(each.shape) < 0.5, each, -each) for name, each in free.items()}
        return self.pair.exact({**self.inputs, **signed})

    @cached_property
    def unlimited(self) -> Expectation | None:
        """The reference, in types that never overflow."""
        return self.pair.attempt(self.pair.reference, Unlimited(self.pair.accuracy, []), self.inputs)

    @cached_property
    def own_unlimited(self) -> Expectation | None:
        return self.pair.attempt(self.pair.program, Unlimited(self.pair.accuracy, self.pair.rates), self.inputs)

    @cached_property
    def blind(self) -> Expectation | None:
        """The reference, without its tests for NaN and infinity."""
        return self.pair.attempt(self.pair.reference, Blind(self.pair.accuracy, self.pair.reference), self.inputs)

    def shortened(self, bits: int) -> Expectation | None:
        """The reference, with the operands of its dots cut to this precision, but for those that forbid it."""
        if bits not in self._shortened:
            domain = LooseConstants({**self.pair.accuracy, "default": Error(2 ** (24 - bits))}, [])
            self._shortened[bits] = self.pair.attempt(self.pair.reference, domain, self.inputs)
        return self._shortened[bits]

    def own(self, cap: bool) -> list[Expectation | None]:
        """The kernel's own bounds, as written and as optimised. None stands for some that could not be worked out."""
        if cap not in self._own:
            pair, self._own[cap] = self.pair, []
            for program in filter(None, (None if pair.is_self_check else pair.program, pair.optimized)):
                try:
                    self._own[cap].append(bounds := pair.bound(program, self.inputs, cap))
                    pair.work += 0 if pair.is_self_check else bounds.work
                except (Undecided, Unsupported):
                    pair.deadline.check("bounding the kernel")
                    self._own[cap] += [None] * (program is pair.program)
        return self._own[cap]

    @cached_property
    def nominal(self) -> Expectation | None:
        """The reference with no rounding error at all."""
        return self.pair.attempt(self.pair.reference, next(noisy_domains(self.pair.accuracy)), self.inputs)

    @cached_property
    def own_nominal(self) -> Expectation | None:
        return self.pair.attempt(self.pair.program, next(noisy_domains(self.pair.accuracy)), self.inputs)

    def sensitivity(self, sigmas: tuple[float, float], pushes: bool) -> dict[str, Array]:
        """By output, how far each cell moves when every float input is off by about a share of itself.

        The first share is for types of 16 bits or fewer. With `pushes`, close decisions are also made to fall each way.
        """
        if (sigmas, pushes) not in self._sensitivities:
            self._sensitivities[sigmas, pushes] = self._sensitivity(sigmas, _PUSH * pushes)
        return self._sensitivities[sigmas, pushes]

    @np.errstate(all="ignore")
    def _sensitivity(self, sigmas: tuple[float, float], push: float) -> dict[str, Array]:
        pair, rng = self.pair, np.random.default_rng(0)
        domains = noisy_domains(pair.accuracy, share=0.0, push=push)
        centre = pair.attempt(pair.reference, next(domains), self.inputs)
        floats = {name: array for name, array in self.inputs.items() if dtypes.is_float(array.dtype)}
        moves = {buffer.name: np.zeros(()) for buffer in pair.program.case.outputs}
        for _ in range(_PERTURBED_PAIRS if centre else 0):
            errors = {
                name: np.asarray(sigmas[array.dtype.itemsize >= 4] * rng.standard_normal(array.shape))
                for name, array in floats.items()
            }
            for sign, domain in zip((1, -1), domains, strict=False):
                changed = {name: domain.scaled(array, 1 + sign * errors[name]) for name, array in floats.items()}
                run = pair.attempt(pair.reference, domain, {**self.inputs, **changed})
                for name in moves if run and centre else ():
                    before, after = (cast(Expectation, each).outputs[name].enclosure for each in (centre, run))
                    move = np.where(after.mid == before.mid, 0.0, np.abs(after.mid - before.mid))
                    move = np.where(np.isfinite(after.radius + before.radius), move + after.radius, 0.0)
                    moves[name] = np.maximum(moves[name], np.where(np.isnan(move), np.inf, move))
        return moves


def _are_masks(logits: Array) -> Array:
    return np.asarray((logits == -np.inf) | (logits >= _LOWEST_MASK) & (logits < -_ORDINARY_IN_F16))


def overflows(expectation: Expectation) -> bool:
    flagged = ((each.enclosure.flags & OVERFLOW).any() for each in expectation.outputs.values())
    return expectation.overflow_escaped or any(flagged)
