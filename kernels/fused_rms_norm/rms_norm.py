"""RMS normalisation over the last dimension, with its gradients."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 4)], key=["BLOCK"])
@triton.jit
def _forward(y, scales, x, w, x_stride, cols, eps, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = lanes < cols
    values = tl.load(x + row * x_stride + lanes, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(values * values) / cols + eps)
    tl.store(scales + row, scale)
    tl.store(y + row * cols + lanes, values * scale * tl.load(w + lanes, mask=inside), mask=inside)


@triton.jit
def _backward(dx, dw, dy, scales, x, w, x_stride, cols, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = lanes < cols
    scale = tl.load(scales + row)
    normed = tl.load(x + row * x_stride + lanes, mask=inside, other=0.0) * scale
    upstream = tl.load(dy + row * cols + lanes, mask=inside, other=0.0)
    weighted = upstream * tl.load(w + lanes, mask=inside, other=0.0)
    tl.store(dx + row * cols + lanes, scale * (weighted - normed * tl.sum(weighted * normed) / cols), mask=inside)
    tl.atomic_add(dw + lanes, upstream * normed, mask=inside, sem="relaxed")


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, w: torch.Tensor, eps: float) -> torch.Tensor:
        x, w = x if x.stride(1) == 1 else x.contiguous(), w.contiguous()
        rows, cols = x.shape
        y, scales = x.new_empty(rows, cols), x.new_empty(rows)
        _forward[(rows,)](y, scales, x, w, x.stride(0), cols, eps, triton.next_power_of_2(cols))
        context.save_for_backward(x, w, scales)
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        x, w, scales = context.saved_tensors
        rows, cols = x.shape
        dx, dw = x.new_empty(rows, cols), torch.zeros_like(w)  # Every row adds to dw.
        _backward[(rows,)](dx, dw, dy.contiguous(), scales, x, w, x.stride(0), cols, triton.next_power_of_2(cols))
        return dx, dw, None


def rms_norm(x: torch.Tensor, w: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    """`x` is a matrix of float32."""
    return _RmsNorm.apply(x, w, eps)
