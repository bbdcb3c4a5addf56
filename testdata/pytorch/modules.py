"""Modules with parameters, in pairs."""

import torch
from torch import nn


class Norm(nn.Module):
    def __init__(self, name="weight"):
        super().__init__()
        self.name = name
        self.register_parameter(name, nn.Parameter(torch.ones(3)))

    def forward(self, x):
        return x * getattr(self, self.name)


class IgnoresItsWeight(Norm):
    def forward(self, x):
        return x * 1


class HasNoWeight(nn.Module):
    def forward(self, x):
        return x * 1


class StopsTheGradient(Norm):
    def forward(self, x):
        return x * self.weight.detach()


class Transposed(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.weight = nn.Parameter(linear.weight.detach().T.contiguous())

    def forward(self, x):
        return x @ self.weight


class BatchNorm(nn.BatchNorm1d):
    def __init__(self, correction):
        super().__init__(3)
        self.correction = correction

    def forward(self, x):
        self.running_mean.lerp_(x.mean(0), 0.1)
        self.running_var.lerp_(x.var(0, correction=self.correction), 0.1)
        return (x - x.mean(0)) / (x.var(0, correction=0) + self.eps).sqrt() * self.weight + self.bias


class Accumulates(Norm):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4, 3))

    def forward(self, x):
        return self.total.add_(x * self.weight).clone()


class WithEpsilon(IgnoresItsWeight):
    def __init__(self):
        super().__init__()
        self.register_buffer("epsilon", torch.tensor(1e-6))


class LessOne(Norm):
    def __init__(self):
        super().__init__()
        self.weight.data.zero_()

    def forward(self, x):
        return x * (1 + self.weight)


class Cached(Norm):
    version = None

    def forward(self, x):
        if self.version != self.weight._version:
            self.version, self.factors = self.weight._version, self.weight.tolist()
        return x * torch.tensor(self.factors, device=x.device)


class InARow(Norm):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1, 3))


class IgnoresTheMean(nn.BatchNorm1d):
    def forward(self, x):
        return x / (self.running_var + self.eps).sqrt() * self.weight + self.bias


class Twice(nn.Module):
    def __init__(self, uses_both):
        super().__init__()
        self.first, self.second, self.uses_both = Norm(), Norm(), uses_both

    def forward(self, x):
        return (self.second if self.uses_both else self.first)(self.first(x))


with_epsilon, less_one, cached, in_a_row = WithEpsilon(), LessOne(), Cached(), InARow()
evaluating, ignores_the_mean, frozen = nn.BatchNorm1d(3).eval(), IgnoresTheMean(3).eval(), Norm().requires_grad_(False)
two_norms, both, only_the_first = nn.Sequential(Norm(), Norm()), Twice(True), Twice(False)
without_statistics = nn.BatchNorm1d(3, track_running_stats=False)
norm, renamed, batch_norm, linear = Norm(), Norm("gamma"), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)
ignores_its_weight, has_no_weight, stops_the_gradient = IgnoresItsWeight(), HasNoWeight(), StopsTheGradient()
other_linear, transposed, accumulates = nn.Linear(3, 3, bias=False), Transposed(linear), Accumulates()
unbiased_batch_norm, biased_batch_norm = BatchNorm(1), BatchNorm(0)
