"""The types of HLO values: arrays, and tuples of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from kernvet.spec import dtypes
from kernvet.spec.dtypes import DType
from kernvet.support.errors import Unsupported

COMPLEX_PARTS = {"c64": "f32", "c128": "f64"}


@dataclass(frozen=True)
class ArrayShape:
    """Two shapes are equal whatever their layouts."""

    element: str
    dims: tuple[int, ...] = ()
    minor_to_major: tuple[int, ...] | None = field(default=None, compare=False)
    # What follows the colon in a layout: tiles, element size, memory space.
    layout_details: str = field(default="", compare=False)
    dynamic: bool = field(default=False, compare=False)

    @property
    def dtype(self) -> DType:
        if self.element not in dtypes.BY_NAME:
            raise Unsupported(f"arrays of {self.element} are not modelled")
        return dtypes.BY_NAME[self.element]

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def is_complex(self) -> bool:
        return self.element in COMPLEX_PARTS

    @property
    def is_modelled(self) -> bool:
        return not self.dynamic and (self.element in dtypes.BY_NAME or self.element == "token")

    @property
    def major_to_minor(self) -> tuple[int, ...]:
        """The axes in the order in which memory holds them."""
        return tuple(range(self.rank)) if self.minor_to_major is None else self.minor_to_major[::-1]

    def __str__(self) -> str:
        return f"{self.element}[{','.join(map(str, self.dims))}]"


Shape: TypeAlias = ArrayShape | tuple["Shape", ...]


def arrays_in(shape: Shape) -> Iterator[ArrayShape]:
    if isinstance(shape, ArrayShape):
        yield shape
    else:
        for part in shape:
            yield from arrays_in(part)


def spell(shape: Shape) -> str:
    """As HLO text, with no layouts."""
    return str(shape) if isinstance(shape, ArrayShape) else f"({', '.join(map(spell, shape))})"


def other_axes(rank: int, *taken: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if not any(axis in group for group in taken))
