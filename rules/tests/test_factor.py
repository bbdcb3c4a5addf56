import torch
from factor import FACTOR
from tiled import scale


def test_scale(x):
    y = torch.empty_like(x)
    scale[(2,)](y, x, len(x), BLOCK=32, BIAS=None)
    assert torch.equal(y, FACTOR * x)
