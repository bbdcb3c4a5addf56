"""Autotuned kernels, right and wrong. Each has a name of its own, by which its findings go."""

import numpy as np
import triton
import triton.language as tl
from arrays import Array, array, save

N = 96
BLOCKS = [triton.Config({"BLOCK": 32}, num_warps=2), triton.Config({"BLOCK": 64}, num_warps=2)]


def tuned(configs=BLOCKS, **more):
    return triton.autotune(configs, key=[], **more)


def grid(meta):
    return (triton.cdiv(N, meta["BLOCK"]),)


def rounded_down(meta):
    return (N // meta["BLOCK"],)


@triton.jit
def cells(BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return at, at < 96


@tuned([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 128}, num_warps=1), *BLOCKS], cache_results=True)
@triton.jit
def copy(y, x, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 16)
    at, inside = cells(BLOCK)
    tl.store(y + at, tl.load(x + at, inside), inside)


@triton.jit
def add_one(x, BLOCK: tl.constexpr):
    at, inside = cells(BLOCK)
    tl.store(x + at, tl.load(x + at, inside) + 1, inside)


@tuned()
@triton.jit
def increment(x, BLOCK: tl.constexpr):
    add_one(x, BLOCK)


@tuned()
@triton.jit
def increment_by_table(table, BLOCK: tl.constexpr):
    add_one(tl.load(table).to(tl.pointer_type(tl.float32)), BLOCK)


@tuned(restore_value=["x"])
@triton.jit
def increment_restored(x, BLOCK: tl.constexpr):
    add_one(x, BLOCK)


@tuned()
@triton.jit
def clamp(x, BLOCK: tl.constexpr):
    at, inside = cells(BLOCK)
    tl.store(x + at, tl.maximum(tl.load(x + at, inside), 0), inside)


@triton.jit
def block_sum(x, BLOCK: tl.constexpr):
    at, inside = cells(BLOCK)
    return tl.sum(tl.load(x + at, inside, 0))


@tuned()
@triton.jit
def total(y, x, BLOCK: tl.constexpr):
    tl.atomic_add(y, block_sum(x, BLOCK), sem="relaxed")


@tuned(reset_to_zero=["y"])
@triton.jit
def total_reset(y, x, BLOCK: tl.constexpr):
    tl.atomic_add(y, block_sum(x, BLOCK), sem="relaxed")


@tuned()
@triton.jit
def partial_sums(y, x, BLOCK: tl.constexpr):
    tl.store(y + tl.program_id(0), block_sum(x, BLOCK))


@tuned()
@triton.jit
def first_block_only(y, x, BLOCK: tl.constexpr):
    tl.store(y, block_sum(x, BLOCK))


@tuned()
@triton.jit
def drops_the_tail(y, x, BLOCK: tl.constexpr):
    at, _ = cells(BLOCK)
    tl.store(y + at, tl.load(x + at))


@tuned()
@triton.jit
def unmasked(y, x, BLOCK: tl.constexpr):
    at, inside = cells(BLOCK)
    tl.store(y + at, tl.load(x + at), inside)


def launched(kernel, target, *more, blocks=grid):
    kernel[blocks](target, *more)
    return target.tolist()


values = np.arange(N) - 8
x, held = array(values), array(values)
seen = {
    "copy": launched(copy, Array(N), x),
    "winner": copy.best_config.kwargs,
    "increment": launched(increment, array(values)),
    "increment_restored": launched(increment_restored, array(values)),
    "clamp": launched(clamp, array(values)),
    "total": launched(total, array([0]), x),
    "total_reset": launched(total_reset, array([0]), x),
    "partial_sums": launched(partial_sums, array([0, 0, 0]), x),
}
launched(increment_by_table, array([held.data_ptr()], "int64"))
launched(first_block_only, Array(1), x, blocks=(1,))
launched(drops_the_tail, Array(N), x, blocks=rounded_down)
launched(unmasked, Array(N), x)
save(seen)
