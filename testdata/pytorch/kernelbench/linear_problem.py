"""A problem whose sizes have no names."""

import torch


class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.nn.functional.pad(2 * (a @ b) + 1, (0, 0, 0, 1))


b_shape = (8192, 4096)


def get_inputs():
    return [torch.randn(16384, 8192), torch.randn(b_shape)]


def get_init_inputs():
    return []
