"""Values that a kernel has no right to rely on: uninitialised, undefined, or read in a race.

Fast kernels read such values and throw them away all the time, so a read alone is no finding. A real
run is repeated with garbage in their place, and only a change in the result convicts. In the other
domains they are simply undefined.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from kernvet.spec.dtypes import PRED, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Domain, Place, Value
from kernvet.values.exact import Exact

# In every float format: NaN, a huge number and a hugely negative one. Unspoilt memory holds zeros.
GARBAGE_BYTES = (0xFF, 0x7B, 0xFB)


@dataclass(frozen=True)
class Suspicion:
    """A kind of fault, and the source lines that take part: the one whose value is suspect comes first."""

    kind: Kind
    lines: tuple[tuple[str, int], ...]

    @staticmethod
    def at(kind: Kind, *places: Place) -> "Suspicion":
        return Suspicion(kind, tuple((place.file, place.line) for place in places))


@dataclass
class Suspects:
    domain: Domain
    # What this run replaces with garbage.
    spoiled: Collection[Suspicion] = ()
    garbage_byte: int = 0
    found: dict[Suspicion, Finding] = field(default_factory=dict)

    def note(self, suspicion: Suspicion, describe: Callable[[], Finding]) -> None:
        if suspicion not in self.found:
            self.found[suspicion] = describe()

    def spoil(self, suspicion: Suspicion | None, value: Value, parts: Array | None, part_count: int = 1) -> Value:
        """Each element has `part_count` equal parts, and `parts` is a bit set of the suspect ones."""
        if isinstance(self.domain, Exact) and suspicion not in self.spoiled:
            return value
        if parts is None:
            return self._garbage(value.dtype)
        if np.all((parts == 0) | (parts == (1 << part_count) - 1)):
            return self.domain.select(parts != 0, self._garbage(value.dtype), value)
        half = part_count // 2
        low, high = self.domain.split(value)
        low = self.spoil(suspicion, low, parts & (1 << half) - 1, half)
        return self.domain.join(low, self.spoil(suspicion, high, parts >> half, half)).view(value.dtype)

    def _garbage(self, dtype: DType) -> Value:
        if not isinstance(self.domain, Exact):
            return self.domain.undefined((1,), dtype)
        return np.ones(1, PRED) if dtype == PRED else np.full(dtype.itemsize, self.garbage_byte, np.uint8).view(dtype)
