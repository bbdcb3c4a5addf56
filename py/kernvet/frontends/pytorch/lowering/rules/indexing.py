"""Reads and writes at indices that are tensors. An index out of range is an error in PyTorch, and is not checked."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.elementwise import apply, compare, select
from kernvet.frontends.pytorch.lowering.rules.movement import concatenate
from kernvet.frontends.pytorch.lowering.rules.reductions import identity
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, rule
from kernvet.frontends.pytorch.lowering.traced import (
    Dims,
    Number,
    axis_of,
    broadcast,
    combiner,
    computation,
    constant,
    convert,
    emit,
    full,
    iota,
    reshape,
    widened,
)
from kernvet.hlo.shapes import other_axes
from kernvet.support.errors import Unsupported

Indices = Sequence[Tensor | None]

_MASKS = (torch.bool, torch.uint8)
_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}


class _Selection(NamedTuple):
    """The cells that `x[indices]` names, in the terms of HLO's gather and scatter."""

    starts: Tensor
    axes: tuple[int, ...]
    dims: tuple[int, ...]
    # The axes of `dims` that come from axes of `x` with no index.
    window: tuple[int, ...]


def _selection(x: Tensor, indices: Indices) -> _Selection:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    axes = tuple(given)
    batch = tuple(torch.broadcast_shapes(*(index.shape for index in given.values())))
    columns = [reshape(broadcast(convert(index, torch.int64), batch), (*batch, 1)) for index in given.values()]
    rest = tuple(x.shape[axis] for axis in other_axes(x.ndim, axes))
    # As in NumPy, the indices' dimensions stay in place if they are adjacent, and otherwise come first.
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    dims = rest[:first] + batch + rest[first:]
    window = other_axes(len(dims), tuple(range(first, first + len(batch))))
    return _Selection(concatenate(columns, len(batch)), axes, dims, window)


def gather(x: Tensor, indices: Indices) -> Tensor:
    cells = _selection(x, indices)
    if 0 in cells.dims:
        return full(cells.dims, 0, x.dtype)
    return emit(
        "gather",
        x,
        cells.starts,
        offset_dims=cells.window,
        collapsed_slice_dims=cells.axes,
        start_index_map=cells.axes,
        index_vector_dim=cells.starts.ndim - 1,
        slice_sizes=[1 if axis in cells.axes else size for axis, size in enumerate(x.shape)],
    )


def scatter(x: Tensor, indices: Indices, values: Tensor, opcode: str | None = None) -> Tensor:
    """With no opcode to combine them, the values replace what is there."""
    if opcode is None and values.numel() == 1:
        # A repeated index does no harm here, but would leave the result of a replacing scatter open.
        is_hit = scatter(full(x.shape, False, torch.bool), indices, constant(True, torch.bool), "or")
        return select(is_hit, reshape(convert(values, x.dtype), ()), x)
    cells, wide = _selection(x, indices), widened(x) if opcode else x
    if 0 in cells.dims:
        return x
    values = reshape(values, values.shape[max(0, values.ndim - len(cells.dims)) :])
    result = emit(
        "scatter",
        wide,
        cells.starts,
        broadcast(convert(values, wide.dtype), cells.dims),
        update_window_dims=cells.window,
        inserted_window_dims=cells.axes,
        scatter_dims_to_operand_dims=cells.axes,
        index_vector_dim=cells.starts.ndim - 1,
        to_apply=combiner(opcode, wide.dtype) if opcode else computation(lambda _, new: new, x.dtype, x.dtype),
    )
    return convert(result, x.dtype)


def _from_the_start(x: Tensor, indices: Indices) -> Indices:
    """Only subscripts may be negative. `gather`, `embedding` and the like refuse that."""
    if any(index is not None and index.dtype in _MASKS for index in indices):
        raise Unsupported("the number of cells that a mask selects depends on data")
    return [
        None if index is None else select(compare("LT", index, 0), apply("add", index, size), index)
        for index, size in zip(indices, x.shape, strict=False)
    ]


@rule(aten.index.Tensor, aten._unsafe_index)
def _index(x: Tensor, indices: Indices) -> Tensor:
    return gather(x, _from_the_start(x, indices))


@rule(aten.index_put, aten._unsafe_index_put, aten._index_put_impl)
def _index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool, unsafe: bool = False) -> Tensor:
    (axis, mask), *others = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if mask.dtype in _MASKS and not others and values.numel() == 1:
        value, mask = reshape(values, ()), broadcast(convert(mask, torch.bool), x.shape, range(axis, axis + mask.ndim))
        return select(mask, convert(x + value if accumulate else value, x.dtype), x)
    return scatter(x, _from_the_start(x, indices), values, "add" if accumulate else None)


