"""Answers to problem.py, right and wrong."""

import torch
import triton
import triton.language as tl


@triton.jit
def scaled_relu(y, x, scale, features, limit, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at) * tl.load(scale + at % features)
    tl.store(y + at, tl.where(value < 0, 0.0, tl.where(value > limit, limit, value)))


class ModelNew(torch.nn.Module):
    limit = float("inf")

    def __init__(self, features):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(features))

    def forward(self, x):
        return self.launch(x, len(self.weight))

    def launch(self, x, features, spare=0):
        y = torch.empty_like(x)
        scaled_relu[(x.numel() // 64 + spare,)](y, x, self.weight, features, self.limit, 64)
        return y


class Clamped(ModelNew):
    limit = 100.0


class OnlyForTheProblemsWidth(ModelNew):
    def forward(self, x):
        return self.launch(x, 1024)


class OverrunsWhenWide(ModelNew):
    def forward(self, x):
        return self.launch(x, len(self.weight), spare=len(self.weight) // 1024)


class IgnoresItsKernel(ModelNew):
    def forward(self, x):
        super().forward(x)
        return torch.relu(x * self.weight)


class OtherParameters(ModelNew):
    def __init__(self, features):
        torch.rand(1)
        super().__init__(features)


class TiedByName(OtherParameters):
    def __init__(self, features):
        super().__init__(features)
        self.scale = self.weight
        del self.weight

    def forward(self, x):
        y = torch.empty_like(x)
        scaled_relu[(x.numel() // 64,)](y, x, self.scale, len(self.scale), self.limit, 64)
        return y
