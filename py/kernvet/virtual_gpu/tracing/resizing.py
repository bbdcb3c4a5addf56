"""Finds which lengths in an example can change, by asking the reference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from kernvet.support.errors import KernvetError
from kernvet.virtual_gpu.tracing import arrays

Shapes = list[tuple[int, ...]]
# Beyond this, an integer is more likely a length or a count than an axis or a flag.
_MOST_AXES = 4


class Axis(NamedTuple):
    """All dimensions of the inputs that have this length, and those of the outputs that follow them."""

    length: int
    others: list[int]
    # By output and dimension.
    outputs: set[tuple[int, int]]


def axes(example: Sequence[Any], given: list[Any], outputs_for: Callable[[Sequence[Any]], list[Any]]) -> list[Axis]:
    """`given` are the example's outputs. Integers may be offsets or lengths, which would no longer fit."""
    tensors, numbers = list(filter(torch.is_tensor, example)), [each for each in example if type(each) is int]
    if any(each > _MOST_AXES for each in numbers) or not all(each.is_floating_point() for each in tensors):
        return []
    fixed = {0, 1, *numbers, *(length for each in tensors if not each.is_contiguous() for length in each.shape)}
    shapes, undefined = _shapes(given), set[tuple[int, int]]()

    def followers(length: int, other: int) -> set[tuple[int, int]] | None:
        try:
            results = outputs_for([_resized(each, length, other) for each in example])
        except KernvetError:
            return None
        found = _shapes(results)
        undefined.update((length, other) for each in results if _is_all_nan(each))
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
                # As a variance of one number is.
                lost = () if (length, longer) in undefined else undefined
                shorter = [each for each in shorter if (length, each) not in lost]
                found.append(Axis(length, [*shorter, longer], outputs))
                break
    return found


def _shapes(outputs: list[Any]) -> Shapes:
    return [tuple(each.shape) for each in outputs if torch.is_tensor(each)]


def _is_all_nan(output: Any) -> bool:
    return torch.is_tensor(output) and output.numel() > 0 and bool(np.isnan(arrays.values_of(output)).all())


def _resized(value: Any, length: int, other: int) -> Any:
    if not torch.is_tensor(value):
        return value
    return value.new_ones([other if each == length else each for each in value.shape])
