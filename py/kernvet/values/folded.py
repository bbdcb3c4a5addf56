"""Constants that a proof worked out with elementary functions, as the sines of a rotary embedding are."""

import numpy as np

from kernvet.spec.dtypes import F32, F64, Array
from kernvet.values.ops import Op

_UNITS = 16
_MOST_CELLS = 1 << 20


class Folded:
    """`errors` has, by size, how far another way to compute each might land from it."""

    def __init__(self) -> None:
        self.errors: dict[float, float] = {}

    def note(self, op: Op, operands: tuple[Array, ...], result: Array) -> None:
        if result.dtype not in (F32, F64) or result.size > _MOST_CELLS:
            return
        if op >= Op.SQRT:
            is_computed = np.isfinite(result)
        elif op in (Op.MUL, Op.DIV) and self.errors:
            is_computed = np.isfinite(result) & (self._are_noted(operands[0]) | self._are_noted(operands[1]))
        else:
            return
        sizes = np.abs(result)
        scales = np.maximum(sizes, np.abs(operands[0])) if op in (Op.SIN, Op.COS) else sizes
        errors = _UNITS * np.spacing(np.asarray(scales)[is_computed])
        self.errors.update(zip(np.asarray(sizes)[is_computed].tolist(), errors.tolist(), strict=True))

    def _are_noted(self, operand: Array) -> Array:
        return np.array([size in self.errors for size in np.abs(operand).ravel().tolist()], bool).reshape(operand.shape)
