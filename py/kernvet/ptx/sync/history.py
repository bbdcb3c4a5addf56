"""The strong accesses to one cell of memory, in the order in which they took effect."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernvet.ptx.cfg.uses import Uses
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import BLOCK_SHIFT
from kernvet.ptx.sync.order import THREAD_MASK
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Domain, Value
from kernvet.values.ops import Op

# The base of a region, an offset into it, and for shared memory the first block of the batch.
CellKey = tuple[int, int, int]
# Past this many writes, a cell only hands on what is released.
MOST_WRITES = 2048


class Source(NamedTuple):
    """An instruction that accesses memory strongly. Writes with one `operation`, if it is not empty, commute."""

    instruction: Instruction
    uses: Uses
    operation: str = ""
    # How the new value comes from the old one and the operand. With none, the operand is the new value.
    op: Op | None = None
    is_narrow: bool = False
    reads_too: bool = False
    # Whether the value that it reads is used.
    observes: bool = False


@dataclass(slots=True)
class Write:
    """With no `source`, it is whatever the cell held before, or a weak store."""

    record: int
    source: Source | None
    operands: Value
    position: int
    # The latest earlier write that its thread knew of.
    known: int
    # The first write of the unbroken run of atomics that ends here, and what all those release to other blocks.
    head: int
    released: int = 0

    @property
    def thread(self) -> int:
        return self.record & THREAD_MASK

    @property
    def operand(self) -> Value:
        return self.operands[self.position : self.position + 1]


@dataclass(slots=True)
class Read:
    record: int
    source: Source
    # The write that it saw, the earliest that it could have seen, and the first that it happens before.
    index: int
    earliest: int
    limit: int = MOST_WRITES
    # The instructions of the polling loop that its thread has gone round since. A read by one of them replaces it.
    retried_by: Collection[Instruction] = ()

    @property
    def thread(self) -> int:
        return self.record & THREAD_MASK


@dataclass
class Cell:
    name: str
    writes: list[Write]
    # By thread, without the failed rounds of polling loops.
    reads: dict[int, list[Read]] = field(default_factory=dict)
    # By block, the writes that released something to it, each with all that the run has released to it.
    narrow: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    # By thread, what its own release operations here have released, and what its reads here have seen.
    own_releases: dict[int, tuple[int, int]] = field(default_factory=dict)
    own_observations: dict[int, tuple[int, int]] = field(default_factory=dict)
    # Whether it has been read and written as a later element of a vector.
    follows: bool = False
    # Whether two of its writes could change places. It is set once the run is over.
    is_contended: bool = False
    _values: list[Value] = field(default_factory=list)

    @property
    def last(self) -> int:
        return len(self.writes) - 1

    @property
    def latest_strong(self) -> int:
        return self.writes[-1].record if self.writes[-1].source else 0

    def value_at(self, index: int, domain: Domain) -> Value:
        for write in self.writes[len(self._values) : index + 1]:
            op, value = write.source and write.source.op, write.operand
            self._values.append(domain.apply(op, self._values[-1].view(value.dtype), value) if op else value)
        return self._values[index]

    def released_to(self, thread: int, index: int, is_narrow: bool) -> tuple[int, int] | None:
        """What a read of this write may acquire at the scope of a block, and beyond. None if it is out of scope."""
        write, block = self.writes[index], thread >> BLOCK_SHIFT
        if write.source is None:
            return 0, 0
        if write.thread >> BLOCK_SHIFT != block and (is_narrow or write.source.is_narrow):
            return None
        releases = self.narrow.get(block, ())
        at = bisect_right(releases, index, key=lambda release: release[0])
        return releases[at - 1][1] if at and releases[at - 1][0] >= write.head else 0, write.released

    def all_reads(self) -> list[Read]:
        return [read for own in self.reads.values() for read in own]

    def records(self) -> tuple[Array, Array, list[Read]]:
        """Of the writes and then the reads, each with the write that it shows to have been made."""
        reads = self.all_reads()
        records = [write.record for write in self.writes] + [read.record for read in reads]
        return np.array(records), np.array([*range(len(self.writes)), *(read.index for read in reads)]), reads


def commute(first: Write, second: Write) -> bool:
    ours, theirs = first.source, second.source
    return bool(
        ours
        and theirs
        and ours.operation
        and ours.operation == theirs.operation
        and not (ours.observes or theirs.observes)
    )
