"""The classes of integers for which Triton's JIT compiles a kernel anew: by width, multiples of 16, and 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import ml_dtypes

from kernvet.spec.case import Scalar
from kernvet.spec.dtypes import S32, S64, U64, DType

DIVISOR = 16


@dataclass(frozen=True)
class ScalarClass:
    """The integers from `low` to `high` that no narrower class has, and that are multiples of 16 or else are not."""

    low: int
    high: int
    is_multiple: bool
    example: int
    # The narrowest type that has them all.
    dtype: DType

    def range_text(self, name: str) -> str:
        """In the language of `assume`."""
        if self.low < -(2**31):
            return f"{name} < -2**31 or {name} >= 2**31"
        return f"{self.low} <= {name} <= {self.high}"


# By the name of a free scalar.
Classes: TypeAlias = Mapping[str, ScalarClass]


def classes_of(dtype: DType) -> list[ScalarClass]:
    """The most usual comes first."""
    least, most = int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
    ranges = [(max(least, -(2**31)), min(most, 2**31 - 1), 0, dtype if most < 2**31 else S32)]
    if most >= 2**31:
        ranges.append((least or 2**31, min(most, 2**63 - 1), 2**31, S64 if dtype == U64 else dtype))
    if most >= 2**63:
        ranges.append((2**63, most, 2**63, dtype))
    found = [
        ScalarClass(low, high, is_multiple, start + (DIVISOR if is_multiple else 3), narrowest)
        for low, high, start, narrowest in ranges
        for is_multiple in (False, True)
    ]
    return [*found, ScalarClass(1, 1, False, 1, dtype)]


def class_of(value: int, dtype: DType) -> ScalarClass:
    alike = [each for each in classes_of(dtype) if each.is_multiple == (value % DIVISOR == 0)]
    return min((each for each in alike if each.low <= value <= each.high), key=lambda each: each.high - each.low)


def passed_on(classes: Classes, scalars: Mapping[str, tuple[str, Scalar]]) -> Classes:
    """By the names of an inner program's `scalars`. One whose type would change a value of the class has none."""
    return {
        name: each
        for name, (source, scalar) in scalars.items()
        if (each := classes.get(source)) and scalar.dtype.kind in "iu"
        if ml_dtypes.iinfo(scalar.dtype).min <= each.low and each.high <= ml_dtypes.iinfo(scalar.dtype).max
    }
