"""Stores of a value that another thread was storing too. A reader need only be ordered after one of them."""

import numpy as np

from kernvet.ptx.memory.shadow import TIME_SHIFT
from kernvet.spec.dtypes import Array

_FEWEST_SWEPT = 1 << 16


class RepeatedWrites:
    """Of one region. `writes` is its last write for each granule, which makes the stores before it obsolete."""

    def __init__(self) -> None:
        self._chunks: list[tuple[Array, Array]] = []
        self._room = _FEWEST_SWEPT

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add(self, offsets: Array, records: Array, writes: Array, granule: int) -> None:
        self._chunks.append((offsets, records))
        self._room -= len(offsets)
        if self._room < 0:
            self.current(writes, granule)

    def current(self, writes: Array, granule: int) -> tuple[Array, Array]:
        """Their byte offsets and records."""
        offsets, records = (np.concatenate(column) for column in zip(*self._chunks, strict=True))
        is_current = records >> TIME_SHIFT >= writes[offsets // granule] >> TIME_SHIFT
        offsets, records = offsets[is_current], records[is_current]
        self._chunks = [(offsets, records)] if len(offsets) else []
        self._room = max(_FEWEST_SWEPT, len(offsets))
        return offsets, records
