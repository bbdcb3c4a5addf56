"""A problem in KernelBench's form."""

import torch


class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(features))

    def forward(self, x):
        return torch.relu(x * self.scale)


batch = 32
features = 1024
shape = (batch, features)


def get_inputs():
    return [torch.randn(shape)]


def get_init_inputs():
    return [features]
