"""Which roundings a kernel may make on the way to an output."""

import numpy as np

from kernvet.fuzz.evidence import Evidence
from kernvet.fuzz.expectation import SHORT_PRECISION, Expectation, output_precision, precision_of
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F16, Array, DType
from kernvet.values.bounds import taints
from kernvet.values.bounds.records import UNDERFLOW

# An error shows a loss of precision from this many radii.
RADII = 4
_BF16_BITS = 8
_F16 = 1 << taints.PRECISIONS.index(SHORT_PRECISION)
_LESS_PRECISE = "The kernel is less precise than its output: it rounds to {}."
_ROUNDINGS = {3: "8 bits", 4: "8 bits", 8: "bf16", 11: "f16 or tf32", 24: "f32"}


class Precision:
    """`error` is each cell's distance from the reference's real value."""

    def __init__(self, name: str, dtype: DType, error: Array, expectation: Expectation, evidence: Evidence) -> None:
        self._name, self._error, self._expectation, self._evidence = name, error, expectation, evidence
        self._is_float = dtypes.is_float(dtype)
        self._precision = output_precision(evidence.pair.program, name, dtype)
        self._is_self_check = evidence.pair.is_self_check

    def less_precise(self, cells: Array, flags: Array) -> tuple[Array, str]:
        """Those that went through a rounding which the output's type does not allow, and words for it."""
        allowed = self._precision if self._is_float and not self._is_self_check else self._expectation.bits
        allowed = min(allowed, self._precision)
        bits = taints.fewest_bits(flags, taints.SPREAD, taints.FRESH, taints.PRODUCT)
        # A tensor core may always take short operands, unless the reference says otherwise. Scalar code may where the
        # reference has a matrix product.
        fields = (taints.SUMMAND, *[taints.FACTOR] * self._expectation.forbids_short_factors)
        operands = taints.fewest_bits(flags, *fields)
        if (short := cells & (operands < allowed) & (bits >= allowed)).any():
            bits = np.where(short & ~self.allows_operands(int(operands[short].min())), operands, bits)
        if (coarse := cells & (bits < allowed)).any():
            return np.asarray(coarse), _LESS_PRECISE.format(_ROUNDINGS[int(bits[coarse].min())])
        grows = cells & (flags & taints.ACCUMULATED != 0) & (not self._is_self_check)
        return np.asarray(grows), "The error grows with the length: the kernel accumulates in a narrow type."

    def underflows_in_f16(self, flags: Array) -> Array:
        """Where that type's range is lost, although no buffer has it and the reference does not use it."""
        pair = self._evidence.pair
        has_f16 = any(each.dtype == F16 or each.dtype.itemsize == 1 for each in pair.program.case.buffers)
        ours, theirs = (
            (each >> taints.SPREAD | each >> taints.FRESH | each >> taints.PRODUCT) & _F16 != 0
            for each in (flags, self._expectation.outputs[self._name].enclosure.flags)
        )
        return np.asarray(ours & ~theirs & (flags & UNDERFLOW != 0) & (not has_f16 and not pair.is_self_check))

    def allows_operands(self, bits: int) -> Array:
        """Where cutting the operands of the reference's own matrix products to this precision explains the error."""
        if bits > SHORT_PRECISION or (shortened := self._evidence.shortened(bits)) is None:
            return np.zeros(self._error.shape, bool)
        _, radius, flags = shortened.outputs[self._name].enclosure
        return np.asarray((taints.fewest_bits(flags, taints.FACTOR) <= bits) & (self._error <= RADII * radius))

    @property
    def operand_bits(self) -> int:
        types = {array.dtype for array in self._evidence.inputs.values()}
        return (
            _BF16_BITS
            if any(dtypes.is_float(each) and precision_of(each) <= _BF16_BITS for each in types)
            else SHORT_PRECISION
        )
