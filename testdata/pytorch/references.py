"""References that cannot be lowered, and their kernels."""

import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit
def silu(y, x, factor):
    i = tl.arange(0, 32)
    values = tl.load(x + i)
    tl.store(y + i, factor * values * tl.sigmoid(values))


def launch(x, factor):
    silu[(1,)](y := torch.empty_like(x), x, factor)
    return y


def in_numpy(x, factor):
    return x / (1 + np.exp(-x))


def through_numpy(x, factor):
    return torch.from_numpy(in_numpy(x.cpu().numpy(), factor))


def with_an_unlowered_operator(x, factor):
    return torch.linalg.solve(torch.eye(32), torch.nn.functional.silu(x.float()))


def doubling_in_place(x):
    x *= 4
    return np.multiply(x, 0.5, out=x)


def double(x):
    x.mul_(2)


def doubling_beside_unused_work(x):
    torch.special.zeta(torch.rand(8) + 2, x)
    torch.ops.aten.mul_.Scalar(x, 2)
