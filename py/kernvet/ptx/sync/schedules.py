"""What a run does where the hardware may do one of several things."""

from dataclasses import dataclass

from kernvet.ptx.sync.history import CellKey
from kernvet.spec.dtypes import Array


@dataclass(frozen=True)
class Schedule:
    # Whether a strong read sees the earliest write that it may, and one more in each round of a polling loop.
    is_stale: bool = False
    # For some cells, the threads that make the first strong writes. With an operation, only writes of that one count.
    turns: frozenset[tuple[CellKey, str, tuple[int, ...]]] = frozenset()
    # For some reads, by cell, thread and number, the write that they see first.
    sights: frozenset[tuple[tuple[CellKey, int, int], int]] = frozenset()
    # With 1 or -1, a block's warps start one by one, upwards or downwards, as the earlier ones come to wait.
    stagger: int = 0
    # Whether lanes that have diverged are apart when `activemask` asks.
    splits_warps: bool = False


class Held(Exception):
    """These lanes of the batch must wait for their turn. The instruction has done nothing."""

    def __init__(self, index: Array) -> None:
        self.index = index


class Infeasible(Exception):
    """No run follows the schedule."""
