import torch
import triton
import triton.language as tl
from orders import BACKWARDS


@triton.jit
def flip(y, x, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(y + at, tl.load(x + N - 1 - at))


def test_flip():
    x = torch.arange(64.0, device="cuda")
    y = torch.empty_like(x)
    flip[(1,)](y, x, 64)
    assert y.tolist() == x.tolist()[BACKWARDS]
