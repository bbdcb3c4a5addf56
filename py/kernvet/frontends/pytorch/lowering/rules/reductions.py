"""Reductions, and the positions of extremes."""

import math
from functools import partial

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.elementwise import apply, compare, is_nan, select
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, prims, rule
from kernvet.frontends.pytorch.lowering.traced import (
    Dims,
    Number,
    axis_of,
    broadcast,
    combiner,
    constant,
    convert,
    emit,
    iota,
    reshape,
    widened,
)
from kernvet.hlo.shapes import other_axes


def identity(opcode: str, dtype: torch.dtype) -> Number:
    if opcode in ("add", "multiply"):
        return int(opcode == "multiply")
    if dtype.is_floating_point:
        return math.inf if opcode == "minimum" else -math.inf
    if dtype == torch.bool:
        return opcode == "minimum"
    return int(torch.iinfo(dtype).max if opcode == "minimum" else torch.iinfo(dtype).min)


def reduce(opcode: str, x: Tensor, dims: Dims, output_dtype: torch.dtype | None = None) -> Tensor:
    wide = widened(x)
    if x.ndim and dims:
        initial = constant(identity(opcode, wide.dtype), wide.dtype)
        wide = emit("reduce", wide, initial, dimensions=sorted(dims), to_apply=combiner(opcode, wide.dtype))
    return convert(wide, output_dtype or x.dtype)


def spread(reduced: Tensor, x: Tensor, dims: Dims) -> Tensor:
    """The result of reducing `x`, in the shape of `x` again."""
    return broadcast(reduced, x.shape, other_axes(x.ndim, tuple(dims)))


@rule(prims.var)
def _var(x: Tensor, dims: Dims, correction: float | None, output_dtype: torch.dtype | None = None) -> Tensor:
    count = math.prod(x.shape[axis] for axis in dims) if x.ndim else 1
    deviation = emit("subtract", x, spread(apply("divide", reduce("add", x, dims), count), x, dims))
    squares = reduce("add", emit("multiply", deviation, deviation), dims)
    freedom = max(0, count - (1 if correction is None else correction))
    return convert(apply("divide", squares, freedom), output_dtype or x.dtype)


def _extreme(opcode: str, x: Tensor, dim: int | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    """With the first position at which it stands. NaN beats every number."""
    axis = 0 if dim is None else axis_of(x, dim)
    rows = reshape(x, [x.numel()]) if dim is None or not x.ndim else x
    values = reduce(opcode, rows, [axis])
    is_best = compare("EQ", rows, spread(values, rows, [axis]))
    if x.dtype.is_floating_point:
        is_best = emit("or", is_best, is_nan(rows))
    positions = reduce("minimum", select(is_best, iota(rows.shape, axis), rows.shape[axis] - 1), [axis])
    dims = [1 if dim is None or a == axis else n for a, n in enumerate(x.shape)] if keepdim else values.shape
    return reshape(values, dims), reshape(positions, dims)


def _position(opcode: str, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return _extreme(opcode, x, dim, keepdim)[1]


RULES[prims.sum], RULES[prims.prod] = partial(reduce, "add"), partial(reduce, "multiply")
for _name, _opcode in (("max", "maximum"), ("min", "minimum")):
    RULES[getattr(prims, f"a{_name}")] = partial(reduce, _opcode)
    RULES[getattr(aten, f"arg{_name}")] = partial(_position, _opcode)
    RULES[getattr(aten, _name).dim] = partial(_extreme, _opcode)
    RULES[getattr(aten, _name).default] = getattr(torch, f"a{_name}")
