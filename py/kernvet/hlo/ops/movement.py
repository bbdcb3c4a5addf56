"""Constants, tuples, and moves whose pattern is written in the instruction."""

from collections.abc import Sequence

import numpy as np

from kernvet.hlo import attributes, tensors
from kernvet.hlo.attributes import Padding, WindowAxis
from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Instruction
from kernvet.hlo.tensors import Tensor, Tree
from kernvet.spec.dtypes import S32, Array


def _constant(machine: Machine, instruction: Instruction) -> Tree:
    literals = iter(instruction.literals)
    return tensors.build(instruction.shape, lambda _: tensors.from_array(next(literals)))


def _iota(machine: Machine, instruction: Instruction) -> Tensor:
    shape, axis = instruction.array, instruction.integer("iota_dimension")
    counting = np.arange(shape.dims[axis]).reshape((-1,) + (1,) * (shape.rank - 1 - axis))
    return machine.broadcast(machine.convert(counting, shape.dtype), shape.dims)


def _broadcast(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    dims, axes = instruction.array.dims, instruction.integers("dimensions")
    sizes = dict(zip(axes, value.shape, strict=True))
    order, spread = np.argsort(axes).tolist(), [sizes.get(axis, 1) for axis in range(len(dims))]
    return machine.move(lambda cells: np.broadcast_to(cells.transpose(order).reshape(spread), dims), value)


def _transpose(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    return machine.transpose(value, instruction.integers("dimensions"))


def _reverse(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    return machine.move(lambda cells: np.flip(cells, instruction.integers("dimensions")), value)


def _concatenate(machine: Machine, instruction: Instruction, *values: Tensor) -> Tensor:
    return machine.concatenate(values, instruction.integers("dimensions")[0])


def pad(machine: Machine, value: Tensor, filler: Tensor, padding: Sequence[Padding]) -> Tensor:
    if all(axis == Padding() for axis in padding):
        return value
    dims, kept, places = [], [], []
    for axis, size in zip(padding, value.shape, strict=True):
        length, step = max(0, axis.padded(size)), axis.interior + 1
        # Negative padding crops: only the elements from `first` to `stop` land inside.
        first = max(0, -(axis.low // step))
        stop = max(first, min(size, -((axis.low - length) // step)))
        dims.append(length)
        kept.append(slice(first, stop))
        places.append(slice(axis.low + first * step, axis.low + stop * step, step))

    def place(cells: Array, fill: Array) -> Array:
        result = np.broadcast_to(fill, dims).copy()
        result[tuple(places)] = cells[tuple(kept)]
        return result

    return machine.move(place, value, filler)


def _pad(machine: Machine, instruction: Instruction, value: Tensor, filler: Tensor) -> Tensor:
    return pad(machine, value, filler, attributes.padding(instruction))


def windows(machine: Machine, padded: Tensor, window: Sequence[WindowAxis], positions: Sequence[range]) -> Tensor:
    """The windows at some positions of an array that is already padded, as [*positions, *window sizes]."""

    def unfold(cells: Array) -> Array:
        for index in reversed(range(len(window))):
            axis, starts = window[index], np.arange(positions[index].start, positions[index].stop)
            if (axis.size, axis.stride) == (1, 1):
                # A view, where `take` would copy.
                cells = cells[(*[slice(None)] * index, slice(positions[index].start, positions[index].stop), None)]
            else:
                cells = cells.take(starts[:, None] * axis.stride + np.arange(axis.size) * axis.dilation, index)
        return cells.transpose([*range(0, cells.ndim, 2), *range(1, cells.ndim, 2)])

    return machine.move(unfold, padded)


def _dimension_size(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    return np.array(value.shape[instruction.integers("dimensions")[0]], S32)


def _first(machine: Machine, instruction: Instruction, value: Tree, *ignored: Tree) -> Tree:
    return value


HANDLERS: dict[str, Handler] = {
    "constant": _constant,
    "iota": _iota,
    "broadcast": _broadcast,
    "reshape": lambda machine, instruction, value: value.reshape(instruction.array.dims),
    "transpose": _transpose,
    "reverse": _reverse,
    "slice": lambda machine, instruction, value: machine.index(value, attributes.slices(instruction)),
    "concatenate": _concatenate,
    "pad": _pad,
    "get-dimension-size": _dimension_size,
    "tuple": lambda machine, instruction, *values: values,
    "get-tuple-element": lambda machine, instruction, values: values[instruction.integer("index")],
    "after-all": lambda machine, instruction, *tokens: (),
    # Layouts matter only to `bitcast`, so a copy changes nothing.
    **dict.fromkeys(("copy", "opt-barrier", "add-dependency", "domain"), _first),
}
