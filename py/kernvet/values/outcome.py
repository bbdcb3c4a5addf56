"""What one run of a kernel leaves behind, in any language and domain."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.values.domain import Abstract, Value


@dataclass(frozen=True)
class Hazard:
    """A fault that happens on the inputs, if any, that make some element of `condition` true."""

    condition: Abstract
    fault: Finding


def _no_writer(buffer: str, flat_index: int) -> Site | None:
    return None


@dataclass
class Outcome:
    # By name, in the declared shape and type. Empty if a fault ended the run.
    outputs: dict[str, Value] = field(default_factory=dict)
    # The cells that were stored to. An output that is not listed was written whole.
    written: dict[str, Array] = field(default_factory=dict)
    # Certain in the exact domain. In the others only suspected, until an exact run repeats them.
    faults: list[Finding] = field(default_factory=list)
    # Races that a real run showed to be harmless, as their values are thrown away.
    discarded: list[Finding] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    # What the run took for granted, for the report to list.
    assumptions: list[str] = field(default_factory=list)
    # The source line that produced a cell of an output, or else the kernel's first line.
    writer: Callable[[str, int], Site | None] = _no_writer

    def contents(self) -> list[object]:
        """Equal for two real runs only if they leave the same bits."""
        return [np.asarray(value).tobytes() for value in self.outputs.values()]

    def sites_of(self, buffer: str, flat_index: int) -> list[Site]:
        """For a cell that was left out, also the store that came closest, whose bounds are the likely fault."""
        sites = [self.writer(buffer, flat_index)]
        written = self.written.get(buffer)
        if written is not None and not written.flat[flat_index] and len(others := np.flatnonzero(written)):
            sites.append(nearest := self.writer(buffer, int(others[np.argmin(abs(others - flat_index))])))
            if nearest is not None:
                nearest.role = "nearest write"
        return [site for site in sites if site is not None]
