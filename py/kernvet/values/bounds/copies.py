"""Tells whether threads that store to one place hold copies of one real number, which differ only by rounding."""

import numpy as np

from kernvet.values.bounds.domain import Bounds
from kernvet.values.bounds.words import float_types
from kernvet.values.domain import Abstract, Value

# Real results are worked out in float64, so those of one formula in two orders agree far better than its roundings.
_SHARE_OF_RADIUS = 2.0**-10


class Copies(Bounds):
    judges_order = True

    def differs(self, first: Value, second: Value) -> Value:
        differs = np.asarray(self.cells(first) != self.cells(second))
        for dtype, which in float_types(self.cells(first)):
            a, b = (self.enclose(Abstract(self.cells(each)[which], dtype)) for each in (first, second))
            radius = np.minimum(a.radius, b.radius)
            differs[which] &= ~(np.isfinite(radius) & (np.abs(a.mid - b.mid) <= _SHARE_OF_RADIUS * radius))
        return differs
