"""The kernels of simulated.cu, for Numba's CUDA simulator."""

import math
from typing import Any

from numba import cuda, float32

TILE = 16
THREADS = 128


@cuda.jit
def matmul(c: Any, a: Any, b: Any, n: int) -> None:
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = cuda.blockIdx.y * TILE + ty, cuda.blockIdx.x * TILE + tx
    total = 0.0
    for base in range(0, n, TILE):
        left[ty, tx] = a[row, base + tx]
        right[ty, tx] = b[base + ty, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[ty, k] * right[k, tx]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def softmax(y: Any, x: Any, columns: int) -> None:
    partial = cuda.shared.array(THREADS, float32)
    t, row = cuda.threadIdx.x, cuda.blockIdx.x
    top = x[row, 0]
    for c in range(t, columns, THREADS):
        top = max(top, x[row, c])
    partial[t] = top
    cuda.syncthreads()
    step = THREADS // 2
    while step:
        if t < step:
            partial[t] = max(partial[t], partial[t + step])
        cuda.syncthreads()
        step //= 2
    top = partial[0]
    cuda.syncthreads()
    total = 0.0
    for c in range(t, columns, THREADS):
        total += math.exp(x[row, c] - top)
    partial[t] = total
    cuda.syncthreads()
    step = THREADS // 2
    while step:
        if t < step:
            partial[t] += partial[t + step]
        cuda.syncthreads()
        step //= 2
    total = partial[0]
    for c in range(t, columns, THREADS):
        y[row, c] = math.exp(x[row, c] - top) / total
