"""Dropout and sampling, right and wrong."""

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["seed"])
def drop(y, x, columns, seed, p, factor, row_step):
    i, row = tl.arange(0, 64), tl.program_id(0)
    kept = tl.rand(seed, row * row_step + i) >= p
    values = tl.load(x + row * columns + i, i < columns)
    tl.store(y + row * columns + i, tl.where(kept, values * factor, 0.0), i < columns)


def dropout(x, seed, p=0.25, factor=1 / 0.75, row_step=64):
    drop[(len(x),)](y := torch.empty_like(x), x, x.shape[1], seed, p, factor, row_step)
    return y


def slightly_too_often(x, seed):
    return dropout(x, seed, p=0.3)


def unscaled(x, seed):
    return dropout(x, seed, factor=1.0)


def one_mask_for_all_rows(x, seed):
    return dropout(x, seed, row_step=0)


def ignoring_its_seed(x, seed):
    return dropout(x, 7)


def plain_dropout(x, seed):
    return torch.nn.functional.dropout(x, 0.25)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seed, shift):
        context.seed = seed ^ shift
        return dropout(x, seed)

    @staticmethod
    def backward(context, gradient):
        return dropout(gradient, context.seed), None, None


def with_a_backward(x, seed):
    return _Dropout.apply(x, seed, 0)


def with_another_mask_backward(x, seed):
    return _Dropout.apply(x, seed, 1)


def gumbel(logits):
    return (logits - (-torch.rand_like(logits).log()).log()).argmax(1)


def uniform_noise(logits):
    return (logits + torch.rand_like(logits)).argmax(1)


def plain_sample(logits):
    return torch.multinomial(logits.softmax(1), 1)[:, 0]


def is_kept_or_dropped(x, y):
    return (y == 0) | torch.isclose(y, x / 0.75)
