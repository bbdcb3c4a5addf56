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
            # Where the type may overflow there is no radius, and the real results alone are compared.
            usual = np.where(np.isfinite(radius), radius, np.abs(a.mid) * 2.0**-24)
            are_close = np.isfinite(usual) & (np.abs(a.mid - b.mid) <= _SHARE_OF_RADIUS * usual)
            # One order of a sum with an infinity gives NaN, where another gives the infinity.
            are_lost = ~np.isfinite(a.mid) & ~np.isfinite(b.mid) & (a.mid != -b.mid)
            differs[which] &= ~(are_close | are_lost)
        return differs
