"""Finds the cells whose expressions are the same but for the names of their inputs, so that one stands for all."""

from dataclasses import dataclass

import numpy as np

from kernvet.prove.batch.tape_loops import drop_zero_products, find_renamings, mark_needed, number_values, spell_out
from kernvet.spec.dtypes import PRED, Array
from kernvet.support.errors import Undecided
from kernvet.values import sparse
from kernvet.values.terms import MAX_NODES, NODE, Terms, as_rows

_STEPS_WORTH_A_NODE = 16


@dataclass(frozen=True)
class Tape:
    """Nodes with no two alike. `roots` are those that it was made for, in their shapes."""

    nodes: Array
    roots: list[Array]
    reaches_undefined: Array


def _table_size(entries: int) -> int:
    return 1 << (3 * entries // 2 + 1).bit_length()


def _marked(nodes: Array, factors: Array, roots: list[Array], most: int) -> tuple[Array, int]:
    marks = sparse.zeros((len(nodes),), np.int32, is_seldom_used=True)
    for part in roots:
        marks[part] = 1
    needed = mark_needed(as_rows(nodes), factors, marks, most)
    if needed > most:
        raise Undecided(f"the proof needs over {most:,} terms", remedy="Use smaller sizes.")
    return marks, needed


def tape_for(terms: Terms, roots: list[Array], most: int = MAX_NODES, as_links: bool = False) -> Tape:
    nodes = terms.nodes
    if len(terms.factors):
        renamed, needed = _marked(nodes, terms.factors, roots, most)
        nodes = np.empty(needed, NODE)
        spell_out(as_rows(terms.nodes), terms.factors, renamed, as_rows(nodes), as_links)
        roots = [np.asarray(renamed[part]) for part in roots]
    return compact(nodes, roots, most)


def compact(nodes: Array, roots: list[Array], most: int = MAX_NODES) -> Tape:
    """For nodes with no dot products."""
    renamed, needed = _marked(nodes, np.empty(0, np.int32), roots, most)
    kept, tainted, table = np.empty(needed, NODE), np.empty(needed, PRED), np.zeros(_table_size(needed), np.int32)
    count = number_values(as_rows(nodes), renamed, as_rows(kept), tainted, np.zeros(needed, np.int32), table)
    return Tape(kept[:count], [np.asarray(renamed[part]) for part in roots], tainted[:count])


def without_zero_products(tape: Tape) -> Tape:
    """Over the reals, as where a mask multiplies most of a sum by 0. It uses the tape up."""
    is_changed = drop_zero_products(as_rows(tape.nodes), np.empty(len(tape.nodes), PRED))
    return compact(tape.nodes, tape.roots) if is_changed else tape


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
