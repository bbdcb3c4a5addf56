"""Finds the cells whose expressions are the same but for the names of their inputs, so that one stands for all."""

from dataclasses import dataclass

import numpy as np

from kernvet.prove.tape_loops import find_renamings, number_values
from kernvet.spec.dtypes import Array
from kernvet.values.terms import NODE, as_rows

_STEPS_WORTH_A_NODE = 16


@dataclass(frozen=True)
class Tape:
    """Nodes with no two alike. `roots` are those that it was made for, in their shapes."""

    nodes: Array
    roots: list[Array]
    reaches_undefined: Array


def compact(nodes: Array, roots: list[Array]) -> Tape:
    flat = np.concatenate([np.empty(0, np.int32), *(part.ravel() for part in roots)]).astype(np.int32)
    rows, renamed, tainted = number_values(as_rows(nodes), flat)
    parts = np.split(renamed, np.cumsum([part.size for part in roots], dtype=np.int64))
    shaped = [new.reshape(old.shape) for new, old in zip(parts, roots, strict=False)]
    return Tape(rows.reshape(-1).view(NODE), shaped, tainted)


def leaders(nodes: Array, roots: Array, pinned: Array) -> Array:
    """For each cell, by flat index, the cell that stands for it. The last axis of `roots` holds a cell's nodes.

    Inputs are renamed within their buffer, and not at all in those that are `pinned`. Whole rows are matched before
    single cells, since the cells of a softmax differ within a row and agree between rows.
    """
    shape, per_cell = roots.shape[:-1], roots.shape[-1]
    roots = roots.reshape(-1, per_cell)
    leader = np.arange(len(roots))
    left = leader.copy()
    for size in dict.fromkeys([int(np.prod(shape[axis:])) for axis in range(1, len(shape))] + [1]):
        if len(left) <= size:
            continue
        chunks = left.reshape(-1, size)
        part = compact(nodes, [roots[left]]) if len(left) < len(roots) else Tape(nodes, [roots], np.empty(0))
        grouped = np.ascontiguousarray(part.roots[0].reshape(len(chunks), -1))
        first = find_renamings(as_rows(part.nodes), grouped, pinned, _STEPS_WORTH_A_NODE)
        step = np.arange(len(roots))
        step[chunks] = chunks[first]
        leader, left = step[leader], chunks[first == np.arange(len(chunks))].ravel()
    return leader
