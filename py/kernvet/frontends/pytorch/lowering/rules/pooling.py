"""Pooling, fixed and adaptive. Both list the cells of each window, one axis at a time."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.elementwise import apply, compare, is_nan, select
from kernvet.frontends.pytorch.lowering.rules.indexing import along, gather, scatter
from kernvet.frontends.pytorch.lowering.rules.reductions import reduce, spread
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten
from kernvet.frontends.pytorch.lowering.traced import Dims, broadcast, constant, convert, emit, full, reshape, widened
from kernvet.support.errors import Unsupported


class _Windows:
    """Taps are laid out as [..., windows of axis 0, windows of axis 1, ..., taps of axis 0, taps of axis 1, ...]."""

    def __init__(self, x: Tensor, spans: Sequence[Sequence[range]]) -> None:
        """For each pooled axis, `spans` has the positions in each window, those in the padding included."""
        self.x, self.spans, rank = x, spans, len(spans)
        self.batch, self.sizes = x.shape[:-rank], x.shape[-rank:]
        self.cells = [
            [[cell for cell in span if 0 <= cell < size] for span in axis]
            for axis, size in zip(spans, self.sizes, strict=True)
        ]
        if not all(axis and all(axis) for axis in self.cells):
            raise Unsupported("a window is empty")
        self.dims = (*map(len, spans), *(max(map(len, axis)) for axis in self.cells))
        self.tap_axes = range(x.ndim, x.ndim + rank)
        self.subscripts: list[Tensor | None] = [None] * len(self.batch)
        # A window with fewer cells than the others repeats its last. `is_real` is false for those.
        self.is_real, self.positions = full(self.dims, True, torch.bool), full(self.dims, 0, torch.int64)
        for number, axis in enumerate(self.cells):
            taps, place = range(self.dims[rank + number]), (number, rank + number)
            index = constant([[cells[min(tap, len(cells) - 1)] for tap in taps] for cells in axis], torch.int64)
            is_real = constant([[tap < len(cells) for tap in taps] for cells in axis], torch.bool)
            index = broadcast(index, self.dims, place)
            self.subscripts.append(index)
            self.is_real = emit("and", self.is_real, broadcast(is_real, self.dims, place))
            self.positions = emit("add", apply("multiply", self.positions, self.sizes[number]), index)

    def maximum(self) -> tuple[Tensor, Tensor]:
        """With the position of the first such cell, or of the last NaN."""
        taps, axes = gather(self.x, self.subscripts), self.tap_axes
        values, positions = reduce("maximum", taps, axes), broadcast(self.positions, taps.shape)
        is_best = compare("EQ", taps, spread(values, taps, axes))
        first = reduce("minimum", select(is_best, positions, math.prod(self.sizes) - 1), axes)
        return values, select(is_nan(values), reduce("maximum", select(is_nan(taps), positions, 0), axes), first)

    def average(self, counts_padding: bool = False, divisor: int | None = None) -> Tensor:
        taps = gather(widened(self.x), self.subscripts)
        totals = reduce("add", select(self.is_real, taps, 0), self.tap_axes)
        return convert(apply("divide", totals, divisor or self._counts(counts_padding, totals.dtype)), self.x.dtype)

    def average_gradient(self, grad: Tensor, counts_padding: bool = False, divisor: int | None = None) -> Tensor:
        grad = widened(grad)
        shares = apply("divide", grad, divisor or self._counts(counts_padding, grad.dtype))
        taps = select(self.is_real, broadcast(shares, (*self.batch, *self.dims), range(grad.ndim)), 0)
        return scatter(full(self.x.shape, 0, self.x.dtype), self.subscripts, taps, "add")

    def _counts(self, counts_padding: bool, dtype: torch.dtype) -> Tensor:
        dims = self.dims[: len(self.spans)]
        counts = full(dims, 1, dtype)
        for number, axis in enumerate(self.spans if counts_padding else self.cells):
            counts = emit("multiply", counts, broadcast(constant(list(map(len, axis)), dtype), dims, [number]))
        return counts


def _fixed(rank: int, x: Tensor, kernel: Dims, stride: Dims, padding: Dims, dilation: Dims, ceil: bool) -> _Windows:
    options = [[each] if isinstance(each, int) else each for each in (kernel, stride or kernel, padding, dilation)]
    options = [list(each) * rank if len(each) == 1 else each for each in options]
    spans = []
    for size, taps, step, pad, gap in zip(x.shape[-rank:], *options, strict=True):
        length = (taps - 1) * gap + 1
        count = (size + 2 * pad - length + (step - 1) * ceil) // step + 1
        # No window starts in the padding at the end.
        starts = range(-pad, size, step)[:count]
        spans.append([range(start, min(start + length, size + pad), gap) for start in starts])
    return _Windows(x, spans)


def _adaptive(x: Tensor, counts: Dims) -> _Windows:
    axes = zip(x.shape[-len(counts) :], counts, strict=True)
    return _Windows(x, [[range(i * size // n, -(-(i + 1) * size // n)) for i in range(n)] for size, n in axes])


def _max_pool(rank: int, x: Tensor, kernel: Dims, stride: Dims, pad: Dims, gap: Dims, ceil: bool) -> tuple[Tensor, ...]:
    return _fixed(rank, x, kernel, stride, pad, gap, ceil).maximum()


def _max_pool_backward(rank: int, grad: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """The last argument has the positions of the maxima."""
    zeros = full((*x.shape[:-rank], math.prod(x.shape[-rank:])), 0, x.dtype)
    return reshape(scatter(zeros, along(-1, rest[-1].flatten(-rank)), grad.flatten(-rank), "add"), x.shape)


def _avg_pool(
    rank: int, x: Tensor, kernel: Dims, stride: Dims, pad: Dims, ceil: bool, counts_padding: bool, divisor: int | None
) -> Tensor:
    return _fixed(rank, x, kernel, stride, pad, [1], ceil).average(counts_padding, divisor)


def _avg_pool_backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    kernel: Dims,
    stride: Dims,
    pad: Dims,
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    return _fixed(rank, x, kernel, stride, pad, [1], ceil).average_gradient(grad, counts_padding, divisor)


def _adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    return _adaptive(x, grad.shape[-rank:]).average_gradient(grad)


for _rank in (2, 3):
    _rules = {
        f"max_pool{_rank}d_with_indices": partial(_max_pool, _rank),
        f"max_pool{_rank}d_with_indices_backward": partial(_max_pool_backward, _rank),
        f"adaptive_max_pool{_rank}d": lambda x, counts: _adaptive(x, counts).maximum(),
        f"adaptive_max_pool{_rank}d_backward": partial(_max_pool_backward, _rank),
        f"avg_pool{_rank}d": partial(_avg_pool, _rank),
        f"avg_pool{_rank}d_backward": partial(_avg_pool_backward, _rank),
        f"_adaptive_avg_pool{_rank}d": lambda x, counts: _adaptive(x, counts).average(),
        f"_adaptive_avg_pool{_rank}d_backward": partial(_adaptive_avg_pool_backward, _rank),
    }
    RULES.update({getattr(aten, name): function for name, function in _rules.items()})
