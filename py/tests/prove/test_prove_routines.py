"""libdevice's routines in ready-made PTX: all that the compiler emits is recognised, and nothing that was altered."""

import re
from collections import Counter

import numpy as np
import pytest

import kernvet
from kernvet import frontends, ptx
from kernvet.frontends.ptx.routines import with_markers
from kernvet.spec.sizes import cases
from support.recordings import H200, launch

# Code around the routines, and the markers that it must come to.
SINGLE = {
    "r = 1 / (1 + expf(-x));": "exp",
    "r = y - expf(x * y);": "exp",
    "float e = expf(x); r = (e + y) / (e + 2);": "exp",
    "r = -logf(y);": "log",
    "r = 3 * log2f(y) + log10f(y + 2);": "log2 log",
    "r = x > 20 ? x : log1pf(expf(x));": "log1p exp",
    "r = 0; for (int k = 0; k < n; k++) r = tanhf(r + x);": "tanh",
    "r = x < 0 ? expm1f(x) : erff(x) * y;": "expm1 erf",
    "float s, c; sincosf(x, &s, &c); r = s * y + c;": "sin cos",
    "r = cosf(x); if (y > 1) r += sinf(x);": "cos sin",
    "r = powf(y, x);": "pow",
    "r = powf(x, 3.f) + powf(y, -0.75f);": "pow pow",
    "r = tanf(x) + atanf(y);": "tan atan",
    "r = atan2f(x, y);": "atan2",
    "r = sinhf(x) - coshf(y) + erfcf(x);": "sinh cosh erfc",
}
DOUBLE = {"r = exp(x) + log(y);": "exp log", "r = tanh(x) * erf(y);": "tanh erf"}


def compiled(tmp_path, body, real="float", dtype="f32", copts=()):
    source = tmp_path / "k.cu"
    source.write_text(
        f'extern "C" __global__ void k({real}* out, const {real}* xs, const {real}* ys, int n) {{\n'
        f"{real} x = xs[threadIdx.x], y = ys[threadIdx.x], r;\n{body}\nout[threadIdx.x] = r; }}"
    )
    args = [f"out: out {dtype}[64]", f"xs: in {dtype}[64]", f"ys: in {dtype}[64]", "n: s32 = 3"]
    kernel = kernvet.cuda_kernel(src=source, entry="k", args=args, grid=1, block=64, copts=list(copts))
    return frontends.load(kernel, cases(kernel)[0])


def markers(module, entry):
    return Counter(each.modifiers[0] for each in module.instructions(entry) if each.opcode == "kernvet")


def check(program, expected):
    entry = program.entry
    marked = with_markers(program.module, entry)
    assert set(markers(marked, entry)) == set(expected.split())
    assert not any(each.opcode in ("ex2", "rcp") and "approx" in each.modifiers for each in marked.instructions(entry))
    rng, dtype = np.random.default_rng(0), program.case.inputs[0].dtype
    inputs = {"xs": rng.normal(0, 1, 64).astype(dtype), "ys": rng.uniform(0.1, 3, 64).astype(dtype)}
    before, after = (launch(module, entry, program.case, inputs).outputs["out"] for module in (program.module, marked))
    np.testing.assert_allclose(after, before, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("body", SINGLE)
def test_single_precision(body, tmp_path):
    check(compiled(tmp_path, body), SINGLE[body])


@pytest.mark.parametrize("body", DOUBLE)
def test_double_precision(body, tmp_path):
    check(compiled(tmp_path, body, "double", "f64"), DOUBLE[body])


def test_with_subnormals_flushed(tmp_path):
    check(compiled(tmp_path, "r = expf(x) * logf(y) + sinf(y);", copts=["--ftz=true"]), "exp log sin")


def test_the_select_for_zero_goes_with_its_logarithm(tmp_path):
    program = compiled(tmp_path, "r = 3 * logf(y);")
    marked, entry = with_markers(program.module, program.entry), program.entry
    assert not any(each.opcode == "selp" for each in marked.instructions(entry))


def test_a_kernel_with_local_memory_of_its_own_keeps_its_sine(tmp_path):
    body = "float t[9]; for (int k = 0; k < 9; k++) t[k] = xs[k]; r = sinf(x) + t[n];"
    program = compiled(tmp_path, body)
    assert with_markers(program.module, program.entry) is program.module


RARE_TEST = "setp.eq.f32 %p1, %f13, 0f3F400000; selp.f32 %f13, %f6, %f13, %p1;"
ALTERED = {
    "a coefficient": ("nvcc_gelu_erf", r"0f3E235519", "0f3E235619"),
    "a threshold": ("nvcc_gelu_erf", r"(setp.ge.f32.*)0f3F8060FE", r"\g<1>0f3F8060FF"),
    "an operand": ("nvcc_gelu_erf", r"(copysign.f32\s+%f30,) %f2", r"\1 %f6"),
    "a test that no sample passes": ("nvcc_gelu_erf", r"(?=selp.f32\s+%f14)", RARE_TEST),
    "one value": ("nvcc_gelu_erf", r"(?=neg.f32)", "setp.eq.f32 %p1, %f2, 0f3E9A5000; @%p1 mov.f32 %f21, %f2;"),
    "the table for large angles": ("nvcc_rotary", r"78, 110, 131", "78, 111, 131"),
    "the reduction of large angles": ("nvcc_rotary", r"(shr.u32\s+%r90, %r106,) 30", r"\1 29"),
}


@pytest.mark.parametrize("name", ALTERED)
def test_an_altered_routine_is_not_recognised(name):
    kernel, pattern, replacement = ALTERED[name]
    text, count = re.subn(pattern, replacement, (H200 / "kernels" / kernel / "kernel.ptx").read_text(), count=1)
    entry = kernel.removeprefix("nvcc_")
    assert count == 1
    assert not markers(with_markers(ptx.parse(text, "altered.ptx"), entry), entry)
