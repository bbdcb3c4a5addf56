"""Finds which lengths in an example can change, by asking the reference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from kernvet.support.errors import KernvetError

Shapes = list[tuple[int, ...]]
# Beyond this, an integer is more likely a length or a count than an axis or a flag.
_MOST_AXES = 4


class Axis(NamedTuple):
    """All dimensions of the inputs that have this length, and those of the outputs that follow them."""

    length: int
    others: list[int]
    # By output and dimension.
    outputs: set[tuple[int, int]]


def axes(example: Sequence[Any], shapes: Shapes, shapes_for: Callable[[Sequence[Any]], Shapes]) -> list[Axis]:
    """`shapes` are the example's outputs'. Integers may be offsets or lengths, which would no longer fit."""
    tensors, numbers = list(filter(torch.is_tensor, example)), [each for each in example if type(each) is int]
    if any(each > _MOST_AXES for each in numbers) or not all(each.is_floating_point() for each in tensors):
        return []
    fixed = {0, 1, *numbers, *(length for each in tensors if not each.is_contiguous() for length in each.shape)}

    def followers(length: int, other: int) -> set[tuple[int, int]] | None:
        try:
            found = shapes_for([_resized(each, length, other) for each in example])
        except KernvetError:
            return None
        if list(map(len, found)) != list(map(len, shapes)):
            return None
        places = [(at, dimension) for at, shape in enumerate(shapes) for dimension in range(len(shape))]
        changed = {(at, dimension) for at, dimension in places if found[at][dimension] != shapes[at][dimension]}
        return changed if all((shapes[at][each], found[at][each]) == (length, other) for at, each in changed) else None

    found = []
    for length in dict.fromkeys(length for each in tensors for length in each.shape if length not in fixed):
        # Growth comes first, since a reference may take a length of 1 only by broadcasting it.
        for longer in (length + 1, 2 * length):
            if (outputs := followers(length, longer)) is not None:
                is_batch = bool(outputs) and tensors[0].dim() > 0 and length == len(tensors[0])
                shorter = [each for each in (0, 1)[not is_batch :] if followers(length, each) == outputs]
                found.append(Axis(length, [*shorter, longer], outputs))
                break
    return found


def _resized(value: Any, length: int, other: int) -> Any:
    if not torch.is_tensor(value):
        return value
    return value.new_ones([other if each == length else each for each in value.shape])
