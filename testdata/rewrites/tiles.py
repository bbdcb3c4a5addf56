import triton
import triton.language as tl


@triton.jit
def product(c, a, b, DEPTH: tl.constexpr):
    side = tl.arange(0, 16)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, DEPTH, 16):
        left = tl.load(a + side[:, None] * DEPTH + start + side[None, :])
        right = tl.load(b + (start + side[:, None]) * 16 + side[None, :])
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + side[:, None] * 16 + side[None, :], total)


@triton.jit
def rms_norm(y, x, cols, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    cells = tl.program_id(0) * cols + lanes
    values = tl.load(x + cells, mask=lanes < cols, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / cols + 1e-6)
    tl.store(y + cells, values * scale, mask=lanes < cols)
