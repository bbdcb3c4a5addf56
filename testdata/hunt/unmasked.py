import triton
import triton.language as tl


@triton.jit
def double(y, x, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets)
    tl.store(y + offsets, 2 * values)
