"""Reductions over whole axes and over windows."""

import math
from collections.abc import Sequence

import numpy as np

from kernvet.hlo import attributes
from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.ops import movement, reducers
from kernvet.hlo.ops.contractions import UNFOLDED_AT_ONCE
from kernvet.hlo.shapes import arrays_in, other_axes
from kernvet.hlo.tensors import Tensor, Tree
from kernvet.spec.dtypes import Array
from kernvet.values.ops import Op


def one_or_tuple(results: Sequence[Tensor]) -> Tree:
    return results[0] if len(results) == 1 else tuple(results)


def _certainly_differs(machine: Machine, first: Tensor, second: Tensor) -> Array:
    """Two NaNs do not differ."""
    both_nan = machine.certainly(machine.differs(first, first)) & machine.certainly(machine.differs(second, second))
    return np.asarray(machine.certainly(machine.differs(first, second)) & ~both_nan)


def _fold_operation(machine: Machine, op: Op, rows: Tensor, initial: Tensor) -> Tensor:
    initial = machine.settle(initial)
    neutral = reducers.identity(op, initial.dtype)
    differs = machine.differs(initial, neutral)
    if not machine.possibly(differs):
        return reducers.fold(machine, op, rows)
    first = machine.broadcast(initial, (*rows.shape[:-1], 1))
    result = reducers.fold(machine, op, machine.concatenate([first, rows], -1))
    # XLA takes the initial value for an identity. It uses it once for each partial result, or drops it.
    if op not in reducers.IDEMPOTENT:
        return machine.leave_open(result, machine.certainly(differs))
    if rows.shape[-1] == 1 and machine.covers_open_results:
        return machine.leave_open(result, _certainly_differs(machine, result, rows.reshape(result.shape)))
    return result


def _fold_pairwise(machine: Machine, reducer: Computation, rows: Sequence[Tensor]) -> list[Tensor]:
    """Keeps the elements in order, in as many steps as it takes to halve them down to one."""
    while (count := rows[0].shape[-1]) > 1:
        paired = count - count % 2
        halves = [machine.index(row, np.s_[..., start:paired:2]) for start in (0, 1) for row in rows]
        leftovers = [[machine.index(row, np.s_[..., paired:])] * (count % 2) for row in rows]
        folded = machine.map(reducer, halves)
        rows = [machine.concatenate([row, *rest], -1) for row, rest in zip(folded, leftovers, strict=True)]
    return [row.reshape(row.shape[:-1]) for row in rows]


def _fold(machine: Machine, reducer: Computation, rows: Sequence[Tensor], initial: Sequence[Tensor]) -> list[Tensor]:
    """Reduces the last axis."""
    dims = rows[0].shape[:-1]
    if 0 in rows[0].shape:
        return [machine.broadcast(value, dims) for value in initial]
    if ops := reducers.recognise(reducer):
        return [_fold_operation(machine, *group) for group in zip(ops, rows, initial, strict=True)]
    if machine.covers_open_results and (narrow := reducers.rounded_sum(reducer)):
        # Bounds on a sum in that type hold for every order. Those of a tree would not.
        total = _fold_operation(machine, Op.ADD, *(machine.convert(each, narrow) for each in (*rows, *initial)))
        return [machine.convert(total, rows[0].dtype)]

    def fold_by(step: int) -> list[Tensor]:
        whole = [
            machine.concatenate([machine.broadcast(value, (*dims, 1)), machine.index(row, np.s_[..., ::step])], -1)
            for value, row in zip(initial, rows, strict=True)
        ]
        return _fold_pairwise(machine, reducer, whole)

    results = fold_by(1)
    if not machine.covers_open_results:
        return results
    # The order is XLA's to choose, so a reducer that minds it has no one result.
    return [
        machine.leave_open(result, _certainly_differs(machine, result, other))
        for result, other in zip(results, fold_by(-1), strict=True)
    ]


def _reduce(machine: Machine, instruction: Instruction, *operands: Tensor) -> Tree:
    count, dims = len(operands) // 2, operands[0].shape
    reduced = tuple(sorted(instruction.integers("dimensions")))
    kept = other_axes(len(dims), reduced)
    shape = (*(dims[axis] for axis in kept), math.prod(dims[axis] for axis in reduced))
    rows = [machine.transpose(array, kept + reduced).reshape(shape) for array in operands[:count]]
    return one_or_tuple(_fold(machine, instruction.callee(), rows, operands[count:]))


def _reduce_window(machine: Machine, instruction: Instruction, *operands: Tensor) -> Tree:
    count, window = len(operands) // 2, attributes.window(instruction)
    arrays, initial, dims = operands[:count], operands[count:], next(arrays_in(instruction.shape)).dims
    if 0 in dims:
        return one_or_tuple([machine.broadcast(value, dims) for value in initial])
    if not dims:
        return one_or_tuple(_fold(machine, instruction.callee(), [array.reshape(1) for array in arrays], initial))
    padding, area = [axis.padding for axis in window], math.prod(axis.size for axis in window)
    padded = [movement.pad(machine, array, value, padding) for array, value in zip(arrays, initial, strict=True)]

    longest, pieces = dims.index(max(dims)), []
    step = max(1, UNFOLDED_AT_ONCE * dims[longest] // (math.prod(dims) * area))
    for start in range(0, dims[longest], step):
        machine.check_time()
        positions = [range(size)[start : start + step] if a == longest else range(size) for a, size in enumerate(dims)]
        shape = (*map(len, positions), area)
        rows = [movement.windows(machine, array, window, positions).reshape(shape) for array in padded]
        pieces.append(_fold(machine, instruction.callee(), rows, initial))
    return one_or_tuple([machine.concatenate(column, longest) for column in zip(*pieces, strict=True)])


def _map(machine: Machine, instruction: Instruction, *operands: Tensor) -> Tensor:
    return machine.map(instruction.callee(), operands)[0]


HANDLERS: dict[str, Handler] = {"reduce": _reduce, "reduce-window": _reduce_window, "map": _map}
