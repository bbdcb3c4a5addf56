"""ptxas may fuse a `mul` with an `add` or `sub` unless one of them names its rounding."""

import numpy as np
import pytest

import kernvet
from kernvet import executors, frontends
from kernvet.support.deadlines import Deadline

# The square of A is 1 + 2^-11 + 2^-24, whose last term is lost when it is rounded to B.
A, B, LOST = 1 + 2**-12, 1 + 2**-11, 2**-24
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u64 y, .param .u64 x) {
.reg .b64 at; .reg .f32 a, b, p, q, r; .reg .pred no; .reg .b16 h, g; .reg .b32 hh, gg;
ld.param.u64 at, [x]; ld.global.v2.f32 {a, b}, [at]; setp.eq.f32 no, a, b;
%s
ld.param.u64 at, [y]; st.global.f32 [at], r;
}
"""
# The results as written, and then under each variant.
BODIES = {
    "product first": ("mul.f32 p, a, a; sub.f32 r, p, b;", [0, LOST]),
    "product second": ("mul.f32 p, a, a; sub.f32 r, b, p;", [0, -LOST]),
    "two products": ("mul.f32 p, a, a; mul.f32 q, a, a; sub.f32 r, p, q;", [0, LOST, -LOST]),
    "negated copy": ("mul.f32 p, a, a; mov.b32 q, p; neg.f32 q, q; add.f32 r, q, b;", [0, -LOST]),
    "factor written again": ("mul.f32 a, a, a; sub.f32 r, a, b;", [0, LOST]),
    "past a label": ("mul.f32 p, a, a; @no bra on; on: sub.f32 r, p, b;", [0, LOST]),
    "constant factor": ("mul.ftz.f32 p, a, 0f3F800800; sub.ftz.f32 r, p, b;", [0, LOST]),
    "halves": (
        "mov.b32 hh, 0x3C013C01; mul.f16x2 gg, hh, hh; mov.b32 hh, 0x3C023C02; sub.f16x2 gg, hh, gg;"
        "mov.b32 {h, g}, gg; cvt.f32.f16 r, h;",
        [0, -(2**-20)],
    ),
    "rounded product": ("mul.rn.f32 p, a, a; sub.f32 r, p, b;", [0]),
    "rounded sum": ("mul.f32 p, a, a; sub.rn.f32 r, p, b;", [0]),
    "clamped product": ("mul.sat.f32 p, a, a; sub.f32 r, p, b;", [1 - B]),
    "product on one path": ("mov.f32 p, b; @!no bra on; mul.f32 p, a, a; on: sub.f32 r, p, b;", [0]),
    "product under a guard": ("mov.f32 p, b; @no mul.f32 p, a, a; sub.f32 r, p, b;", [0]),
    "product overwritten": ("mul.f32 p, a, a; @!no mov.f32 p, b; sub.f32 r, p, b;", [0]),
}
ARGS = ["y: out f32[1]", "x: in f32[2]"]


def results(kernel):
    program, inputs = frontends.load(kernel, frontends.cases(kernel)[0]), {"x": np.float32([A, B])}
    runs = (executors.execute(program, inputs, Deadline(), variant=each) for each in executors.variants(program))
    return [run.outputs["y"].item() for run in runs]


@pytest.mark.parametrize(("body", "expected"), BODIES.values(), ids=BODIES)
def test_each_result_that_ptxas_may_give_is_a_variant(tmp_path, body, expected):
    (tmp_path / "k.ptx").write_text(KERNEL % body)
    assert results(kernvet.ptx_kernel(tmp_path / "k.ptx", "k", ARGS, grid=1, block=1)) == expected


def test_a_step_of_a_sequence_has_its_variants(tmp_path):
    (tmp_path / "k.ptx").write_text(KERNEL % BODIES["product first"][0])
    step = kernvet.ptx_kernel(tmp_path / "k.ptx", "k", ARGS, grid=1, block=1)
    assert results(kernvet.kernel_sequence(steps=[step], args=ARGS)) == [0, LOST]


@pytest.mark.parametrize(("square", "verdict"), [("v * v", "failed"), ("__fmul_rn(v, v)", "passed")])
def test_a_kernel_must_be_right_when_fused(tmp_path, square, verdict):
    (tmp_path / "k.cu").write_text(
        "__global__ void k(float *y, const float *x) {\n"
        "  __shared__ volatile float squares[32];\n"
        f"  float v = x[threadIdx.x], square = {square};\n"
        "  squares[threadIdx.x] = square;\n"
        "  y[threadIdx.x] = y[threadIdx.x + (square - squares[threadIdx.x] > 0) * 32];\n"
        "}\n"
    )
    kernel = kernvet.cuda_kernel(tmp_path / "k.cu", "k", ["y: inout f32[32]", "x: in f32[32]"], grid=1, block=32)
    report = kernvet.fuzz(kernel)
    assert report.verdict == verdict, str(report)
    assert ("fused_multiply_add" in str(report)) or verdict == "passed"
