"""What a policy is given, a profiled control-flow graph, and what it returns, an order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from kernvet.spec.dtypes import Array

LINE_BYTES = 64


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
    # The part of `size` that an order may change: its final jumps.
    jump_bytes: int = 0
    # The ids of the blocks that it can branch or fall to directly.
    ways: tuple[int, ...] = ()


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
    # How much of the whole trace that sample is.
    trace_share: float = 1.0
    # The functions of shared libraries that were called, the most often called first.
    imports: tuple[str, ...] = ()

    def is_entry(self, block: int) -> bool:
        return self.functions[self.blocks[block].function].blocks.start == block


@dataclass(frozen=True, slots=True)
class Piece:
    """Blocks of one function, by id, that are to lie next to each other."""

    function: str
    blocks: tuple[int, ...]
    # If set, the piece begins a cache line, after this many empty ones.
    gap: int | None = None


@dataclass(frozen=True)
class Order:
    """Pieces in address order, followed by the blocks left over from each function named in `cold`."""

    pieces: tuple[Piece, ...]
    cold: tuple[str, ...] = ()
    # The first stubs in the table by which shared libraries are called, the PLT.
    imports: tuple[str, ...] = ()

    def by_function(self) -> dict[str, list[Piece]]:
        """Each function's pieces, starting with the one that holds its entry."""
        grouped: dict[str, list[Piece]] = {}
        for piece in self.pieces:
            siblings = grouped.setdefault(piece.function, [])
            siblings.insert(0 if 0 in piece.blocks else len(siblings), piece)
        return grouped


def pieces_of(graph: Graph, sequence: Iterable[int]) -> list[list[int]]:
    """Cuts a sequence of blocks at each change of function, and at each entry, which must begin a piece."""
    pieces: list[list[int]] = []
    for index in sequence:
        if not pieces or graph.blocks[pieces[-1][0]].function != graph.blocks[index].function or graph.is_entry(index):
            pieces.append([])
        pieces[-1].append(index)
    return pieces


def order_of_pieces(graph: Graph, pieces: Sequence[Sequence[int]], gaps: Mapping[int, int] = {}) -> Order:
    """`gaps` has a piece's gap under its first block."""
    owners = [graph.functions[graph.blocks[piece[0]].function] for piece in pieces]
    placed = Counter[Function]()
    for owner, piece in zip(owners, pieces, strict=True):
        placed[owner] += len(piece)
    return Order(
        pieces=tuple(
            Piece(owner.name, tuple(graph.blocks[index].id for index in piece), gaps.get(piece[0]))
            for owner, piece in zip(owners, pieces, strict=True)
        ),
        cold=tuple(owner.name for owner, count in placed.items() if count < len(owner.blocks)),
        imports=graph.imports,
    )


def order_of(graph: Graph, sequence: Iterable[int]) -> Order:
    return order_of_pieces(graph, pieces_of(graph, sequence))
