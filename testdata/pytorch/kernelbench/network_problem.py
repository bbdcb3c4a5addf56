"""A network whose widths cannot be changed, and are too great for one proof."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(3))
        self.norm = torch.nn.BatchNorm1d(256)

    def forward(self, x):
        x = self.norm(x)
        for layer in self.layers:
            x = layer(torch.relu(x))
        return x


def get_inputs():
    return [torch.randn(4, 256)]


def get_init_inputs():
    return []
