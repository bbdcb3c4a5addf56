"""Gluon for Blackwell: a product by a pair of blocks, and a copy through tensor memory."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor


@gluon.jit
def _store(c, held):
    values = held.load()
    rows = gl.arange(0, held.shape[0], gl.SliceLayout(1, values.type.layout))
    columns = gl.arange(0, held.shape[1], gl.SliceLayout(0, values.type.layout))
    gl.store(c + rows[:, None] * held.shape[1] + columns[None, :], values)


@gluon.jit
def _product(c, a, b, SUMS: gl.constexpr, SKIPPED_WAIT: gl.constexpr):
    left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    loaded, done = mbarrier.allocate_mbarrier(two_ctas=True), mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, 1)
    mbarrier.init(done, 1)
    mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
    tma.async_load(a, [0, 0], loaded, left)
    tma.async_load(b, [0, 0], loaded, right)
    if SKIPPED_WAIT != "loaded":
        mbarrier.wait(loaded, 0)
    sums = blackwell.allocate_tensor_memory(gl.float32, [a.block_shape[0], b.block_shape[1]], SUMS)
    blackwell.tcgen05_mma(left, right, sums, use_acc=False, mbarriers=[done])
    if SKIPPED_WAIT != "done":
        mbarrier.wait(done, 0)
    _store(c, sums)


@gluon.jit
def _copy(y, x, WAITS: gl.constexpr):
    tile = gl.allocate_shared_memory(x.dtype, x.block_shape, x.layout)
    held = blackwell.allocate_tensor_memory(x.dtype, x.block_shape, blackwell.TensorMemoryLayout(x.block_shape, 1))
    barrier = mbarrier.allocate_mbarrier()
    mbarrier.init(barrier, 1)
    mbarrier.expect(barrier, x.nbytes_per_cta)
    tma.async_load(x, [0, 0], barrier, tile)
    mbarrier.wait(barrier, 0)
    blackwell.tcgen05_copy(tile, held)
    blackwell.tcgen05_commit(barrier)
    if WAITS:
        mbarrier.wait(barrier, 1)
    _store(y, held)


def _described(x, dtype, split=None):
    layout = gl.NVMMASharedLayout.get_default_for(list(x.shape), dtype, cga_layout=split)
    return TensorDescriptor.from_tensor(x, list(x.shape), layout)


def product(a, b, skipped_wait=""):
    (m, _), (_, n) = a.shape, b.shape
    by_rows, by_columns = [[1, 0]], [[0, 1]]
    sums = blackwell.TensorMemoryLayout((m // 2, n), 1, cga_layout=by_rows, two_ctas=True)
    c = torch.empty(m, n, device=a.device)
    factors = _described(a, gl.float16, by_rows), _described(b, gl.float16, by_columns)
    _product[(1,)](c, *factors, sums, skipped_wait, num_ctas=2)
    return c


def before_the_loads_land(a, b):
    return product(a, b, skipped_wait="loaded")


def read_too_early(a, b):
    return product(a, b, skipped_wait="done")


def plain(a, b):
    return a.float() @ b.float()


def copy(x, waits=True):
    y = torch.empty_like(x)
    _copy[(1,)](y, _described(x, gl.float32), waits)
    return y


def copy_read_too_early(x):
    return copy(x, waits=False)
