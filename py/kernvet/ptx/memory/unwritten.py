"""Cells of a `partial` output that a proof finds written on some inputs and not on others."""

import numpy as np

from kernvet.spec.dtypes import PRED, Array
from kernvet.values.domain import Abstract, Value
from kernvet.values.terms import Form, Terms


def with_old_contents(terms: Terms, value: Abstract, elements: Array, buffer: int) -> Value:
    """Where no store was made, a cell gets a symbol that both sides share: they are equal only if both store alike.

    A store under a condition leaves `condition ? stored : before`, and at the bottom is the cell's own mark.
    """
    cells, layers = value.cells.ravel(), []
    while (is_select := (nodes := terms.nodes[cells])["op"] == Form.SELECT).any():
        layers.append((is_select, np.array(nodes["a"][is_select]), np.array(nodes["b"][is_select])))
        cells = np.where(is_select, nodes["c"], cells)
    is_marked = (nodes["op"] == Form.UNDEFINED) & (nodes["a"] == elements.ravel()) & (nodes["b"] == buffer)
    if not is_marked.any():
        return value
    cells = np.where(is_marked, terms.old_contents(value.dtype).cells, cells)
    for is_select, conditions, stored in reversed(layers):
        arms = (Abstract(arm, value.dtype) for arm in (stored, cells[is_select]))
        cells[is_select] = terms.cells(terms.choose(Abstract(conditions, PRED), *arms))
    return Abstract(cells.reshape(value.shape), value.dtype)
