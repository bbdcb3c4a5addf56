import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait


@triton.jit
def narrow_product(y, stride):
    tl.store(y + tl.program_id(0), (tl.program_id(0) * stride).to(tl.int64))


@triton.jit
def wide_product(y, stride):
    tl.store(y + tl.program_id(0), tl.program_id(0).to(tl.int64) * stride)


@triton.jit
def annotated_product(y, stride: tl.int64):
    tl.store(y + tl.program_id(0), tl.program_id(0) * stride)


@triton.jit
def product_in_a_tuple(y, p):
    tl.store(y + tl.program_id(0), (tl.program_id(0) * p.stride).to(tl.int64))


@triton.jit
def bytes_times(y, x, factor):
    tl.store(y, (tl.load(x) * factor + 100).to(tl.int32))


@triton.jit
def asks_for_the_type(y, stride):
    tl.store(y + tl.program_id(0), tl.program_id(0).to(stride.dtype).to(tl.int64) * stride)  # fails for 1


@triton.jit
def unless_ignored(y, x, label, ignored):
    i = tl.arange(0, 4)
    tl.store(y + i, tl.where(tl.load(label + i) == ignored, 0.0, tl.exp(tl.load(x + i))))


@triton.jit
def asserts(y, x):
    tl.device_assert(tl.load(x) != 7, "seven")
    tl.store(y, tl.load(x) * 65536)


@triton.jit
def doubles(y, x, WAITS: tl.constexpr):
    if WAITS == "first":
        gdc_wait()
    value = tl.load(x)  # too early
    if WAITS == "late":
        gdc_wait()
    tl.store(y, 2 * value)


@triton.jit
def by_assembly(y, x):
    tl.store(y, tl.inline_asm_elementwise("tanh.approx.bf16 $0, $1;", "=h,h", [tl.load(x)], tl.bfloat16, True, 1))
