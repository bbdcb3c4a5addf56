"""Whole kernels as formulas, and the grouping of their cells."""

import math

import numpy as np
import pytest

from kernvet.values.ops import Op
from support.proving import attempt

LOG2E = math.log2(math.e)


def softmax(x):
    weights = (x - x.fold(Op.MAX)).exp()
    return weights / weights.fold()


def online_softmax(x, rescales=True):
    top, total = x.like(-math.inf), x.like(0)
    for column in range(x.value.shape[-1]):
        value = x[:, column : column + 1]
        new = top.max(value)
        total = (total * (top - new).exp() if rescales else total) + (value - new).exp()
        top = new
    return (x - top).exp() * (1 / total)


def attention(q, k, v):
    weights = softmax((q[:, None, :] * k[None]).fold()[..., 0] / math.sqrt(8))
    return (weights[:, None, :] * v[None]).fold()[..., 0]


def flash(normalises_each_step):
    scale = LOG2E / math.sqrt(8)

    def kernel(q, k, v):
        top, total, out = q.like(-math.inf), q.like(0), q.like(0)
        for start in range(0, k.value.shape[0], 8):
            scores = (q[:, None, :] * k[None, start : start + 8]).fold()[..., 0] * scale
            new = top.max(scores.fold(Op.MAX))
            weights, fade = (scores - new).exp2(), (top - new).exp2()
            new_total = total * fade + weights.fold()
            part = (weights[:, None, :] * v[None, :, start : start + 8]).fold()[..., 0]
            out = out * (total * fade / new_total) + part / new_total if normalises_each_step else out * fade + part
            top, total = new, new_total
        return out if normalises_each_step else out / total

    return kernel


def layer_norm(x):
    centred = x - x.fold() / 1000
    return centred / ((centred * centred).fold() / 1000 + 1e-5).sqrt()


def test_online_softmax():
    found = attempt(lambda x: online_softmax(x), softmax, (3, 300))
    assert found.proved
    assert (found.proof.cells, found.proof.groups, found.proof.solver_calls) == (900, 300, 0)


def test_online_softmax_that_forgets_to_rescale():
    assert not attempt(lambda x: online_softmax(x, rescales=False), softmax, (1, 3), seconds=4).proved


@pytest.mark.parametrize("normalises_each_step", [False, True])
def test_flash_attention(normalises_each_step):
    found = attempt(flash(normalises_each_step), attention, {"q": (16, 8), "k": (32, 8), "v": (8, 32)})
    assert found.reason is None
    assert (found.proof.groups, found.proof.solver_calls) == (1, 0)


def test_variance_from_raw_moments():
    def kernel(x):
        mean = x.fold() * 0.001
        return (x - mean) * ((x * x).fold() * 0.001 - mean * mean + 1e-5).rsqrt()

    found = attempt(kernel, layer_norm, (2, 1000))
    assert found.reason is None
    assert found.proof.solver_calls == 0


def test_a_long_chain_needs_no_recursion():
    def kernel(x):
        total = x[0]
        for index in range(1, 5000):
            total = total + x[index]
        return total[None]

    assert attempt(kernel, lambda x: x.fold(), (5000,)).proved


@pytest.mark.parametrize("cell", [0, 2345, 4095])
def test_one_cell_of_thousands_wrong_at_one_value(cell):
    def kernel(x):
        is_the_cell = x.like(np.arange(4096).reshape(64, 64)).eq(cell)
        return (x + x).where(~is_the_cell | x.ne(1234.5), 0)

    assert attempt(kernel, lambda x: x * 2, (64, 64)).counterexamples == [{("x", cell): 1234.5}]


def test_a_cell_that_reads_its_neighbour_is_no_renaming():
    order = np.arange(500)
    order[321] = 322
    found = attempt(lambda x, y: x[order].exp() * y + y, lambda x, y: y * (x.exp() + 1), (500,))
    assert found.failed
    assert found.proof.groups == 2


def test_related_inputs_are_not_renamed():
    order = np.array([0, 1, 3, 2])
    assert attempt(lambda x, y: x.max(y), lambda x, y: y, (4,), assume=["x < y"]).proved
    assert not attempt(lambda x, y: x[order].max(y), lambda x, y: y, (4,), assume=["x < y"]).proved
