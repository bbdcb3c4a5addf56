"""Values that a kernel has no right to rely on: uninitialised, undefined, or read in a race.

Fast kernels read such values and throw them away all the time, so a read alone is no finding. A real
run is repeated with poison in their place, and only a change in the result confirms the fault. In the other
domains they are simply undefined.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from kernvet.spec.dtypes import PRED, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.values.domain import Domain, Place, Value

# In every float format: NaN, a huge number and a hugely negative one. Other memory holds zeros.
POISON_BYTES = (0xFF, 0x7B, 0xFB)


@dataclass(frozen=True)
class Taint:
    """A kind of fault, and the source lines that take part: the one whose value is tainted comes first."""

    kind: Kind
    lines: tuple[tuple[str, int], ...]
    # A write that comes too soon taints every read before it. This narrows that to the reads on one line.
    only_read: tuple[str, int] | None = None

    @staticmethod
    def at(kind: Kind, *places: Place) -> "Taint":
        return Taint(kind, tuple((place.file, place.line) for place in places))


@dataclass
class Taints:
    domain: Domain
    # What this run replaces with poison.
    poisoned: Collection[Taint] = ()
    poison_byte: int = 0
    found: dict[Taint, Finding] = field(default_factory=dict)
    # The lines whose reads this run has poisoned for a later write.
    overwritten: dict[Taint, Finding] = field(default_factory=dict)

    def note(self, taint: Taint, describe: Callable[[], Finding]) -> None:
        if taint not in self.found:
            self.found[taint] = describe()

    def poison(self, taint: Taint | None, value: Value, parts: Array | None) -> Value:
        """`parts` is a mask of the tainted ones among the equal parts of each element, which are its last axis."""
        if self.domain.is_real and taint not in self.poisoned:
            return value
        if parts is None:
            return self._poison(value.dtype)
        if (parts == parts[..., :1]).all():
            return self.domain.select(parts[..., 0], self._poison(value.dtype), value)
        halves = zip(self.domain.split(value), np.split(parts, 2, axis=-1), strict=True)
        return self.domain.join(*(self.poison(taint, *half) for half in halves)).view(value.dtype)

    def _poison(self, dtype: DType) -> Value:
        if not self.domain.is_real:
            return self.domain.undefined((1,), dtype)
        return np.ones(1, PRED) if dtype == PRED else np.full(dtype.itemsize, self.poison_byte, np.uint8).view(dtype)
