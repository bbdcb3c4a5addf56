"""Views, and operators that only move elements."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch._prims_common import infer_size

from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, prims, rule
from kernvet.frontends.pytorch.lowering.traced import (
    Dims,
    Number,
    array_shape,
    axis_of,
    braces,
    broadcast,
    constant,
    convert,
    emit,
    full,
    iota,
    reshape,
)

RULES[prims.broadcast_in_dim] = broadcast
RULES[prims.rev] = lambda x, dims: emit("reverse", x, dimensions=dims) if x.ndim else x
RULES[prims.squeeze] = lambda x, dims: reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dims])


@rule(aten.view.default, aten._unsafe_view, aten.reshape, prims.reshape)
def _view(x: Tensor, size: Dims) -> Tensor:
    return reshape(x, infer_size(tuple(size), x.numel()))


@rule(aten.view.dtype)
def _bitcast(x: Tensor, dtype: torch.dtype) -> Tensor:
    old, new = x.dtype.itemsize, dtype.itemsize
    if torch.bool in (x.dtype, dtype):
        return convert(
            _bitcast(convert(x, torch.uint8), dtype) if x.dtype == torch.bool else _bitcast(x, torch.uint8), dtype
        )
    if old == new:
        return emit("bitcast-convert", x, shape=array_shape(dtype, x.shape))
    dims = (*x.shape[:-1], x.shape[-1] * old // new)
    parts, whole = (x, (*x.shape, old // new)) if old > new else (reshape(x, (*dims, new // old)), dims)
    return reshape(emit("bitcast-convert", parts, shape=array_shape(dtype, whole)), dims)


@rule(aten.unsqueeze)
def _unsqueeze(x: Tensor, dim: int) -> Tensor:
    axis = dim % (x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@rule(aten.expand)
def _expand(x: Tensor, size: Dims, implicit: bool = False) -> Tensor:
    return broadcast(x, [x.shape[axis - len(size)] if n == -1 else n for axis, n in enumerate(size)])


@rule(aten.permute, prims.transpose)
def permute(x: Tensor, dims: Dims) -> Tensor:
    order = [axis_of(x, dim) for dim in dims]
    return x if order == sorted(order) else emit("transpose", x, dimensions=order)


@rule(aten.slice.Tensor)
def sliced(x: Tensor, dim: int, start: int | None, end: int | None, step: int = 1) -> Tensor:
    axis = axis_of(x, dim)
    start, end, step = slice(start, end, step).indices(x.shape[axis])
    if (start, end, step) == (0, x.shape[axis], 1):
        return x
    ranges = [f"[{start}:{max(start, end)}:{step}]" if a == axis else f"[0:{n}]" for a, n in enumerate(x.shape)]
    return emit("slice", x, slice=braces(ranges))


@rule(aten.select.int)
def _select(x: Tensor, dim: int, index: int) -> Tensor:
    axis = axis_of(x, dim)
    start = index % x.shape[axis]
    return reshape(sliced(x, axis, start, start + 1), x.shape[:axis] + x.shape[axis + 1 :])


@rule(aten.split_with_sizes)
def _split(x: Tensor, sizes: Dims, dim: int) -> list[Tensor]:
    return [sliced(x, dim, sum(sizes[:part]), sum(sizes[: part + 1])) for part in range(len(sizes))]


@rule(aten.as_strided)
def _as_strided(x: Tensor, size: Dims, stride: Dims, offset: int | None) -> Tensor:
    """Only decompositions get here, and they have worked out the strides from those of `x`, which is dense."""
    positions = full(size, offset or 0, torch.int64)
    for axis, step in enumerate(stride):
        positions = positions + iota(size, axis) * step
    return reshape(x, [x.numel()])[positions]


@rule(prims.cat)
def concatenate(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return emit("concatenate", *tensors, dimensions=[dim]) if len(tensors) > 1 else tensors[0]


@rule(aten.repeat)
def _repeat(x: Tensor, repeats: Dims) -> Tensor:
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.ndim) + x.shape, strict=True))
    dims = [size for pair in pairs for size in pair]
    tiled = broadcast(x, dims, range(len(dims) - 2 * x.ndim + 1, len(dims), 2))
    return reshape(tiled, [math.prod(pair) for pair in pairs])


def _pad(x: Tensor, value: Number, padding: Mapping[int, Dims]) -> Tensor:
    """For each axis that is padded: low, high and perhaps interior."""
    text = "x".join("_".join(map(str, padding.get(axis, (0, 0)))) for axis in range(x.ndim))
    return emit("pad", x, constant(value, x.dtype), padding=text) if padding else x


@rule(aten.constant_pad_nd)
def _constant_pad(x: Tensor, pad: Dims, value: Number) -> Tensor:
    return _pad(x, value, {x.ndim - 1 - n: (pad[2 * n], pad[2 * n + 1]) for n in range(len(pad) // 2)})


@rule(aten.slice_scatter)
def _slice_scatter(x: Tensor, source: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    axis = axis_of(x, dim)
    cells = range(x.shape[axis])[start:end:step]
    if not cells:
        return x
    padding = {axis: (cells[0], x.shape[axis] - 1 - cells[-1], step - 1)}
    inside = _pad(full(source.shape, True, torch.bool), False, padding)
    return emit("select", inside, _pad(convert(source, x.dtype), 0, padding), x)
