import triton
import triton.language as tl


@triton.jit
def scale(y, x, n, BIAS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    scaled = tl.load(x + at, mask=at < n) * 3.0
    if BIAS is not None:
        scaled += BIAS
    tl.store(y + at, scaled, mask=at < n)
