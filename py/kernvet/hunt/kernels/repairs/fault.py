"""What repairs are derived from."""

import itertools
import math
from dataclasses import dataclass
from typing import TypeAlias

from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind

OUT_OF_BOUNDS = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE)
OF_MEMORY = (*OUT_OF_BOUNDS, Kind.RACE, Kind.UNINITIALIZED_READ)
_MOST_FACTORS = 3
_MOST_SCALARS = 12
_WRAPPED_BELOW = -(1 << 16)

# What it does, and the file's new text.
Repair: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class Fault:
    finding: Finding
    places: list[tuple[str, int]]
    kernel: Kernel
    case: Case

    def lines_in(self, file: str) -> list[int]:
        return [line for name, line in self.places if name == file]

    @property
    def is_negative(self) -> bool:
        return any(index < 0 for index in self.finding.index)

    @property
    def looks_wrapped(self) -> bool:
        """Whether a 32-bit offset may have overflowed."""
        is_huge = any(buffer.extent * buffer.dtype.itemsize >= 1 << 31 for buffer in self.case.buffers)
        return is_huge or any(index < _WRAPPED_BELOW for index in self.finding.index)

    def lengths(self, parameters: list[str]) -> dict[str, int]:
        """The kernel's fixed integers, by the names that its source gives its parameters."""
        fixed = [getattr(each, "value", None) for each in self.case.parameters]
        names = parameters if len(parameters) == len(fixed) else [each.name for each in self.case.parameters]
        return {name: value for name, value in zip(names, fixed, strict=True) if type(value) is int and value > 0}

    def extents(self, parameters: list[str]) -> list[str]:
        """Products of those that equal the faulty buffer's size."""
        size = next((buffer.size for buffer in self.case.buffers if buffer.name == self.finding.buffer), None)
        lengths = dict(itertools.islice(self.lengths(parameters).items(), _MOST_SCALARS))
        choices = (itertools.combinations_with_replacement(lengths, count + 1) for count in range(_MOST_FACTORS))
        products = (names for names in itertools.chain(*choices) if math.prod(map(lengths.__getitem__, names)) == size)
        return [" * ".join(names) for names in products if all(lengths[name] > 1 for name in names) or len(names) == 1]

    def dimensions(self, parameters: list[str]) -> list[str]:
        """Those that are a dimension of the faulty buffer come first."""
        shape = next((buffer.shape for buffer in self.case.buffers if buffer.name == self.finding.buffer), ())
        lengths = self.lengths(parameters)
        return sorted(lengths, key=lambda name: lengths[name] not in shape)
