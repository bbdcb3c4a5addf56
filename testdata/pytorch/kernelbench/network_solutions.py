"""Answers to network_problem.py, right and wrong."""

import torch
import triton
import triton.language as tl


@triton.jit
def clamp(y, x, high):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(y + at, tl.minimum(tl.maximum(tl.load(x + at), 0.0), high))


@triton.jit
def clear_if_large(x):
    tl.store(x, 0.0, tl.load(x) > 1e3)


class ModelNew(torch.nn.Module):
    highs, order = [float("inf")] * 3, (0, 1, 2)

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(3))
        self.norm = torch.nn.BatchNorm1d(256)

    def forward(self, x):
        x = self.norm(x)
        for at in self.order:
            x = self.layers[at](self.relu(x, at))
        return x

    def relu(self, x, at):
        clamp[(x.numel() // 64,)](y := torch.empty_like(x), x, self.highs[at])
        return y


class InPlace(ModelNew):
    def relu(self, x, at):
        clamp[(x.numel() // 64,)](x, x, self.highs[at])
        return x


class ClampedOnce(ModelNew):
    highs = (float("inf"), 1e3, float("inf"))


class Swapped(ModelNew):
    order = (0, 2, 1)


class OtherEpsilon(ModelNew):
    def __init__(self):
        super().__init__()
        self.norm.eps = 1e-4


class SometimesWrites(ModelNew):
    def relu(self, x, at):
        clear_if_large[(1,)](x)
        return super().relu(x, at)
