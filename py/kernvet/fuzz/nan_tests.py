"""Bounds in which the reference's own tests for NaN and infinity find nothing, to tell the cells that they decide."""

import re

import numpy as np

from kernvet.frontends.hlo.program import HloProgram
from kernvet.frontends.pairing import PairedReference
from kernvet.frontends.program import Program
from kernvet.spec import dtypes
from kernvet.values.bounds import Bounds
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.domain import Value
from kernvet.values.ops import NEAREST, TESTS, Mode, Op

# Instructions that an interpreter carries out with a test for NaN, although the author asked for none.
_IMPLIED = re.compile(r"\bcvt\.|\bsetp?\.(ne|equ)\.|\b(convert|compare|sort)\(")
_ORDERING_OPCODES = ("reduce", "reduce-window", "sort", "select-and-scatter")


class Blind(Bounds):
    def __init__(self, accuracy: Accuracy, reference: Program) -> None:
        super().__init__(accuracy)
        inner = reference.inner if isinstance(reference, PairedReference) else reference
        instructions = inner.module.instructions if isinstance(inner, HloProgram) else ()
        callees = (callee for each in instructions if each.opcode in _ORDERING_OPCODES for callee in each.callees)
        # JAX writes these, to give NaN a place in `argmax` and `sort`.
        self._in_orderings = {each.place for callee in callees for each in callee.instructions}

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        if op in TESTS and dtypes.is_float(operands[0].dtype) and self._is_a_test(op, operands):
            # `x > -inf` asks whether x is masked, and NaN fails it only by the way.
            keeps_nan = any(_is_infinity(each) and bool(np.all(each < 0)) for each in operands)  # type: ignore[operator]
            operands = tuple(each if _is_infinity(each) else self._harmless(each, keeps_nan) for each in operands)
        return super().apply(op, *operands, mode=mode)

    def _harmless(self, value: Value, keeps_nan: bool) -> Value:
        return self.select(np.isnan(self.enclose(value).mid) & keeps_nan, value, np.zeros((), value.dtype))

    def _is_a_test(self, op: Op, operands: tuple[Value, ...]) -> bool:
        if self.place in self._in_orderings or (op == Op.IS_NAN and _IMPLIED.search(self.place.text)):
            return False
        return operands[0] is operands[-1] or any(map(_is_infinity, operands))


def _is_infinity(value: Value) -> bool:
    return isinstance(value, np.ndarray) and bool(np.isinf(value).all())
