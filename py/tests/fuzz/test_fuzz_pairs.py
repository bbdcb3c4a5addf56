"""Faults of the kinds that people make are found, at their line, and the mended kernels pass."""

import re
from pathlib import Path

import jax
import pytest

import kernvet
from kernvet.fuzz import reproducer
from kernvet.spec.settings import Settings

PAIRS = sorted((Path(__file__).parents[3] / "testdata/fuzz_pairs").glob("*.cu"))


def header_of(path):
    return dict(re.findall(r"^// (\w+): (.*)", path.read_text(), re.MULTILINE))


def declare(path, buggy):
    header = header_of(path)

    def kernel(entry, launch, **attributes):
        grid, block = map(int, header[launch].split(" x "))
        args = header["args"].split("; ")
        return kernvet.cuda_kernel(src=path, entry=entry, args=args, grid=[grid], block=[block], **attributes)

    assume = [header["assume"]] if "assume" in header else []
    reference = kernel("reference", "reference")
    return kernel(f"kernel<{str(buggy).lower()}>", "kernel", reference=reference, assume=assume)


@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.stem)
def test_the_fault_is_found(path):
    report = kernvet.fuzz(declare(path, buggy=True))
    assert report.verdict == "failed", report
    finding = report.findings[0]
    assert finding.kind == header_of(path)["finding"], report
    assert any(site.text.endswith("// here") for site in finding.sites), report


@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.stem)
def test_the_mended_kernel_passes(path):
    report = kernvet.fuzz(declare(path, buggy=False))
    assert report.verdict == "passed", report


def test_a_failure_shrinks_to_the_first_size_that_shows_it_and_replays(tmp_path):
    source = tmp_path / "tiles.cu"
    source.write_text("""
    __global__ void twice(float *y, const float *x, int n) {
      int last = n % 16 == 1 && n > 16 ? n - 1 : n;
      for (int i = threadIdx.x; i < n; i += 32) y[i] = i < last ? 2 * x[i] : x[i];
    }
    __global__ void plain(float *y, const float *x, int n) {
      for (int i = threadIdx.x; i < n; i += 32) y[i] = x[i] + x[i];
    }
    """)
    common = {"src": source, "args": ["y: out f32[n]", "x: in f32[n]", "count: s32 = n"], "grid": [1], "block": [32]}
    reference = kernvet.cuda_kernel(entry="plain", **common)
    kernel = kernvet.cuda_kernel(entry="twice", sizes={"n": "1..1025"}, reference=reference, **common)
    findings = kernvet.fuzz(kernel, out=tmp_path / "out").findings
    assert findings and {(each.message, *each.details[1:2]) for each in findings} == {
        ("y[16] is 1.0, expected 2.0", "input x = 1.0 everywhere")
    }
    source.unlink()
    _, again = reproducer.replay(Path(findings[0].reproducer), Settings())
    assert again.findings[0].message == findings[0].message


@pytest.mark.parametrize("check", ["fuzz", "equiv"])
def test_a_race_whose_value_goes_unused_fails_only_under_strict(tmp_path, check):
    (tmp_path / "k.cu").write_text("""
    __global__ void k(float *y, const float *x) {
      volatile __shared__ float cells[32];
      cells[threadIdx.x] = x[threadIdx.x];
      float first = cells[0];
      if (threadIdx.x == 0) *y = first;
    }
    """)
    args = ["y: out f32[1]", "x: in f32[32]"]
    kernel = kernvet.cuda_kernel(src=tmp_path / "k.cu", entry="k", args=args, grid=[1], block=[32])
    lenient, strict = (getattr(kernvet, check)(kernel, strict=strict) for strict in (False, True))
    assert lenient.ok and not lenient.warnings
    assert [finding.kind for finding in strict.findings] == ["race"]


def one_thread_a_cell(tmp_path, name, body, args, c_type="float"):
    parameters = ", ".join(f"{c_type} *{argument.partition(':')[0]}" for argument in args)
    source = tmp_path / f"{name}.cu"
    source.write_text(f"#include <cuda_bf16.h>\n__global__ void k({parameters}) {{ int i = threadIdx.x; {body} }}")
    return kernvet.cuda_kernel(src=source, entry="k", args=args, grid=[1], block=[8])


@pytest.mark.parametrize(
    ("types", "ours", "theirs"),
    [
        (("f32", "float"), "0.999f + (1 - 0.999f) * x[i] * x[i]", "0.999f + 0.001f * x[i] * x[i]"),
        (("bf16", "__nv_bfloat16"), "expf(float(x[i]) * 0.3f)", "expf(float(x[i] * __nv_bfloat16(0.3f)))"),
    ],
    ids=["decay rate", "short constant"],
)
def test_a_constant_may_be_rounded_before_or_after_its_use(tmp_path, types, ours, theirs):
    args = [f"y: out {types[0]}[8]", f"x: in {types[0]}[8]"]
    kernel, reference = (
        one_thread_a_cell(tmp_path, name, f"y[i] = {value};", args, types[1])
        for name, value in (("kernel", ours), ("reference", theirs))
    )
    assert kernvet.fuzz(kernel, reference).verdict == "passed"


@pytest.mark.parametrize(
    ("step", "verdict"),
    [
        ("sum += float(__nv_bfloat16(weight)) * value", "passed"),
        ("sum = __nv_bfloat16(sum + weight * value)", "failed"),
    ],
)
def test_factors_may_be_rounded_to_the_outputs_type_but_not_sums(tmp_path, step, verdict):
    loop = f"for (int j = 0; j < 96; ++j) {{ float weight = (j + 3) / 7.f, value = x[96 * i + j]; {step}; }}"
    args = ["y: out bf16[8]", "x: in bf16[8, 96]"]
    kernel = one_thread_a_cell(tmp_path, "k", f"float sum = 0; {loop} y[i] = sum;", args, "__nv_bfloat16")
    report = kernvet.fuzz(kernel, lambda x: x.astype("float32") @ ((jax.numpy.arange(96) + 3) / 7))
    assert report.verdict == verdict, report


def test_an_epsilon_in_a_long_sum_shows_where_one_term_outweighs_the_rest(tmp_path):
    top = "float top = x[0], sum = 5e-6f; for (int j = 0; j < 96; ++j) top = fmaxf(top, x[j]);"
    body = f"{top} for (int j = 0; j < 96; ++j) sum += __expf(x[j] - top); y[i] = sum;"
    kernel = one_thread_a_cell(tmp_path, "k", body, ["y: out f32[8]", "x: in f32[96]"])
    assert kernvet.fuzz(kernel, lambda x: jax.numpy.exp(x - x.max()).sum().repeat(8)).verdict == "failed"


def test_zeros_of_both_signs_are_no_reason_to_fail(tmp_path):
    body = "int r = 0; for (int j = 0; j < 8; ++j) r += x[j] > x[i] || (x[j] == x[i] && j < i); y[r] = i;"
    kernel = one_thread_a_cell(tmp_path, "rank", body, ["y: out f32[8]", "x: in f32[8]"])
    assert kernvet.fuzz(kernel, lambda x: jax.lax.top_k(x, 8)[1].astype(x.dtype)).verdict == "passed"


def test_a_fault_on_nan_alone_is_a_warning(tmp_path):
    body = "int r = 0; for (int j = 0; j < 8; ++j) r += x[j] < x[i] || (x[j] == x[i] && j < i); y[r] = x[i];"
    report = kernvet.fuzz(one_thread_a_cell(tmp_path, "rank", body, ["y: out f32[8]", "x: in f32[8]"]))
    assert report.verdict == "passed" and "unwritten_output" in [warning.kind for warning in report.warnings]
