"""What an instruction promises about its indices or its initial value, and the inputs on which that is untrue."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import ml_dtypes
import numpy as np

from kernvet.hlo import attributes
from kernvet.hlo.machine import Machine, constant
from kernvet.hlo.module import Instruction, Module
from kernvet.hlo.ops import indices, reducers
from kernvet.hlo.shapes import other_axes
from kernvet.hlo.tensors import Complex, Tensor, real_only
from kernvet.spec.dtypes import PRED, S64, Array
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op

UNIQUE, SORTED, IN_BOUNDS = "unique_indices", "indices_are_sorted", "promise_in_bounds"
NEUTRAL = "neutral"
BREACHES = {
    NEUTRAL: "a reduction's initial value is not neutral, and XLA may use it any number of times",
    UNIQUE: "`unique_indices` is promised, but two updates go to one cell",
    SORTED: "`indices_are_sorted` is promised, but the indices are out of order",
    IN_BOUNDS: "`promise_in_bounds` is promised, but an index is out of bounds",
}
_INDEXED = ("gather", "scatter", "dynamic-slice", "dynamic-update-slice")
_Operand = TypeVar("_Operand")
_REDUCTIONS = ("reduce", "reduce-window")
_MOST_PAIRS = 1 << 20


class _Windows(NamedTuple):
    """For each axis of the operand: its length, that of a window, and where each window starts."""

    dims: Sequence[int]
    sizes: Sequence[int]
    starts: Sequence[Value]


def promises_in(module: Module) -> dict[Instruction, list[str]]:
    """`promise_in_bounds` is a scope in the metadata, of the instruction or of every call that leads to it."""
    found, unpromised = {}, {module.entry}
    for computation in reversed(module.computations):
        for instruction, _ in computation.steps:
            in_bounds = computation not in unpromised or IN_BOUNDS in instruction.attributes.get("metadata", "")
            unpromised.update(() if in_bounds else instruction.callees)
            if instruction.opcode in _REDUCTIONS and not all(map(_is_constant, _initial(instruction.operands))):
                found[instruction] = [NEUTRAL]
            if instruction.opcode in _INDEXED:
                made = [name for name in (UNIQUE, SORTED) if instruction.flag(name)] + [IN_BOUNDS] * in_bounds
                found[instruction] = made
    return {instruction: made for instruction, made in found.items() if made}


def _initial(operands: Sequence[_Operand]) -> Sequence[_Operand]:
    return operands[len(operands) // 2 :]


def _is_constant(value: Instruction) -> bool:
    """A constant that is not neutral leaves the result open, which needs no run to see."""
    while value.opcode in ("convert", "copy", "reshape", "broadcast"):
        value = value.operands[0]
    return value.opcode == "constant"


def breaches(
    machine: Machine, instruction: Instruction, made: Sequence[str], operands: Sequence[Tensor]
) -> Iterator[tuple[str, Value]]:
    """Each promise, with conditions of which any one breaks it."""
    if any(0 in operand.shape for operand in operands):
        return
    if instruction.opcode in _REDUCTIONS:
        for op, initial in zip(reducers.recognise(instruction.callee()) or (), _initial(operands), strict=False):
            if op not in reducers.IDEMPOTENT and not isinstance(initial, Complex):
                yield NEUTRAL, machine.differs(initial, reducers.identity(op, initial.dtype)).reshape(1)
        return
    windows = _windows(machine, instruction, operands)
    for promise in made:
        if promise == IN_BOUNDS:
            yield promise, machine.domain.apply(Op.NOT, _are_inside(machine, windows))
        elif promise == SORTED:
            yield promise, _descents(machine, windows, attributes.index_axes(instruction))
        else:
            yield promise, _overlaps(machine, windows)


def _windows(machine: Machine, instruction: Instruction, operands: Sequence[Tensor]) -> _Windows:
    dims = operands[0].shape
    if instruction.opcode.startswith("dynamic"):
        sizes = instruction.array.dims if instruction.opcode == "dynamic-slice" else operands[1].shape
        corner = operands[len(operands) - len(dims) :]
        return _Windows(dims, sizes, [machine.domain.settle(real_only(start).reshape(1)) for start in corner])
    axes = attributes.index_axes(instruction)
    if instruction.opcode == "gather":
        sizes = instruction.integers("slice_sizes")
    else:
        spans = dict(zip(other_axes(len(dims), axes.collapsed, axes.operand_batch), axes.window, strict=True))
        sizes = tuple(operands[-1].shape[spans[axis]] if axis in spans else 1 for axis in range(len(dims)))
    _, starts = indices.window_starts(machine, axes, real_only(operands[len(operands) // 2]), len(dims))
    return _Windows(dims, sizes, starts)


def _all(machine: Machine, conditions: Sequence[Value]) -> Value:
    result: Value = np.ones(1, PRED)
    for condition in conditions:
        result = machine.domain.apply(Op.AND, result, condition)
    return result


def _are_inside(machine: Machine, windows: _Windows) -> Value:
    apply, tests = machine.domain.apply, []
    for extent, size, start in zip(*windows, strict=True):
        last = constant(min(extent - size, int(ml_dtypes.iinfo(start.dtype).max)), start.dtype)
        tests += [apply(Op.LE, constant(0, start.dtype), start), apply(Op.LE, start, last)]
    return _all(machine, tests)


def _descents(machine: Machine, windows: _Windows, axes: attributes.IndexAxes) -> Value:
    """Where an index vector comes before the previous one of its batch."""
    if not axes.start_map:
        return np.zeros(1, PRED)
    apply, count = machine.domain.apply, windows.starts[0].size
    batches = [np.asarray(windows.starts[axis]) for axis in axes.operand_batch]
    order = np.lexsort([np.arange(count), *batches])
    pairs = np.stack([order[:-1], order[1:]])
    first, second = pairs[:, np.all([np.ones(count - 1, PRED), *(b[pairs[0]] == b[pairs[1]] for b in batches)], 0)]
    descends: Value = np.zeros(first.size, PRED)
    for axis in reversed(axes.start_map):
        before, after = windows.starts[axis][first], windows.starts[axis][second]
        descends = apply(Op.OR, apply(Op.LT, after, before), apply(Op.AND, apply(Op.EQ, after, before), descends))
    return descends


def _overlaps(machine: Machine, windows: _Windows) -> Value:
    """A window that is out of bounds is dropped, and so overlaps none."""
    apply, inside = machine.domain.apply, machine.domain.settle(_are_inside(machine, windows))
    if not any(isinstance(start, Abstract) for start in windows.starts):
        kept = np.asarray(inside)
        corners = [indices.as_numbers(np.asarray(start))[kept] for start in windows.starts]
        cells = indices.flat_cells(windows.dims, corners, windows.sizes, int(kept.sum()))
        return np.array([np.unique(cells).size < cells.size])
    first, second = _pairs_that_may_meet(machine, windows)
    tests = [inside[first], inside[second]]
    for _, size, start in zip(*windows, strict=True):
        if size == 1:
            tests.append(apply(Op.EQ, start[first], start[second]))
        else:
            ends = machine.domain.convert(start[first], S64), machine.domain.convert(start[second], S64)
            tests.append(apply(Op.LT, apply(Op.ABS, apply(Op.SUB, *ends)), constant(size, S64)))
    return _all(machine, tests)


def _pairs_that_may_meet(machine: Machine, windows: _Windows) -> tuple[Array, Array]:
    if math.comb(count := windows.starts[0].size, 2) > _MOST_PAIRS:
        message = f"cannot tell whether {count:,} indices are unique"
        raise Undecided(message, str(machine.domain.place), "Give them with `inputs`, or use smaller sizes.")
    first, second = np.triu_indices(count, 1)
    for _, size, start in zip(*windows, strict=True):
        if not isinstance(start, Abstract):
            numbers = indices.as_numbers(start)
            near = np.abs(numbers[first] - numbers[second]) < size
            first, second = first[near], second[near]
    return first, second
