"""Finds the cells whose expressions are the same but for the names of their inputs, so that one stands for all."""

from dataclasses import dataclass

import numpy as np

from kernvet.prove.tape_loops import find_renamings, mark_needed, number_values
from kernvet.spec.dtypes import PRED, Array
from kernvet.values.terms import NODE, as_rows

_STEPS_WORTH_A_NODE = 16


@dataclass(frozen=True)
class Tape:
    """Nodes with no two alike. `roots` are those that it was made for, in their shapes."""

    nodes: Array
    roots: list[Array]
    reaches_undefined: Array


def _table_size(entries: int) -> int:
    return 1 << (3 * entries // 2 + 1).bit_length()


def compact(nodes: Array, roots: list[Array]) -> Tape:
    flat = np.concatenate([np.empty(0, np.int32), *(part.ravel() for part in roots)]).astype(np.int32)
    renamed = np.zeros(len(nodes), np.int32)
    renamed[flat] = 1
    needed = mark_needed(as_rows(nodes), renamed)
    kept, tainted, table = np.empty(needed, NODE), np.empty(needed, PRED), np.zeros(_table_size(needed), np.int32)
    count = number_values(as_rows(nodes), renamed, as_rows(kept), tainted, np.zeros(needed, np.int32), table)
    parts = np.split(renamed[flat], np.cumsum([part.size for part in roots], dtype=np.int64))
    shaped = [new.reshape(old.shape) for new, old in zip(parts, roots, strict=False)]
    return Tape(kept[:count], shaped, tainted[:count])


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
        table = np.full(_table_size(len(chunks)), -1, np.int32)
        first = find_renamings(as_rows(part.nodes), grouped, pinned, table, _STEPS_WORTH_A_NODE)
        step = np.arange(len(roots))
        step[chunks] = chunks[first]
        leader, left = step[leader], chunks[first == np.arange(len(chunks))].ravel()
    return leader
