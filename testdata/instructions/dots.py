import triton
import triton.language as tl


@triton.jit
def by_pointers(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """Both factors are stored transposed."""
    rows, columns, steps = tl.arange(0, M), tl.arange(0, N), tl.arange(0, 32)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for k in range(0, K, 32):
        left = tl.load(a + rows[:, None] + (k + steps[None, :]) * M)
        right = tl.load(b + k + steps[:, None] + columns[None, :] * K)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * N + columns[None, :], total)


@triton.jit
def by_tensor_maps(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """The boxes reach past every edge."""
    lefts = tl.make_tensor_descriptor(a, [K, M], [M, 1], [32, 64])
    rights = tl.make_tensor_descriptor(b, [N, K], [K, 1], [32, 32])
    total = tl.zeros((64, 32), tl.float32)
    for k in range(0, K, 32):
        total = tl.dot(lefts.load([k, 0]).T, rights.load([0, k]).T, total)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [64, 32]).store([0, 0], total)
