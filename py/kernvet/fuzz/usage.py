"""What the reference shows about how a kernel is used: which inputs are logits, and which cells it ignores."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from kernvet.fuzz.distributions import ORDINARY, to_float
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.pair import Pair
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, Array
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.values.dependence import Dependence

_SHIFT = 2.0
_GRID = 16
_MOST_FOR_PAIRS = 6
_MOST_GROUPS = 24


def typical_size(values: Array) -> float:
    """The root mean square of the finite cells."""
    finite = np.abs(values[np.isfinite(values)].astype(F64))
    largest = finite.max(initial=0.0)
    return float(largest * np.sqrt(np.mean((finite / largest) ** 2))) if largest else 0.0


class Usage:
    def __init__(self, pair: Pair, source: InputSource) -> None:
        self._pair, self._source = pair, source

    @cached_property
    def _ordinary(self) -> dict[str, Array]:
        """On a grid, so that even a 16-bit type holds them exactly after a shift."""
        inputs = self._source.draw(ORDINARY, 0) or {}
        coarse = {name: np.rint(inputs[name].astype(F64) * _GRID) / _GRID for name in self._source.float_buffers}
        changed = inputs | {name: to_float(values, inputs[name].dtype) for name, values in coarse.items()}
        return changed if self._source.allows(changed) else inputs

    @cached_property
    def _results(self) -> dict[str, Array]:
        return {name: each.astype(F64) for name, each in (self._pair.exact(self._ordinary) or {}).items()}

    def typical(self, output: str) -> float:
        """An output's size on ordinary inputs."""
        return typical_size(self._results[output]) if self._results else 0.0

    @cached_property
    def logits(self) -> list[tuple[str, ...]]:
        """Groups of buffers in which -inf stands for "masked".

        An output depends only on the differences within the group, and stays finite when half of the group is masked.
        """
        found: list[tuple[str, ...]] = []
        for group in itertools.islice(self._groups(), _MOST_GROUPS if self._results else 0):
            if not any({*earlier} <= {*group} for earlier in found):
                outputs = self._moving_as_one(group)
                if outputs and any(self._survives_masking(group, outputs, sign) for sign in (1, -1)):
                    found.append(group)
        return found

    def _groups(self) -> Iterator[tuple[str, ...]]:
        by_shape = defaultdict(list)
        for name in self._source.float_buffers:
            by_shape[self._ordinary[name].shape].append(name)
            yield (name,)
        for names in by_shape.values():
            yield from itertools.combinations(names, 2) if len(names) <= _MOST_FOR_PAIRS else ()
            if len(names) > 2:
                yield tuple(names)

    def _after(self, changes: Mapping[str, Array]) -> dict[str, Array]:
        inputs = self._ordinary | {name: to_float(each, self._ordinary[name].dtype) for name, each in changes.items()}
        return {name: each.astype(F64) for name, each in (self._pair.exact(inputs) or {}).items()}

    def _noise(self, output: str) -> float:
        buffers = self._pair.program.case.buffers
        is_short = any(dtypes.is_float(each.dtype) and each.dtype.itemsize < 4 for each in buffers)
        return 2.0 ** (-4 if is_short else -10) * self.typical(output)

    @np.errstate(all="ignore")
    def _moving_as_one(self, group: tuple[str, ...]) -> list[str]:
        """The outputs whose cells all move by the same multiple of a shift, which may be 0."""
        outputs, slopes = list(self._results), dict[str, float]()
        for shift in (_SHIFT, -_SHIFT):
            after = self._after({name: self._ordinary[name].astype(F64) + shift for name in group}) if outputs else {}
            moves = {name: after[name] - self._results[name] for name in outputs if after and after[name].size}
            for name, move in moves.items():
                slopes.setdefault(name, float(np.median(move)) / shift)
            outputs = [name for name in moves if np.abs(moves[name] - slopes[name] * shift).max() <= self._noise(name)]
        return outputs

    @np.errstate(all="ignore")
    def _survives_masking(self, group: tuple[str, ...], outputs: list[str], sign: int) -> bool:
        values = {name: self._ordinary[name].astype(F64) for name in group}
        masked = {name: np.where(sign * each > 0, -np.inf, each) for name, each in values.items()}
        cells = sign * values[group[0]] > 0
        zeroed = {name: np.where(cells, 0, self._ordinary[name].astype(F64)) for name in self.companions(group)}
        for changes in [{}, zeroed][: 1 + bool(zeroed)]:
            before, after = self._after(changes) if changes else self._results, self._after(changes | masked)
            changed = (np.isfinite(after[name]) & (after[name] != before[name]) for name in outputs if after and before)
            if any(each.mean() >= 1 / 4 for each in changed):
                return True
        return False

    def companions(self, group: tuple[str, ...]) -> list[str]:
        """The other buffers of its shape, such as targets, which are 0 where a logit is masked."""
        shape = self._ordinary[group[0]].shape
        return [
            name for name in self._source.float_buffers if name not in group and self._ordinary[name].shape == shape
        ]

    def ignored(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """By free float buffer, the cells that no output depends on, whatever the floats are.

        What a ReLU drops is not among them: nobody leaves garbage there, since nobody knows where it will be.
        """
        names = self._source.float_buffers
        unused = {name: np.ones(inputs[name].shape, bool) for name in names}
        for change in (np.positive, np.negative, lambda each: np.abs(each) + 16, np.zeros_like):
            if any(cells.any() for cells in unused.values()):
                changed = {name: to_float(change(inputs[name].astype(F64)), inputs[name].dtype) for name in names}
                used = self._used({**inputs, **changed})
                unused = {name: cells & ~used[name] for name, cells in unused.items()} if used else {}
        return {name: cells for name, cells in unused.items() if cells.any()}

    def _used(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        domain = Dependence()
        followed = {name: domain.follow(inputs[name]) for name in self._source.float_buffers}
        try:
            outcome = self._pair.reference.interpret(domain, {**inputs, **followed}, self._pair.deadline)
        except (Undecided, Unsupported, InputError):
            self._pair.deadline.check("finding the cells that the reference ignores")
            return {}
        masks = domain.used(outcome.outputs.values(), followed.values())
        return dict(zip(followed, masks, strict=True)) if outcome.outputs else {}
