"""What rounding into each float type may cost, in the form that the compiled loops read."""

import math
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F16, F64, Array, DType
from kernvet.values.bounds import taints
from kernvet.values.bounds.records import FORM_OF
from kernvet.values.ops import NEAREST, Mode, Rounding

LIMITS = np.dtype(
    [
        ("form", "i8"),
        ("bytes", "i8"),
        ("precision", "i8"),  # significant bits
        ("min_grain", "i8"),  # a number with a lower bit than 2^min_grain may be rounded or flushed
        ("unit", "f8"),  # the relative error of one rounding
        ("product_unit", "f8"),  # the same for a product, with room for factors taken in another order
        ("normal", "f8"),  # the smallest normal number
        ("flush", "f8"),  # anything smaller may be read as zero
        ("floor", "f8"),  # the absolute error of a result that underflows
        ("limit", "f8"),  # where overflow begins
        ("infinity", "f8"),  # what it gives
        ("taint", "i8"),  # what an inexact result is marked with
        ("seed", "u8"),  # if not 0, reading a value turns its radius into noise of random sign
        ("noise", "f8"),  # how much of the radius
    ]
)


class Format(NamedTuple):
    dtype: DType
    limits: Array  # one LIMITS record
    decoded: Array  # the value of each bit pattern, for types of up to 16 bits

    def __call__(self, name: str) -> float:
        return float(self.limits[name][0])


@cache
def precision(dtype: DType) -> int:
    return int(ml_dtypes.finfo(dtype).nmant) + 1


@cache
def _decoded(dtype: DType) -> Array:
    patterns = np.arange(256**dtype.itemsize if dtype.itemsize <= 2 else 0, dtype=dtypes.unsigned_of(dtype))
    with np.errstate(invalid="ignore"):
        return patterns.view(dtype).astype(F64)


def format_of(dtype: DType, mode: Mode = NEAREST, credited: DType | None = None) -> Format:
    """With `credited`, roundings count as if into that type, where it is the finer one."""
    rounds_as = credited if credited is not None and precision(credited) > precision(dtype) else dtype
    own, info = ml_dtypes.finfo(dtype), ml_dtypes.finfo(rounds_as)
    # The slack covers rounding twice by way of a wider type. A float64 midpoint errs as much as the run does.
    unit = 2.0 ** -precision(rounds_as) * (2.01 if rounds_as == F64 else 1.01)
    if is_directed := mode.rounding not in (Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY):
        unit *= 2
    # Types with a short exponent are computed in float32, where their subnormals are ordinary numbers.
    flushes = mode.flush or not (rounds_as == F16 or rounds_as.itemsize == 1)
    normal = float(info.smallest_normal)
    floor = normal if flushes else float(info.smallest_subnormal)
    with np.errstate(invalid="ignore"):
        infinity = float(np.array(np.inf, np.float32).astype(dtype))
    limits = (
        FORM_OF[dtype],
        dtype.itemsize,
        precision(dtype),
        round(math.log2(max(floor, float(own.smallest_subnormal)))),
        unit,
        unit * (2 if rounds_as.itemsize >= 4 else 1),
        normal,
        normal if flushes else 0.0,
        floor,
        float(own.max) + 2.0 ** (int(own.maxexp) - 1 - precision(dtype)),
        infinity,
        taints.of_rounding(precision(rounds_as)) | (taints.DIRECTED if is_directed and dtype.itemsize < 4 else 0),
        0,
        0.0,
    )
    return Format(dtype, np.array([limits], LIMITS), _decoded(dtype))
