"""The kernels on which the executor is timed beside Triton's interpreter."""

import triton
import triton.language as tl


@triton.jit
def softmax(y, x, columns, BLOCK: tl.constexpr):
    cells = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(x + cells, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + cells, powers / tl.sum(powers, 0), mask=inside)


@triton.jit
def matmul(c, a, b, n, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, DEPTH):
        k = start + tl.arange(0, DEPTH)
        sums += tl.dot(tl.load(a + rows[:, None] * n + k), tl.load(b + k[:, None] * n + columns))
    tl.store(c + rows[:, None] * n + columns, sums.to(tl.float16))


@triton.jit
def attention(o, q, k, v, n, TILE: tl.constexpr, D: tl.constexpr):
    rows, d = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, D)
    queries = tl.load(q + rows[:, None] * D + d)
    largest, total = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, D), tl.float32)
    for start in range(0, n, TILE):
        cells = (start + tl.arange(0, TILE))[:, None] * D + d
        scores = tl.dot(queries, tl.trans(tl.load(k + cells))) * D**-0.5
        larger = tl.maximum(largest, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - larger[:, None]), tl.exp(largest - larger)
        total = total * shrink + tl.sum(weights, 1)
        sums = sums * shrink[:, None] + tl.dot(weights.to(tl.float16), tl.load(v + cells))
        largest = larger
    tl.store(o + rows[:, None] * D + d, (sums / total[:, None]).to(tl.float16))


@triton.jit
def recurrence(h, a, x, steps, D: tl.constexpr):
    d, state = tl.arange(0, D), tl.zeros((D,), tl.float32)
    for step in range(steps):
        state = tl.load(a + step * D + d) * state + tl.load(x + step * D + d)
        tl.store(h + step * D + d, state)
