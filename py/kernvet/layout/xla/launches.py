"""One call of one of XLA:CPU's kernels, with everything that it reads."""

from dataclasses import dataclass

ALIGNMENT = 64


@dataclass(frozen=True)
class Launch:
    kernel: str
    # The workgroups in x, y and z, and then this one's coordinates.
    groups: tuple[int, ...]
    # The memory that the arguments lie in. Arguments that overlap share a piece.
    memory: tuple[bytes, ...]
    # For each, its piece of memory, its offset there and its size.
    arguments: tuple[tuple[int, int, int], ...]
