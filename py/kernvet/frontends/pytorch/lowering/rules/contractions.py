"""Matrix products, triangular systems and convolutions. Narrow floats accumulate in f32, and are rounded once."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.indexing import scatter
from kernvet.frontends.pytorch.lowering.rules.reductions import reduce
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, rule
from kernvet.frontends.pytorch.lowering.traced import (
    Dims,
    Number,
    broadcast,
    convert,
    emit,
    full,
    iota,
    reshape,
    widened,
)

_HIGHEST = ("highest", "highest")


def _dot(left: Tensor, right: Tensor) -> Tensor:
    """Of vectors, matrices or batches of matrices, before rounding."""
    batch = range(max(0, left.ndim - 2))
    return emit(
        "dot",
        widened(left),
        widened(right),
        lhs_batch_dims=batch,
        rhs_batch_dims=batch,
        lhs_contracting_dims=[left.ndim - 1],
        rhs_contracting_dims=[len(batch)],
        operand_precision=_HIGHEST,
    )


@rule(aten.mm, aten.bmm, aten.mv, aten.dot, aten.vdot)
def _product(left: Tensor, right: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    return convert(_dot(left, right), out_dtype or left.dtype)


RULES[aten._int_mm] = lambda left, right: _dot(convert(left, torch.int32), convert(right, torch.int32))


@rule(aten.addmm, aten.baddbmm, aten.addmv)
def _add_product(
    bias: Tensor, left: Tensor, right: Tensor, out_dtype: torch.dtype | None = None, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    if not left.dtype.is_floating_point:
        alpha, beta = int(alpha), int(beta)
    result = _dot(left, right) if alpha == 1 else _dot(left, right) * alpha
    # With a beta of 0, even NaN in the bias is ignored.
    if beta != 0:
        term = convert(bias, result.dtype)
        result = emit("add", result, broadcast(term if beta == 1 else term * beta, result.shape))
    return convert(result, out_dtype or left.dtype)


@rule(aten.addbmm)
def _add_products(bias: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Tensor:
    return _add_product(bias, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **scales)


@rule(aten.linalg_solve_triangular)
def _solve_triangular(a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    flags: dict[str, Any] = {"left_side": left, "lower": not upper, "unit_diagonal": unitriangular}
    operands = (broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return emit("triangular-solve", *operands, transpose_a="NO_TRANSPOSE", **flags)


class _Convolution:
    """The three contractions of one convolution, each before rounding."""

    def __init__(self, weight: Tensor, stride: Dims, padding: Dims, dilation: Dims, groups: int) -> None:
        self.weight, self.taps, self.groups = weight, weight.shape[2:], groups
        self.stride, self.padding, self.dilation = (
            list(each) * len(self.taps) if len(each) == 1 else each for each in (stride, padding, dilation)
        )
        # From the first tap to the last.
        self.reach = [step * (size - 1) for step, size in zip(self.dilation, self.taps, strict=True)]

    def forward(self, image: Tensor) -> Tensor:
        pads = [(pad, pad) for pad in self.padding]
        window = {"stride": self.stride, "rhs_dilate": self.dilation}
        return _convolve(image, self.weight, ("bf", "oi", "bf"), pads, window, feature_group_count=self.groups)

    def transposed(self, output: Tensor, extra: Dims) -> Tensor:
        """`extra` is the number of cells at the end of each axis that no stride reaches.

        HLO's dilated convolution would multiply the weights by its holes, and so spread an infinite one as NaN.
        """
        (batch, features, *space), rank = output.shape, len(self.taps)
        rows = reshape(output, (batch, self.groups, features // self.groups, math.prod(space)))
        kernel = reshape(self.weight, (*rows.shape[1:3], math.prod(self.weight.shape[1:])))
        products = _dot(broadcast(kernel.transpose(1, 2), (batch, self.groups, *kernel.shape[:0:-1])), rows)
        dims, channels = (*self.taps, *space), self.groups * self.weight.shape[1]
        sizes, cells = [], []
        for axis, (step, pad, gap) in enumerate(zip(self.stride, self.padding, self.dilation, strict=True)):
            sizes.append((space[axis] - 1) * step + self.reach[axis] + 1 + extra[axis] - 2 * pad)
            cells.append(iota(dims, axis) * gap + iota(dims, rank + axis) * step - pad)
        # HLO's scatter drops what falls in the padding.
        zeros = full((batch, channels, *sizes), 0, products.dtype)
        return scatter(zeros, [None, None, *cells], reshape(products, (batch, channels, *dims)), "add")

    def weight_gradient(self, image: Tensor, output: Tensor) -> Tensor:
        pads = [(pad, pad - more) for pad, more in zip(self.padding, self.unreached(image, output), strict=True)]
        window = {"stride": self.dilation, "rhs_dilate": self.stride}
        return _convolve(image, output, ("fb", "io", "fb"), pads, window, batch_group_count=self.groups)

    def unreached(self, image: Tensor, output: Tensor) -> list[int]:
        axes = zip(image.shape[2:], output.shape[2:], self.stride, self.padding, self.reach, strict=True)
        return [size + 2 * pad - (count - 1) * step - reach - 1 for size, count, step, pad, reach in axes]


def _convolve(
    image: Tensor,
    kernel: Tensor,
    labels: tuple[str, str, str],
    pads: Sequence[tuple[int, int]],
    window: dict[str, Dims],
    **groups: Any,
) -> Tensor:
    fields: dict[str, Sequence[object]] = {"size": kernel.shape[2:], "pad": [f"{a}_{b}" for a, b in pads], **window}
    space = "012"[: image.ndim - 2]
    return emit(
        "convolution",
        widened(image),
        widened(kernel),
        window="{" + " ".join(f"{name}={'x'.join(map(str, values))}" for name, values in fields.items()) + "}",
        dim_labels="{}_{}->{}".format(*(label + space for label in labels)),
        operand_precision=_HIGHEST,
        **groups,
    )


@rule(aten.convolution, aten._convolution)
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Dims,
    padding: Dims,
    dilation: Dims,
    transposed: bool,
    output_padding: Dims,
    groups: int,
    *_: bool,
) -> Tensor:
    convolution = _Convolution(weight, stride, padding, dilation, groups)
    extra = list(output_padding) * (x.ndim - 2) if len(output_padding) == 1 else output_padding
    result = convolution.transposed(x, extra) if transposed else convolution.forward(x)
    if bias is not None:
        result = emit("add", result, broadcast(widened(bias), result.shape, [1]))
    return convert(result, x.dtype)


@rule(aten.convolution_backward)
def _convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Dims | None,
    stride: Dims,
    padding: Dims,
    dilation: Dims,
    transposed: bool,
    output_padding: Dims,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    convolution = _Convolution(weight, stride, padding, dilation, groups)
    if transposed:
        # Output padding of a stride or more adds a window that is not the image of any input.
        of_input = convolution.forward(grad)[tuple(map(slice, x.shape))]
        of_weight = convolution.weight_gradient(grad, x)
    else:
        of_input = convolution.transposed(grad, convolution.unreached(x, grad))
        of_weight = convolution.weight_gradient(x, grad)
    gradients = of_input, of_weight, reduce("add", grad, [0, *range(2, grad.ndim)])
    return tuple(
        convert(each, x.dtype) if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)
    )
