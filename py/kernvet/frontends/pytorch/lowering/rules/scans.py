"""Cumulative sums, products and extremes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.elementwise import compare, is_nan, select
from kernvet.frontends.pytorch.lowering.rules.movement import concatenate, sliced
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, rule
from kernvet.frontends.pytorch.lowering.traced import axis_of, convert, emit, full, iota, widened


def _scan(combine: Callable[..., Sequence[Tensor]], arrays: Sequence[Tensor], dim: int) -> Sequence[Tensor]:
    """Hillis and Steele's scan, in log n steps. `combine` gets the earlier elements, then the later ones."""
    axis, distance = axis_of(arrays[0], dim), 1
    while arrays[0].ndim and distance < arrays[0].shape[axis]:
        earlier = [sliced(x, axis, 0, -distance) for x in arrays]
        later = [sliced(x, axis, distance, None) for x in arrays]
        pairs = zip(arrays, combine(*earlier, *later), strict=True)
        arrays = [concatenate([sliced(x, axis, 0, distance), rest], axis) for x, rest in pairs]
        distance *= 2
    return arrays


def _accumulate(opcode: str, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    dtype = dtype or (x.dtype if x.dtype.is_floating_point else torch.int64)
    return convert(_scan(lambda a, b: [emit(opcode, a, b)], [widened(convert(x, dtype))], dim)[0], dtype)


@rule(aten.logcumsumexp, aten._logcumsumexp)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return convert(_scan(lambda a, b: [torch.logaddexp(a, b)], [widened(x)], dim)[0], x.dtype)


def _running_extreme(direction: str, x: Tensor, dim: int) -> tuple[Tensor, ...]:
    """Of equal elements, or of NaNs, the last wins."""

    def combine(old: Tensor, old_position: Tensor, new: Tensor, new_position: Tensor) -> list[Tensor]:
        wins = emit("or", is_nan(new), compare(direction, new, old))
        return [select(wins, new, old), select(wins, new_position, old_position)]

    return tuple(_scan(combine, [x, positions_along(x, dim)], dim))


def positions_along(x: Tensor, dim: int) -> Tensor:
    return iota(x.shape, axis_of(x, dim)) if x.ndim else full((), 0, torch.int64)


RULES[aten.cumsum], RULES[aten.cumprod] = partial(_accumulate, "add"), partial(_accumulate, "multiply")
RULES[aten.cummax], RULES[aten.cummin] = partial(_running_extreme, "GE"), partial(_running_extreme, "LE")
