"""Writes that race with reads that came before them. A second run finds those reads, and taints their values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.taints import Taint
from kernvet.ptx.sync import order
from kernvet.ptx.sync.ordering import Ordering
from kernvet.spec.dtypes import Array


@dataclass(frozen=True)
class LateWrite:
    taint: Taint
    # The reads lie between these times.
    earliest: int
    time: int
    size: int
    # One entry for each element, by ascending index.
    elements: Array
    clocks: Array
    writers: Array
    instruction: Instruction
    # Whether it came before an asynchronous read was complete.
    overtakes: bool


class LateWrites:
    """Two runs give different times to their accesses, but synchronise alike. So reads are matched by epoch."""

    def __init__(self, ordering: Ordering, foreseen: "LateWrites | None") -> None:
        self._ordering = ordering
        self._foreseen = foreseen
        self._epochs = foreseen._ordering.epochs() if foreseen else np.zeros(0, np.int64)
        self._counted = self._epoch = 0
        # By the base of the region.
        self._found: dict[int, list[LateWrite]] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, region: Region, late: LateWrite) -> None:
        self._found.setdefault(region.base, []).append(late)

    @property
    def foreseen_bases(self) -> frozenset[int]:
        return frozenset(self._foreseen._found if self._foreseen else ())

    def summary(self) -> dict[int, list[int]]:
        epochs = self._ordering.epochs()
        return {
            base: np.searchsorted(epochs, [each.time for each in found]).tolist() for base, found in self._found.items()
        }

    def overwriting(
        self, region: Region, offsets: Array, size: int, threads: Array, kind: int
    ) -> Iterator[tuple[LateWrite, Array, Array]]:
        """For reads at these offsets, as [element, lane], masks of the parts written later in a race, and by whom."""
        if self._foreseen is None or region.base not in self._foreseen._found:
            return
        time, level = self._time_in_first_run(), order.WARP_LEVEL if kind & order.OF_WARP else 0
        for late in self._foreseen._found[region.base]:
            if not late.earliest < time <= late.time:
                continue
            wanted = (offsets[..., None] + np.arange(0, size, late.size)) // late.size
            entry = np.minimum(np.searchsorted(late.elements, wanted), len(late.elements) - 1)
            if not (racing := late.elements[entry] == wanted).any():
                continue
            if not (late.overtakes and kind & order.ASYNCHRONOUS):
                records = (time << order.TIME_SHIFT | threads)[:, None]
                racing &= ~self._foreseen._ordering.are_known_to(records, late.clocks[entry], level)
            if racing.any():
                yield late, racing, late.writers[entry]

    def _time_in_first_run(self) -> int:
        table = self._ordering.table
        self._epoch += int(np.count_nonzero(table.array("sites")[self._counted : table.now + 1] < 0))
        self._counted = table.now + 1
        return int(self._epochs[self._epoch - 1]) + 1 if self._epoch <= len(self._epochs) else 1 << 30
