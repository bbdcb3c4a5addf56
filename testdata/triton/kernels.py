import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def scale(y, x, n, factor, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, factor * tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def _greatest(x, i):
    return tl.max(tl.load(x + i))  # out of bounds


@triton.jit
def unmasked_in_helper(y, x):
    tl.store(y, _greatest(x, tl.arange(0, 32)))


@triton.jit
def dot(y, a, b):
    i = tl.arange(0, 128)
    tl.store(y, tl.sum(tl.load(a + i) * tl.load(b + i)))


@triton.jit
def activate(y, x, bias, KIND: tl.constexpr, NEGATE: tl.constexpr, THROUGH: tl.constexpr):
    i = tl.arange(0, 32)
    value = tl.load(x + i).to(THROUGH).to(tl.float32)
    if bias is not None:
        value += tl.load(bias + i)
    if KIND == "softplus":
        value = tl.log(1 + tl.exp(value))
    elif KIND == "tanh":
        value = libdevice.tanh(value)
    tl.store(y + i, -value if NEGATE is True else value)


@triton.jit
def row_offset(y, stride):
    tl.store(y + tl.program_id(0), (tl.program_id(0) * stride).to(tl.int64))


def _no_larger_than_needed(configs, named_args, **keywords):
    return [config for config in configs if config.kwargs["BLOCK"] < 2 * named_args["n"]]


@triton.autotune(
    [triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, num_warps=2)],
    key=["n"],
    prune_configs_by={"early_config_prune": _no_larger_than_needed},
)
@triton.heuristics({"EVEN": lambda args: args["n"] % 32 == 0})
@triton.heuristics({"PROGRAMS": lambda args: triton.cdiv(args["x"].numel(), args["BLOCK"])})
@triton.jit
def even_for_one_config(y, x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr, PROGRAMS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=None if EVEN else i < n), mask=i < n)


@triton.jit
def tile_by_descriptor(y, x, rows):
    source = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [8, 16])
    target = tl.make_tensor_descriptor(y, [rows, 16], [16, 1], [8, 16])
    target.store([8 * tl.program_id(0), 0], 2 * source.load([8 * tl.program_id(0), 0]))


@triton.jit
def tile_by_host_descriptor(y, x):
    y.store([8 * tl.program_id(0), 0], 2 * x.load([8 * tl.program_id(0), 0]))


@triton.jit
def strided_sum(y, pair, layout):
    cells = tl.arange(0, 4)
    tl.store(y + cells, tl.load(pair[0] + cells * layout.first) + layout.scale * tl.load(pair[1] + cells * layout[1]))


def launcher(y, x):
    scale[(1,)](y, x, 1, 1.0)
