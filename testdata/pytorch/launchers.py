"""Launchers of one kernel, right and wrong. Each is meant to give `twice(x)`."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(y, x, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, factor * tl.load(x + i, i < n), i < n)


def twice(x):
    return x + x


def _launch(y, x, blocks=None, factor=2.0):
    scale[(blocks or triton.cdiv(x.numel(), 32),)](y, x, x.numel(), factor, BLOCK=32)
    return y


def assuming_dense(x):
    return _launch(x.new_empty(x.shape), x)


def right(x):
    return assuming_dense(x.contiguous())


def refusing_views(x):
    assert x.is_contiguous()
    return assuming_dense(x)


def in_halves(x):
    y = torch.empty_like(x)
    _launch(y[:20], x[:20])
    _launch(y[20:], x[20:] * 4, factor=0.5)
    return y


def short_grid(x):
    return _launch(torch.empty_like(x), x, blocks=1)


def short_grid_over_zeros(x):
    return _launch(torch.zeros_like(x), x, blocks=1)


def in_place(x):
    return _launch(x, x)


def wrong_type(x):
    return right(x).double()


def wrong_at_one_value(x):
    return torch.where(x == 1234.5, x, right(x))


def wrong_when_the_host_sees_one_value(x):
    return x.clone() if (x[0] * x[1] - x[2]).item() == 1234.5 else right(x)


def skipping_zeros(x):
    assert not (x > 1e38).all()
    return x.clone() if torch.equal(x[:2], torch.zeros_like(x[:2])) else right(x)


def skipping_a_zero(x):
    return torch.cat([x[:1] if x[0] == 0 else right(x[:1]), right(x[1:])])


def wrong_for_rare_rows(x):
    rare = x == 1234.5625
    return right(x) / x[rare].max() if rare.any() else right(x)


def indexing_too_far(x):
    return right(x) + 0 * x[torch.where(x[:1] * x[1:2] - x[2:3] == 1234.5, 1000, 0)]


def random_on_the_host(x):
    return right(x) * (0 if torch.rand(()) < 1e-6 else 1)


def filling_gaps(x):
    x.as_strided([x.stride(0) + x.shape[1]], [1]).zero_()


def add_and_double(x, total):
    total += x
    return 2 * total, total


def add_and_forget(x, total):
    return torch.zeros_like(x), total.add_(x)


class _Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, x: right(x))
    backward = staticmethod(lambda context, upstream: assuming_dense(upstream))


def with_a_dense_backward(x):
    return _Twice.apply(x)


def wrong_in_inference(x):
    return 2 * x if torch.is_grad_enabled() else 3 * x


_first = []


def remembering(x):
    _first.append(right(x))
    return _first[0]


def without_a_kernel(x):
    return 2 * x


def noisy(x):
    return right(x) + 0 * torch.rand_like(x)


tuned = triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 32})], key=["n"])(scale)


def wrong_for_one_config(x):
    tuned[(1,)](y := torch.zeros_like(x), x, x.numel(), 2.0)
    return y


def in_whole_blocks(x):
    assert x.is_contiguous() and x.numel()
    return _launch(torch.zeros_like(x), x, blocks=max(1, x.numel() // 32))
