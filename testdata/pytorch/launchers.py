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
