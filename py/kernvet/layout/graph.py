"""What a policy is given, a profiled control-flow graph, and what it returns, an order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from kernvet.spec.dtypes import Array


class Transfer(Enum):
    BRANCH = auto()  # taken or falling through, within a function
    CALL = auto()
    RETURN = auto()


@dataclass(frozen=True, slots=True)
class Block:
    """`id` is the compiler's number for the block within its function, `size` its bytes, `count` its executions."""

    function: int
    id: int
    size: int
    count: int
    is_landing_pad: bool = False


@dataclass(frozen=True, slots=True)
class Edge:
    """Its ends index `Graph.blocks`."""

    source: int
    target: int
    count: int
    kind: Transfer = Transfer.BRANCH


@dataclass(frozen=True, slots=True)
class Function:
    """`blocks` indexes `Graph.blocks`, in the order that the compiler chose. The first is the entry."""

    name: str
    blocks: range


@dataclass(frozen=True)
class Graph:
    functions: Sequence[Function]
    blocks: Sequence[Block]
    edges: Sequence[Edge]
    # Blocks in the order that they ran, less those that had only just run. A sample, and empty if there is none.
    trace: Array = field(default_factory=lambda: np.zeros(0, np.int32), compare=False)

    def is_entry(self, block: int) -> bool:
        return self.functions[self.blocks[block].function].blocks.start == block


@dataclass(frozen=True, slots=True)
class Piece:
    """Blocks of one function, by id, that are to lie next to each other."""

    function: str
    blocks: tuple[int, ...]


@dataclass(frozen=True)
class Order:
    """Pieces in address order, followed by the blocks left over from each function named in `cold`."""

    pieces: tuple[Piece, ...]
    cold: tuple[str, ...] = ()

    def by_function(self) -> dict[str, list[Piece]]:
        """Each function's pieces, starting with the one that holds its entry."""
        grouped: dict[str, list[Piece]] = {}
        for piece in self.pieces:
            siblings = grouped.setdefault(piece.function, [])
            siblings.insert(0 if 0 in piece.blocks else len(siblings), piece)
        return grouped


def order_of(graph: Graph, sequence: Iterable[int]) -> Order:
    """Cuts a sequence of blocks into pieces: at each change of function, and at each entry, which must begin one."""
    runs: list[tuple[int, list[int]]] = []
    placed: dict[int, int] = {}
    for index in sequence:
        block = graph.blocks[index]
        if not runs or runs[-1][0] != block.function or graph.is_entry(index):
            runs.append((block.function, []))
        runs[-1][1].append(block.id)
        placed[block.function] = placed.get(block.function, 0) + 1
    functions = graph.functions
    return Order(
        pieces=tuple(Piece(functions[function].name, tuple(ids)) for function, ids in runs),
        cold=tuple(functions[function].name for function, n in placed.items() if n < len(functions[function].blocks)),
    )
