"""Helpers for tests of HLO: loading programs, making inputs, and a domain that hides what it knows."""

import runpy
from pathlib import Path

import numpy as np

from kernvet import frontends, hlo
from kernvet.spec import dtypes
from kernvet.spec.declare import hlo_module
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.domain import Abstract, Domain
from kernvet.values.exact import EXACT
from kernvet.values.ops import NEAREST

TESTDATA = Path(__file__).parents[3] / "testdata"
_CELL = np.dtype([("bits", "u8"), ("known", "?"), ("defined", "?")])


def load(kernel):
    kernel = hlo_module(kernel) if isinstance(kernel, Path) else kernel
    return frontends.load(kernel, cases(kernel)[0])


def planted(fault, instructions):
    return runpy.run_path(str(TESTDATA / "hlo/large_graphs.py"))["planted"](fault, instructions)


def entry(*lines, before=""):
    return hlo.parse("\n".join([before + "ENTRY main {", *lines, "}"]), "test.hlo")


def small_inputs(program, seed):
    """Small whole numbers, on which sums are exact in any order, and which tie and go out of range."""
    rng = np.random.default_rng(seed)
    return {
        argument.name: EXACT.convert(np.asarray(rng.integers(-3, 6, getattr(argument, "shape", ()))), argument.dtype)
        for argument in program.case.inputs
    }


def recorded(archive, buffer):
    return np.frombuffer(archive[buffer.name].tobytes(), buffer.dtype).reshape(buffer.shape)


def interpret(program, inputs, domain=EXACT):
    return program.interpret(domain, inputs, Deadline()).outputs


class Blindfold(Domain):
    """Computes exactly, but calls whatever depends on a hidden value unknown. It drives the paths of a proof."""

    def hide(self, array, known=False):
        return self._wrap(array, known, True)

    def reveal(self, value):
        """The bits, and a mask of the cells that are not open."""
        return self._bits(value), self.cells(value)["defined"]

    def apply(self, op, *operands, mode=NEAREST):
        return self._derive(EXACT.apply(op, *map(self._bits, operands), mode=mode), *operands)

    def convert(self, value, dtype, mode=NEAREST):
        return self._derive(EXACT.convert(self._bits(value), dtype, mode), value)

    def narrow(self, value, exponent_bits, mantissa_bits, mode=NEAREST):
        return self._derive(EXACT.narrow(self._bits(value), exponent_bits, mantissa_bits, mode), value)

    def choose(self, condition, if_true, if_false):
        cells = np.where(self._bits(condition), self.cells(if_true), self.cells(if_false))
        for field in ("known", "defined"):
            cells[field] &= condition.cells[field]
        return Abstract(cells, if_true.dtype)

    def join(self, low, high):
        return self._derive(EXACT.join(self._bits(low), self._bits(high)), low, high)

    def split(self, value):
        return tuple(self._derive(half, value) for half in EXACT.split(self._bits(value)))

    def undefined(self, shape, dtype):
        return self._wrap(np.zeros(shape, dtype), False, False)

    def lift(self, array):
        return self._wrap(array, True, True)

    def known(self, value):
        certain = self.cells(value)["known"]
        return np.where(certain, self._bits(value), np.zeros((), value.dtype)), certain

    def _bits(self, value):
        if not isinstance(value, Abstract):
            return value
        return value.cells["bits"].astype(dtypes.unsigned_of(value.dtype)).view(value.dtype)

    def _derive(self, result, *operands):
        known = defined = True
        for cells in map(self.cells, operands):
            known, defined = known & cells["known"], defined & cells["defined"]
        return self.settle(self._wrap(result, known, defined))

    def _wrap(self, array, known, defined):
        cells = np.empty(array.shape, _CELL)
        cells["bits"], cells["known"], cells["defined"] = array.view(dtypes.unsigned_of(array.dtype)), known, defined
        return Abstract(cells, array.dtype)
