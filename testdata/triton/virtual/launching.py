"""Arguments of every kind, hooks, and the errors of a launch."""

import numpy as np
import triton
import triton.language as tl
from arrays import Array, array, error_of, save
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def scalars(y, pair, raw, small: tl.int8, wide, flag, half: tl.float16, brain: tl.bfloat16, huge, nothing):
    x, step, scale = pair[0], pair[1][0], pair[1][1]
    tl.store(y, tl.load(x + step) * scale)
    tl.store(y + 1, tl.load(raw.to(tl.pointer_type(tl.float32))))
    tl.store(y + 2, small.to(tl.float32))
    tl.store(y + 3, (wide >> 32).to(tl.float32))
    tl.store(y + 4, flag.to(tl.float32))
    tl.store(y + 5, half.to(tl.float32))
    tl.store(y + 6, brain.to(tl.float32))
    tl.store(y + 7, huge)


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
@triton.jit
def double(y, x, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)


@triton.jit
def by_host_descriptor(y, x):
    y.store([tl.program_id(0) * 8, 0], x.load([tl.program_id(0) * 8, 0]) + 1)


@triton.jit
def by_own_descriptor(y, x):
    tile = tl.make_tensor_descriptor(x, [12, 16], [16, 1], [8, 16]).load([8, 0])
    tl.store(y, tl.sum(tile))


@triton.jit
def by_assembly(y):
    tl.store(y, tl.inline_asm_elementwise("no.such.op $0;", "=f", [], tl.float32, True, 1))


@triton.jit
def too_large(y, x):
    at = tl.arange(0, 256)[:, None] * 256 + tl.arange(0, 256)[None, :]
    tl.store(y + at, tl.gather(tl.load(x + at), at % 7, 0))


@triton.jit
def read_past(x):
    return tl.sum(tl.load(x + tl.arange(0, 256)))  # the stray read


@triton.jit
def stray(y, x):
    tl.store(y, read_past(x))


class OnTheHost:
    dtype, values = "float32", np.zeros(8, np.float32)

    def data_ptr(self):
        return self.values.ctypes.data


seen = {"target": triton.runtime.driver.active.get_current_target().arch}
x, y = array([1, 2, 3, 4, 5]), Array(8)
scalars[(1,)](y, (x, (2, 0.5)), x.data_ptr() + 4, -3, 7 << 32, True, 1.5, 1.00390625 + 2**-9, -1e300, None)
seen["scalars"] = [str(each) for each in y.tolist()]

y = Array(5)
entered = []
triton.knobs.runtime.launch_enter_hook.add(lambda about: entered.append(about.get()["name"]))
compiled = double[(1,)](y, x, 5)
compiled[1, 1, 1](x, y, 5, 8)
double[(0,)](x, y, 5)
seen["doubled twice"], seen["hooks"] = x.tolist(), entered[:]
seen["registers"] = [compiled.n_regs, compiled.n_spills]
seen["bench"] = triton.testing.do_bench(lambda: double[(1,)](y, x, 5), quantiles=[0.5, 0.2])

rows, result = array(np.arange(12 * 16)), Array(12 * 16)
by_host_descriptor[(2,)](*(TensorDescriptor(each, [12, 16], [16, 1], [8, 16]) for each in (result, rows)))
seen["host descriptor"] = result.tolist()
seen["no allocator"] = error_of(lambda: by_own_descriptor[(1,)](y, rows))
triton.set_allocator(lambda size, alignment, stream: Array(size, "int8"))
by_own_descriptor[(1,)](y, rows)
seen["own descriptor"] = y.tolist()[0]

seen["host memory"] = error_of(lambda: double[(1,)](y, OnTheHost(), 5))
seen["tall grid"] = error_of(lambda: double[1, 65536](y, x, 5))
seen["assembly"] = error_of(lambda: by_assembly[(1,)](y))
seen["shared memory"] = error_of(lambda: too_large[(1,)](y, x, num_warps=32))
stray[(1,)](y, array(range(10), "float16"), num_warps=1)  # the stray launch
save(seen)
