"""c = a b' on Blackwell's tensor cores."""

import triton
import triton.language as tl


@triton.jit
def specialized(c, a, b, k):
    """All three are descriptors. Triton gives the loads and the products to warps of their own."""
    top, left = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    total = tl.zeros(c.block_shape, tl.float32)
    for inner in tl.range(0, k, a.block_shape[1], warp_specialize=True):
        total = tl.dot(a.load([top, inner]), b.load([left, inner]).T, total)
    c.store([top, left], total)


@triton.jit
def scaled(c, a, b, a_scales, b_scales, K: tl.constexpr, STRETCH: tl.constexpr, FORMAT: tl.constexpr):
    """One tile of 128 by 128. Each stretch of a row has a scale, and 4-bit floats come two to a byte."""
    BYTES: tl.constexpr = K // 2 if FORMAT == "e2m1" else K
    rows = tl.arange(0, 128)
    cells = rows[:, None] * BYTES + tl.arange(0, BYTES)
    scales = rows[:, None] * (K // STRETCH) + tl.arange(0, K // STRETCH)
    x, y = tl.load(a + cells), tl.load(b + cells)
    total = tl.dot_scaled(x, tl.load(a_scales + scales), FORMAT, y.T, tl.load(b_scales + scales), FORMAT)
    tl.store(c + rows[:, None] * 128 + rows, total)
