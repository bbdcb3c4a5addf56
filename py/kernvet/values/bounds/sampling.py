"""Radii for deep graphs, where sound ones outgrow the values: the spread of runs with errors injected."""

import itertools
from collections.abc import Iterator

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.constants import LooseConstants
from kernvet.values.bounds.domain import Bounds
from kernvet.values.bounds.functions import STEPS
from kernvet.values.bounds.records import Enclosure
from kernvet.values.domain import Value
from kernvet.values.ops import NEAREST, Mode, Op

SIGMAS = 8
_COMPARISONS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE})


class _Decisions:
    """What each comparison or rounding to an integer saw without noise, and how far noise has moved that."""

    def __init__(self, push: float) -> None:
        self._push = push
        self.nominal: list[Array] = []
        self.drift: list[Array] = []

    def reach(self, position: int, seen: Array) -> Array:
        if position == len(self.nominal):
            self.nominal.append(seen)
            self.drift.append(np.zeros(seen.shape))
        if self.nominal[position].shape != seen.shape:
            return np.zeros(seen.shape)  # The runs have taken different paths, which their outputs will show.
        moved = np.nan_to_num(np.abs(seen - self.nominal[position]), posinf=0.0)
        self.drift[position] = np.maximum(self.drift[position], moved)
        return np.asarray(self._push * self.drift[position])


class _Noisy(LooseConstants):
    """Each operation errs by a share of its local radius, with a random sign.

    A few runs would miss a decision that flips rarely. So each decision is also pushed as far as noise could
    ever move it, up in one run and down in the next.
    """

    def __init__(self, accuracy: Accuracy, run: int, share: float, decisions: _Decisions) -> None:
        super().__init__(accuracy, [])
        self._reals.inject_noise(seed=(run + 1) * 0x2545F4914F6CDD1D % 2**64, share=share if run else 0.0)
        self._direction = (-1) ** run
        self._decisions = decisions
        self._positions = itertools.count()

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        if dtypes.is_float(operands[0].dtype) and (op in STEPS or op in _COMPARISONS):
            if op in STEPS:
                operands = (self._pushed(operands[0], np.zeros(())),)
            elif operands[0] is not operands[1]:
                operands = (self._pushed(operands[0], self.enclose(operands[1]).mid), operands[1])
        return super().apply(op, *operands, mode=mode)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        if dtypes.is_float(value.dtype) and dtypes.is_integer(dtype):
            value = self._pushed(value, np.zeros(()))
        return super().convert(value, dtype, mode)

    def _pushed(self, value: Value, threshold: Array) -> Value:
        mid, radius, flags = self.enclose(value)
        with np.errstate(all="ignore"):
            reach = self._decisions.reach(next(self._positions), np.asarray(mid - threshold))
        moved = np.broadcast_arrays(mid + self._direction * reach, radius, flags)
        return self._reals.pack(Enclosure(*moved), value.dtype)


def noisy_domains(accuracy: Accuracy, share: float = 1.0, push: float = SIGMAS) -> Iterator[Bounds]:
    """A domain for a run with no error, and then one for each noisy run."""
    decisions = _Decisions(push)
    return (_Noisy(accuracy, run, share, decisions) for run in itertools.count())
