"""Which inputs a case is run on, and in what order."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import ml_dtypes
import numpy as np

from kernvet.fuzz import distributions as kinds
from kernvet.fuzz.distributions import Distribution, to_float
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.trial import Trial
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Scalar
from kernvet.spec.dtypes import F16, F64, Array

# A module with few cells sees few values in a run, and its runs are cheap.
_FEW_CELLS = 256
_ROUNDS_FOR_FEW_CELLS = 4
_MOST_FURTHER_LANDMARK_DRAWS = 6
_MOST_SHORT_CUTS = 8
_MOST_SMALL_IN_TURN = 32
_MOST_FOR_ALL_BUT_ONE = 8
_SMALL, _SMALL_IN_F16 = 2.0**-20, 2.0**-10
# Draws that are changed afterwards are numbered from here.
_BASES = 1000


class Run(NamedTuple):
    label: str
    inputs: Mapping[str, Array]
    distribution: Distribution | None = None
    number: int = _BASES
    # Whether agreement on it says that a cell is right.
    vouches: bool = False
    # Whether this kind of input has been drawn before.
    is_repeat: bool = False
    # Whether it looks only for gross errors.
    is_stress: bool = False
    # The factor by which some inputs were made small.
    smallness: float = 0.0


class Plan:
    """With `held`, those inputs stand for the `inputs` function's in every run."""

    def __init__(self, trial: Trial, source: InputSource, held: Mapping[str, Array] | None = None) -> None:
        self._trial, self._source, self._held = trial, source, held
        self._case = trial.program.case
        self._has_reference = not trial.pair.is_self_check
        self._garbage_tried: set[bytes] = set()

    def runs(self) -> Iterator[Run]:
        yield from (Run(label, inputs, number=0, vouches=True) for label, inputs in self._source.corpus())
        yield from self._drawn(self._distributions(), 0)
        if self._has_reference:
            yield from self._stresses([*kinds.CANCELLING, *kinds.for_buffers(len(self._source.float_buffers))])
            yield from self._small_in_turn()
        for run in itertools.islice(self._short_cuts(), _MOST_SHORT_CUTS):
            yield run
            yield from self._with_garbage(run) if self._has_reference else ()

    def numerics(self) -> Iterator[Run]:
        """The part of `runs` on which sides that are equal over the reals can differ."""
        if self._has_reference:
            far = (kinds.BY_LABEL[label] for label in ("tiny", "large", "far below zero"))
            in_turn = kinds.for_buffers(len(self._source.float_buffers))
            yield from self._stresses([*far, *kinds.STRESSES, *kinds.CANCELLING, *in_turn, *kinds.NOT_FINITE])

    def for_polynomials(self, is_narrow: bool) -> Iterator[Run]:
        """The part of `numerics` that matters to them. They have no logits, and lose range only in narrow types."""
        plan = [kinds.OFFSET_ROWS, *[kinds.HUNDREDS] * is_narrow]
        if is_narrow and any(
            each.dtype != F16 for each in self._source.free if each.name in self._source.float_buffers
        ):
            plan += [kinds.FAINT, *kinds.vast(len(self._source.float_buffers))]
        if self._has_reference and self._has_floats:
            yield from self._drawn(plan, 2 * _BASES)
            yield from self._garbage()

    def _distributions(self) -> list[Distribution]:
        plan, source = list(kinds.DISTRIBUTIONS), self._source
        if not self._trial.runs_on_xla:
            plan += [kinds.LANDMARKS] * min(source.landmark_draws - 1, _MOST_FURTHER_LANDMARK_DRAWS)
        elif sum(buffer.size for buffer in self._case.buffers) <= _FEW_CELLS:
            plan *= _ROUNDS_FOR_FEW_CELLS
        if self._has_reference:
            plan += [*kinds.STRESSES, kinds.SCATTERED, kinds.LEVEL_ROWS] * self._has_floats
            plan += [kinds.WIDE_INTEGERS] * 2 * source.has_wide_integers(Buffer)
            plan += kinds.WIDE_SCALARS * source.has_wide_integers(Scalar)
        return plan if self._case.inputs else plan[:1]

    @property
    def _has_floats(self) -> bool:
        return any(dtypes.is_float(each.dtype) for each in self._source.free)

    def _drawn(self, plan: Iterable[Distribution], first: int) -> Iterator[Run]:
        seen = set()
        for number, each in enumerate(plan, first):
            if (inputs := self._source.draw(each, number, self._held)) is not None:
                yield Run(each.label, inputs, each, number, each.vouches, is_repeat=each in seen)
            seen.add(each)

    def _stresses(self, plan: Iterable[Distribution]) -> Iterator[Run]:
        if self._has_floats:
            yield from (run._replace(is_stress=True, vouches=False) for run in self._drawn(plan, 2 * _BASES))
            yield from self._garbage()
            yield from self._masked()

    def _garbage(self) -> Iterator[Run]:
        # The second has integers that are indices and lengths.
        for run in self._drawn([kinds.ORDINARY, kinds.BY_LABEL["positive"]], _BASES):
            yield from self._with_garbage(run)

    def _ordinary(self) -> dict[str, Array]:
        return self._source.draw(kinds.ORDINARY, _BASES, self._held) or {}

    def _changed(self, label: str, inputs: Mapping[str, Array], changes: Mapping[str, Array]) -> Iterator[Run]:
        changed = {**inputs, **{name: to_float(values, inputs[name].dtype) for name, values in changes.items()}}
        if self._source.allows(changed):
            yield Run(label, changed, is_stress=True)

    def _masked(self) -> Iterator[Run]:
        usage = self._trial.usage
        names = dict.fromkeys(name for group in usage.logits for name in group)
        inputs = self._ordinary() if names else {}
        for low, extent in itertools.product((-np.inf, -1e9), ("partly", "row by row", "wholly")) if inputs else ():
            masks = {name: _mask(inputs[name].shape, extent, position) for position, name in enumerate(names)}
            changes = {name: np.where(mask, low, inputs[name].astype(F64)) for name, mask in masks.items()}
            for run in self._changed(f"{extent} masked", inputs, changes):
                yield run
                yield from self._with_garbage(run) if low == -np.inf else ()
            if (low, extent) != (-np.inf, "partly"):
                continue
            zeroed = {
                name: np.where(masks[group[0]], 0, inputs[name].astype(F64))
                for group in usage.logits
                for name in usage.companions(group)
            }
            if zeroed.keys() - changes.keys():
                yield from self._changed("masked and zeroed", inputs, zeroed | changes)

    def _with_garbage(self, run: Run) -> Iterator[Run]:
        ignored = self._trial.usage.ignored(run.inputs)
        key = b"".join(name.encode() + np.packbits(cells).tobytes() for name, cells in ignored.items())
        if ignored and key not in self._garbage_tried:
            for is_nan in (True,) if self._garbage_tried else (True, False):
                changes = {}
                for name, cells in ignored.items():
                    array = run.inputs[name]
                    garbage = (
                        np.nan
                        if is_nan
                        else np.resize([float(ml_dtypes.finfo(array.dtype).max), np.inf, -np.inf], array.shape)
                    )
                    changes[name] = np.where(cells, garbage, array.astype(F64))
                yield from self._changed(f"garbage among {run.label}", run.inputs, changes)
            self._garbage_tried.add(key)

    def _small_in_turn(self) -> Iterator[Run]:
        names = self._source.float_buffers[:_MOST_SMALL_IN_TURN]
        choices = [(f"`{name}` small", [name]) for name in names if len(names) > 1]
        if 2 < len(names) <= _MOST_FOR_ALL_BUT_ONE:
            choices += [(f"`{name}` alone large", [other for other in names if other != name]) for name in names]
        inputs = self._ordinary() if choices else {}
        for label, chosen in choices if inputs else ():
            factor = _SMALL_IN_F16 if any(inputs[name].dtype == F16 for name in chosen) else _SMALL
            for run in self._changed(label, inputs, {name: inputs[name].astype(F64) * factor for name in chosen}):
                yield run._replace(is_stress=False, smallness=factor)

    def _short_cuts(self) -> Iterator[Run]:
        """Ordinary inputs, but for a free scalar that is 0 or 1, or a buffer of zeros."""
        free = self._source.free
        specials: list[tuple[Buffer | Scalar, int]]
        specials = [(scalar, value) for value in (0, 1) for scalar in free if isinstance(scalar, Scalar)]
        specials += [(buffer, 0) for buffer in free if isinstance(buffer, Buffer) and len(self._case.inputs) > 1]
        ordinary = self._ordinary() if specials else {}
        for argument, value in specials if ordinary else ():
            inputs = ordinary | {argument.name: np.full_like(ordinary[argument.name], value)}
            if self._source.allows(inputs):
                yield Run(f"`{argument.name}` = {value} among ordinary", inputs)


def _mask(shape: tuple[int, ...], extent: str, position: int) -> Array:
    """Whole rows and columns are the same ones in every buffer."""
    if extent == "wholly" or not shape:
        return np.ones(shape, bool)
    places = np.indices(shape, sparse=True)
    if extent == "row by row":
        rows = places[-2] % 2 == 0 if len(shape) > 1 else False
        return np.broadcast_to(rows | (places[-1] % 3 == 0), shape)
    # A run of masked cells comes first or last, and one cell of each row stays.
    rng, columns = np.random.default_rng(position), shape[-1]
    rows = np.arange(np.prod(shape[:-1], dtype=int)).reshape(*shape[:-1], 1)
    along = np.where(rows % 3 == 2, columns - 1 - places[-1], places[-1])
    cells = (rng.random(shape) < 0.3) | (along < columns * np.where(rows % 3 == 1, 0, 0.75))
    return np.asarray(cells & (along < columns - 1))
