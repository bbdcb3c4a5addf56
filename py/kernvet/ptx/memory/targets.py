"""An access to memory, and the part of it that falls in one region."""

from dataclasses import dataclass
from typing import NamedTuple

from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.history import Source
from kernvet.spec.dtypes import Array


@dataclass(frozen=True)
class Access:
    """Each lane touches `count` adjacent elements of `size` bytes. An empty `space` is generic."""

    instruction: Instruction
    space: str
    size: int
    count: int = 1
    # See `sync.order`.
    kind: int = 0
    # By default, the whole length.
    alignment: int = 0
    # For a strong access, and whether it acquires or releases.
    source: Source | None = None
    synchronizes: bool = False
    # In another block's memory, whether it must be seen to come before that block's exit.
    needs_its_block: bool = True
    # 0 or 1, if it goes to the even or the odd block of the lane's pair.
    side: int | None = None

    @property
    def length(self) -> int:
        return self.size * self.count


class Target(NamedTuple):
    """The lanes of an access that fall in one region. `elements` is [element, lane]."""

    region: Region
    lanes: Lanes
    selection: Array | None
    elements: Array
