"""Sorting, and what is picked from a sorted row. NaN is greater than every number."""

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.elementwise import compare, is_nan
from kernvet.frontends.pytorch.lowering.rules.movement import sliced
from kernvet.frontends.pytorch.lowering.rules.scans import positions_along
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, rule
from kernvet.frontends.pytorch.lowering.traced import axis_of, computation, convert, emit, emit_tuple, iota
from kernvet.support.errors import Unsupported


def _less(first: Tensor, second: Tensor) -> Tensor:
    less = compare("LT", first, second)
    if not first.dtype.is_floating_point:
        return less
    return emit("or", less, emit("and", is_nan(second), emit("not", is_nan(first))))


@rule(aten.sort.default, aten.sort.stable)
def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> tuple[Tensor, ...]:
    """Unless it is stable, the order of ties is left open, as PyTorch leaves it."""
    positions = positions_along(x, dim)
    if not x.ndim:
        return x, positions
    order = computation(
        lambda a, b, *_: _less(b, a) if descending else _less(a, b), x.dtype, x.dtype, torch.int64, torch.int64
    )
    return tuple(emit_tuple("sort", x, positions, dimensions=[axis_of(x, dim)], is_stable=bool(stable), to_apply=order))


@rule(aten.topk)
def _topk(x: Tensor, k: int, dim: int, largest: bool, is_sorted: bool) -> tuple[Tensor, ...]:
    return tuple(sliced(part, dim, 0, k) if x.ndim else part for part in _sort(x, dim, largest))


@rule(aten.kthvalue)
def _kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    parts = [sliced(part, dim, k - 1, k) if x.ndim else part for part in _sort(x, dim)]
    return tuple(part if keepdim else part.squeeze(dim) for part in parts)


@rule(aten.searchsorted.Tensor)
def _searchsorted(
    boundaries: Tensor,
    x: Tensor,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Counts the boundaries before each value, which does not depend on the order that `sorter` gives."""
    rows, values = boundaries.unsqueeze(-2) if boundaries.ndim > 1 else boundaries, x.unsqueeze(-1)
    after = rows > values if right or side == "right" else rows >= values
    return (~after).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


RULES[aten.bucketize.Tensor] = lambda x, boundaries, **options: _searchsorted(boundaries, x, **options)


@rule(aten.repeat_interleave.Tensor)
def _repeat_interleave(repeats: Tensor, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise Unsupported("without `output_size`, its shape depends on data")
    return convert(_searchsorted(repeats.cumsum(0), iota([output_size]), right=True), repeats.dtype)
