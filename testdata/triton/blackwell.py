"""Kernels that Triton builds with tensor memory, tensor maps and clusters."""

import triton
import triton.language as tl


@triton.jit
def matmul(c, a, b, K: tl.constexpr, M: tl.constexpr, N: tl.constexpr, BY_COLUMNS: tl.constexpr):
    i, j, k = tl.arange(0, M)[:, None], tl.arange(0, N), tl.arange(0, 32)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, K, 32):
        right = b + (start + k[:, None] + j * K if BY_COLUMNS else (start + k[:, None]) * N + j)
        total = tl.dot(tl.load(a + i * K + start + k), tl.load(right), total, out_dtype=c.dtype.element_ty)
    tl.store(c + i * N + j, total)


@triton.jit
def two_products(c, a, b, M: tl.constexpr):
    i, j = tl.arange(0, M)[:, None], tl.arange(0, 32)
    right = tl.load(b + j[:, None] * 32 + j)
    tl.store(c + i * 32 + j, tl.dot(tl.dot(tl.load(a + i * 32 + j), right).to(tl.float16), right))


@triton.jit
def by_descriptors(c, a, b, K: tl.constexpr, IS_SPECIALIZED: tl.constexpr):
    total = tl.zeros((128, 64), tl.float32)
    for start in tl.range(0, K, 32, warp_specialize=IS_SPECIALIZED):
        total = tl.dot(a.load([0, start]), b.load([0, start]).T, total)
    c.store([0, 0], total)


@triton.jit
def add_up(total, x):
    total.atomic_add([0, 0], x.load([8 * tl.program_id(0), 0]))
