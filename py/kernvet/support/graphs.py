"""Follows the edges of a graph, however long its paths."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def reached(starts: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """The starts count as reached. Each node is asked for its successors once."""
    found, pending = set[_Node](), list(starts)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += successors(node)
    return found


def ancestors(ends: Iterable[_Node], edges: Iterable[tuple[_Node, _Node]]) -> set[_Node]:
    """The ends, and each node from which edges lead to one of them."""
    predecessors: dict[_Node, list[_Node]] = {}
    for source, target in edges:
        predecessors.setdefault(target, []).append(source)
    return reached(ends, lambda node: predecessors.get(node, ()))