def _at_least_1d(x: Tensor) -> Tensor:
    return reshape(x, x.shape or (1,))


@rule(aten.index_select)
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    result = gather(_at_least_1d(x), [*[None] * axis_of(x, dim), _at_least_1d(index)])
    return result if x.ndim else reshape(result, ())


RULES[aten.embedding] = lambda weight, indices, *_: gather(weight, [indices])


def along(dim: int, index: Tensor) -> Indices:
    """`index` for one axis, and each element's own position for the others."""
    index = _at_least_1d(index)
    return [index if axis == axis_of(index, dim) else iota(index.shape, axis) for axis in range(index.ndim)]


@rule(aten.gather)
def _gather_along(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    if not index.numel():
        return full(index.shape, 0, x.dtype)
    return reshape(gather(_at_least_1d(x), along(dim, index)), index.shape)


@rule(aten.scatter)
def _scatter_along(x: Tensor, dim: int, index: Tensor, source: Tensor | Number, reduce: str | None = None) -> Tensor:
    if not index.numel():
        return x
    if isinstance(source, Tensor):
        values = _at_least_1d(source)[tuple(map(slice, _at_least_1d(index).shape))]
    else:
        values = constant(source, x.dtype)
    return reshape(scatter(_at_least_1d(x), along(dim, index), values, reduce), x.shape)


RULES[aten.scatter_add] = partial(_scatter_along, reduce="add")


@rule(aten.scatter_reduce)
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    opcode, wide = _REDUCTIONS[reduce], widened(x)
    start = wide if include_self else _scatter_along(wide, dim, index, identity(opcode, wide.dtype))
    result = _scatter_along(start, dim, index, source, opcode)
    if reduce == "mean":
        counts = _scatter_along(full(x.shape, include_self, torch.int64), dim, index, 1, "add").clamp(min=1)
        result = torch.div(result, counts, rounding_mode=None if x.dtype.is_floating_point else "floor")
    return convert(result, x.dtype)


@rule(aten.index_reduce)
def _index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True) -> Tensor:
    source = _at_least_1d(source)
    index = broadcast(_at_least_1d(index), source.shape, [axis_of(x, dim)])
    return _scatter_reduce(x, dim, index, source, reduce, include_self)


RULES[aten.take] = lambda x, index: _index(x.flatten(), [index])


@rule(aten.put)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return reshape(_index_put(x.flatten(), [index.flatten()], source.flatten(), accumulate), x.shape)


@rule(aten.masked_scatter)
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    if not source.numel():
        return x
    positions = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return select(mask, gather(source.flatten(), [reshape(positions, x.shape)]), x)


@rule(aten.diagonal_scatter)
def _diagonal_scatter(x: Tensor, source: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    positions = reshape(iota([x.numel()]), x.shape).diagonal(offset, dim1, dim2)
    return reshape(scatter(x.flatten(), [positions], source), x.shape)


def _gradient_of_copies(rank: int, grad: Tensor, dims: Dims, forward: Callable[[Tensor], Tensor]) -> Tensor:
    """For an operator that only copies cells within the last axes. Run on their positions, it tells which."""
    batch, space = tuple(dims[:-rank]), tuple(dims[-rank:])
    sources = forward(reshape(convert(iota([math.prod(space)]), torch.float64), (1, 1, *space)))
    indices = [*[None] * len(batch), reshape(convert(sources, torch.int64), sources.shape[2:])]
    return reshape(scatter(full((*batch, math.prod(space)), 0, grad.dtype), indices, grad, "add"), dims)


def _pad_backward(forward: Callable[..., Tensor], grad: Tensor, x: Tensor, padding: Dims) -> Tensor:
    return _gradient_of_copies(len(padding) // 2, grad, x.shape, lambda cells: forward(cells, padding))


def _upsample_backward(forward: Callable[..., Tensor], grad: Tensor, size: Dims, dims: Dims, *scales: float) -> Tensor:
    return _gradient_of_copies(len(size), grad, dims, lambda cells: forward(cells, size, *scales))


for _pattern, _backward in (
    ("replication_pad{}d", _pad_backward),
    ("upsample_nearest{}d", _upsample_backward),
    ("_upsample_nearest_exact{}d", _upsample_backward),
):
    for _name in map(_pattern.format, (1, 2, 3)):
        RULES[getattr(aten, f"{_name}_backward")] = partial(_backward, getattr(aten, _name).default)
