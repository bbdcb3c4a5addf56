"""Windows at computed positions, which are clamped so that the window fits."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kernvet.hlo import attributes
from kernvet.hlo.machine import Handler, Machine, constant
from kernvet.hlo.module import Instruction
from kernvet.hlo.ops import indices
from kernvet.hlo.shapes import other_axes
from kernvet.hlo.tensors import Tensor
from kernvet.spec.dtypes import S64, Array
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op


def _at_clamped_starts(
    machine: Machine,
    starts: Sequence[Value],
    lasts: Sequence[int],
    make: Callable[[list[Array]], Tensor],
    *chosen: Array,
) -> Tensor:
    """What `make` gives at these starts. For one that is not known, a chain of selects over its range."""
    if len(chosen) == len(starts):
        return make(list(chosen))
    start, last = starts[len(chosen)], lasts[len(chosen)]
    at = partial(_at_clamped_starts, machine, starts, lasts, make, *chosen)
    if not isinstance(start, Abstract):
        return at(np.minimum(np.maximum(indices.as_numbers(start), 0), last))
    result = at(np.zeros(start.shape, S64))
    for candidate in indices.possible_starts(start.dtype, last)[1:]:
        machine.check_time()
        reached = machine.domain.apply(Op.LE, constant(candidate, start.dtype), start)
        if machine.possibly(reached).any():
            result = machine.select(reached, at(np.full(start.shape, candidate)), result)
    return result


def _too_many(starts: Sequence[Value], lasts: Sequence[int], cells: int) -> bool:
    choices = math.prod(last + 1 for start, last in zip(starts, lasts, strict=True) if isinstance(start, Abstract))
    # Each choice also has a fixed cost, of about this many cells.
    return choices > 1 and choices * max(cells, 1000) > indices.MOST_ALTERNATIVES


def _one_window(
    machine: Machine,
    instruction: Instruction,
    starts: Sequence[Value],
    sizes: Sequence[int],
    use: Callable[[tuple[slice, ...]], Tensor],
) -> Tensor:
    starts = [machine.domain.settle(start) for start in starts]
    lasts = [extent - size for extent, size in zip(instruction.operands[0].array.dims, sizes, strict=True)]
    if _too_many(starts, lasts, instruction.array.size):
        return machine.undefined(instruction.array.dims, instruction.array.dtype)

    def make(corner: list[Array]) -> Tensor:
        return use(tuple(slice(int(start), int(start) + size) for start, size in zip(corner, sizes, strict=True)))

    return _at_clamped_starts(machine, starts, lasts, make)


def _dynamic_slice(machine: Machine, instruction: Instruction, array: Tensor, *starts: Value) -> Tensor:
    return _one_window(machine, instruction, starts, instruction.array.dims, lambda part: machine.index(array, part))


def _update_slice(machine: Machine, instruction: Instruction, array: Tensor, update: Tensor, *starts: Value) -> Tensor:
    return _one_window(machine, instruction, starts, update.shape, lambda part: machine.updated(array, part, update))


def _gather(machine: Machine, instruction: Instruction, array: Tensor, index_array: Value) -> Tensor:
    shape, axes, sizes = instruction.array, attributes.index_axes(instruction), instruction.integers("slice_sizes")
    if shape.size == 0:
        return machine.zeros(shape.dims, shape.dtype)
    batch, starts = indices.window_starts(machine, axes, index_array, len(sizes))
    lasts = [extent - size for extent, size in zip(array.shape, sizes, strict=True)]
    flat, count = array.reshape(-1), math.prod(batch)

    def read(starts: Sequence[Value], count: int) -> Tensor:
        if _too_many(starts, lasts, count * math.prod(sizes)):
            return machine.undefined((count, math.prod(sizes)), shape.dtype)

        def make(corners: list[Array]) -> Tensor:
            return machine.index(flat, indices.flat_cells(array.shape, [c.ravel() for c in corners], sizes, count))

        return _at_clamped_starts(machine, [start.reshape((count, 1)) for start in starts], lasts, make)

    numbers, certain = indices.known_starts(machine, starts, count)
    rows = read(numbers, count)
    if (unsure := np.flatnonzero(~certain)).size:
        rows = machine.updated(rows, unsure, read([machine.domain.settle(s[unsure]) for s in starts], unsure.size))
    order = other_axes(shape.rank, axes.window) + axes.window
    return machine.transpose(rows.reshape(tuple(shape.dims[axis] for axis in order)), np.argsort(order).tolist())


HANDLERS: dict[str, Handler] = {
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _update_slice,
    "gather": _gather,
}
