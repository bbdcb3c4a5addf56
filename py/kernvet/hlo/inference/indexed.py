"""Shape rules for operations whose indices are operands."""

from collections.abc import Sequence

from kernvet.hlo import attributes
from kernvet.hlo.inference.checks import (
    Rule,
    arrays_of,
    one_or_tuple,
    require,
    require_axes,
    require_indices,
    require_same_dims,
    require_signature,
    scalars_like,
)
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape, Shape, other_axes


def _require_window(instruction: Instruction, sizes: Sequence[int], dims: Sequence[int]) -> None:
    fits = len(sizes) == len(dims) and all(0 <= size <= limit for size, limit in zip(sizes, dims, strict=True))
    require(instruction, fits, f"a window of {list(sizes)} does not fit in {list(dims)}")


def _require_starts(instruction: Instruction, starts: Sequence[ArrayShape], rank: int) -> None:
    require(instruction, [start.dims for start in starts] == [()] * rank, "needs a scalar index for each dimension")
    require_indices(instruction, starts)


def _dynamic_slice(instruction: Instruction) -> Shape:
    (array, *starts), sizes = arrays_of(instruction), instruction.integers("dynamic_slice_sizes")
    _require_starts(instruction, starts, array.rank)
    _require_window(instruction, sizes, array.dims)
    return ArrayShape(array.element, sizes)


def _dynamic_update_slice(instruction: Instruction) -> Shape:
    require(instruction, len(instruction.operands) >= 2, "needs an array, an update and indices")
    array, update, *starts = arrays_of(instruction)
    require(instruction, update.element == array.element, "the update must have the array's type")
    _require_starts(instruction, starts, array.rank)
    _require_window(instruction, update.dims, array.dims)
    return array


def _batch_dims(instruction: Instruction, array: ArrayShape, indices: ArrayShape) -> list[int]:
    """Checks the dimension numbers of a gather or scatter. Gives the indices' dimensions, less the index vector."""
    axes = attributes.index_axes(instruction)
    require_indices(instruction, [indices])
    require(instruction, 0 <= axes.index_vector <= indices.rank, "index_vector_dim is out of range")
    batch = list(indices.dims)
    length = batch.pop(axes.index_vector) if axes.index_vector < indices.rank else 1
    require(instruction, len(axes.start_map) == length, f"each of an index's {length} parts needs a dimension")
    require_axes(instruction, axes.start_map + axes.operand_batch, array.rank, "indexed and batching dimensions")
    require_axes(instruction, axes.collapsed + axes.operand_batch, array.rank, "dropped and batching dimensions")
    require_axes(instruction, axes.index_batch, indices.rank, "batching dimensions")
    paired = [array.dims[axis] for axis in axes.operand_batch] == [indices.dims[axis] for axis in axes.index_batch]
    require(instruction, paired and axes.index_vector not in axes.index_batch, "the batching dimensions differ")
    kept = array.rank - len(axes.collapsed) - len(axes.operand_batch)
    fits = len(axes.window) == kept and list(axes.window) == sorted(axes.window)
    require(instruction, fits, f"needs {kept} window dimensions, in order")
    require_axes(instruction, axes.window, len(batch) + kept, "window dimensions")
    return batch


def _gather(instruction: Instruction) -> Shape:
    array, indices = arrays_of(instruction, 2)
    dims, axes = _batch_dims(instruction, array, indices), attributes.index_axes(instruction)
    sizes, dropped = instruction.integers("slice_sizes"), axes.collapsed + axes.operand_batch
    _require_window(instruction, sizes, array.dims)
    for position, axis in zip(axes.window, other_axes(array.rank, dropped), strict=True):
        dims.insert(position, sizes[axis])
    fits = all(sizes[axis] == 1 or (sizes[axis] == 0 and 0 in dims) for axis in dropped)
    require(instruction, fits, "collapsed and batching dimensions need a slice size of 1")
    return ArrayShape(array.element, tuple(dims))


def _scatter(instruction: Instruction) -> Shape:
    operands = arrays_of(instruction)
    count = len(operands) // 2
    require(instruction, count > 0 and len(operands) % 2 == 1, "needs arrays, indices, and an update for each array")
    arrays, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    require_same_dims(instruction, arrays)
    require_same_dims(instruction, updates)
    scalars = scalars_like(arrays)
    require(instruction, scalars == scalars_like(updates), "each update must have its array's type")
    require_signature(instruction, instruction.callee(), scalars * 2, one_or_tuple(scalars))
    batch, axes = _batch_dims(instruction, arrays[0], indices), attributes.index_axes(instruction)
    dims = updates[0].dims
    fits = len(dims) == len(batch) + len(axes.window) and [dims[a] for a in other_axes(len(dims), axes.window)] == batch
    require(instruction, fits, "needs one window of updates for each index")
    kept = other_axes(arrays[0].rank, axes.collapsed, axes.operand_batch)
    _require_window(instruction, [dims[axis] for axis in axes.window], [arrays[0].dims[axis] for axis in kept])
    return one_or_tuple(arrays)


RULES: dict[str, Rule] = {
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
