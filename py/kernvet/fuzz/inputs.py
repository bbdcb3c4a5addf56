"""The inputs of a fuzz test."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from kernvet.frontends import supplied
from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz import constraints
from kernvet.fuzz.distributions import (
    DISTRIBUTIONS,
    LANDMARKS,
    NOT_FINITE,
    ORDINARY,
    SCATTERED,
    STRESSES,
    WIDE_INTEGERS,
    Distribution,
    Draw,
)
from kernvet.spec import dtypes
from kernvet.spec.assume import assumptions
from kernvet.spec.case import Buffer, Scalar
from kernvet.spec.dtypes import Array
from kernvet.spec.folding import MAX_DENSE_CELLS
from kernvet.support.errors import InputError, Undecided
from kernvet.support.text import shown

# Sentinels such as -FLT_MAX are no thresholds, and as inputs they would only overflow.
_LANDMARK_RANGE = (2.0**-50, 2.0**50)
_CELLS_PER_LANDMARK = 16
_WIDE_DRAWS = 3


class InputSource:
    """The same seed gives the same inputs, whichever are asked for and in whatever order."""

    def __init__(self, program: Program, seed: int = 0, reference: Program | None = None) -> None:
        self._program, self._reference, self._seed = program, reference, seed % 2**64
        self._case = program.case
        largest = max(program.case.buffers, key=lambda buffer: buffer.size, default=None)
        if largest is not None and largest.size > MAX_DENSE_CELLS:
            message = (
                f"`{largest.name}` has {largest.size:,} cells, and the most that can be tried is {MAX_DENSE_CELLS:,}"
            )
            remedy = (
                "Use smaller sizes, or declare only the cells in use, as a view: `x: in f32[4, 64] strides(ld, 1)`."
            )
            raise Undecided(message, program.kernel.name, remedy)
        self._assumptions = assumptions(program.kernel, program.case)

    @cached_property
    def fixed(self) -> dict[str, Array]:
        """The arguments that the kernel's `inputs` function provides for the first draw."""
        return supplied.from_function(self._program.kernel, self._case, self._rng(0, 0))

    def __iter__(self) -> Iterator[tuple[str, dict[str, Array]]]:
        """What a proof speaks of: the corpus, and then the distributions of finite numbers, around `fixed`."""
        yield from self.corpus()
        finite = [distribution for distribution in DISTRIBUTIONS if distribution not in NOT_FINITE]
        wide = [WIDE_INTEGERS] * (_WIDE_DRAWS if self.has_wide_integers(Buffer) else 0)
        for number, distribution in enumerate([*finite, *STRESSES, SCATTERED, SCATTERED, LANDMARKS, *wide]):
            if (inputs := self.draw(distribution, number, self.fixed)) is not None:
                yield distribution.label, inputs

    def corpus(self) -> Iterator[tuple[str, dict[str, Array]]]:
        for path in self._program.kernel.corpus:
            saved = supplied.from_file(path, self._case)
            if saved is not None:
                inputs = self._generate(ORDINARY, self._rng(0, 1), self.fixed | saved)
                if constraints.repair(self._assumptions, inputs, self.fixed | saved, self._rng(0, 2)) is None:
                    yield f"corpus {shown(path)}", inputs

    def draw(
        self, distribution: Distribution, number: int, held: Mapping[str, Array] | None = None
    ) -> dict[str, Array] | None:
        """None if it could not be made to satisfy `assume`. Without `held`, the `inputs` function is called anew."""
        if held is None:
            held = supplied.from_function(self._program.kernel, self._case, self._rng(number, 0))
        rng = self._rng(number, 1)
        inputs = self._generate(distribution, rng, held)
        unmet = constraints.repair(self._assumptions, inputs, held, rng)
        if unmet is None:
            keeps_signs = self._reference is None or distribution in NOT_FINITE
            return inputs if keeps_signs else {name: _without_negative_zeros(array) for name, array in inputs.items()}
        if all(name in held for name in unmet.names):
            raise InputError(f"the `inputs` function breaks `{unmet.text}`", "assume", "Make the two agree.")
        if number == 0:
            remedy = "Check that it can hold, or provide these arguments with `inputs`."
            raise InputError(f"found no inputs that satisfy `{unmet.text}`", "assume", remedy)
        return None

    @cached_property
    def free(self) -> list[Buffer | Scalar]:
        """The inputs that no `inputs` function provides."""
        return [argument for argument in self._case.inputs if argument.name not in self.fixed]

    @cached_property
    def float_buffers(self) -> list[str]:
        return [
            each.name for each in self.free if isinstance(each, Buffer) and dtypes.is_float(each.dtype) and each.size
        ]

    @property
    def landmark_draws(self) -> int:
        """How many it takes for the smallest buffer to hold most landmarks exactly, with either sign."""
        cells = min((buffer.size for buffer in self._case.buffers if buffer.is_input and buffer.size), default=1)
        return math.ceil(_CELLS_PER_LANDMARK * len(set(self._landmarks)) / cells)

    def has_wide_integers(self, kind: type[Buffer | Scalar]) -> bool:
        """Whether such an input's type has values that the other distributions seldom or never draw."""
        return any(
            isinstance(each, kind) and dtypes.is_integer(each.dtype) and each.dtype.itemsize > 1 for each in self.free
        )

    def allows(self, inputs: Mapping[str, Array]) -> bool:
        return constraints.broken(self._assumptions, inputs) is None

    def _rng(self, number: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, number, purpose])

    @cached_property
    def _landmarks(self) -> tuple[float, ...]:
        written = {*self._program.constants(), *(self._reference.constants() if self._reference else ())}
        scalars = [scalar.value for scalar in self._case.scalars if scalar.value is not None]
        scalars += constraints.numbers_in(self._assumptions)
        # These are the likeliest thresholds, so they are drawn as often as all of the constants together.
        return _moderate([*sorted(_moderate(list(written))), *scalars * max(1, len(written) // max(1, len(scalars)))])

    def _generate(
        self, distribution: Distribution, rng: np.random.Generator, held: Mapping[str, Array]
    ) -> dict[str, Array]:
        inputs = dict(held)
        lengths = tuple(length for buffer in self._case.buffers for length in buffer.shape)
        any_integer = runs_on_xla(self._program.kernel)
        landmarks = self._landmarks if distribution.label == LANDMARKS.label else ()
        scalars = sum(not supplied.shape_of(argument) for argument in self._case.inputs)
        weight = max(1, len(landmarks) // max(2, scalars))
        floats = [each.name for each in self._case.buffers if each.is_input and dtypes.is_float(each.dtype)]
        positions = {name: position for position, name in enumerate(name for name in floats if name not in held)}
        # Scalars come first, so that buffers can equal them.
        for argument in sorted(self._case.inputs, key=lambda argument: math.prod(supplied.shape_of(argument))):
            shape = supplied.shape_of(argument)
            if argument.name not in inputs:
                draw = Draw(
                    rng, shape, argument.dtype, landmarks, lengths, any_integer, positions.get(argument.name, 0)
                )
                inputs[argument.name] = np.asarray(distribution.sample(draw))
            if not shape and argument.dtype.kind != "c":
                landmarks += _moderate([float(inputs[argument.name])]) * weight
        return {argument.name: inputs[argument.name] for argument in self._case.inputs}


def _without_negative_zeros(array: Array) -> Array:
    """Some sorts put them before zero and some do not, and the sign of zero must not fail a kernel."""
    return np.where(array == 0, np.zeros((), array.dtype), array) if dtypes.is_float(array.dtype) else array


def _moderate(numbers: list[float]) -> tuple[float, ...]:
    return tuple(float(number) for number in numbers if _LANDMARK_RANGE[0] < abs(number) < _LANDMARK_RANGE[1])
