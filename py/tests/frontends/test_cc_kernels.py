"""C and C++ kernels, from the declaration to the verdict."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet.executors.native import judge

DATA = Path(__file__).parents[3] / "testdata" / "c"
FAULTY = (DATA / "faulty.c").read_text()


def declare(src, entry, dtype="f32", n=5, **attributes):
    attributes.setdefault("args", [f"y: out {dtype}[n]", f"x: in {dtype}[n]", "count: s32 = n"])
    return kernvet.cc_kernel(src=DATA / src, entry=entry, sizes={"n": [n]}, **attributes)


def fault_in(entry):
    """The kind that a comment in the function names, and its line."""
    comment = re.compile(r"// (\w+)$", re.MULTILINE).search(FAULTY, FAULTY.index(f"KERNEL({entry})"))
    return comment[1], FAULTY.count("\n", 0, comment.start()) + 1


@pytest.mark.parametrize(
    ("src", "entry", "dtype", "reference"),
    [
        ("correct.c", "softmax", "f32", lambda x: jax.nn.softmax(x)),
        ("correct.c", "library", "f64", lambda x: jnp.tanh(x) + jnp.sqrt(abs(x)) + jnp.log1p(x * x) + jnp.floor(x)),
        ("correct.c", "reversed_on_the_heap", "f32", lambda x: x[::-1]),
        ("correct.c", "reversed_on_the_stack", "f32", lambda x: x[::-1]),
        ("templates.cc", "ops::running_sum", "f32", lambda x: jnp.cumsum(x)),
        ("intrinsics.c", "doubled", "f32", lambda x: 2 * x),
        ("intrinsics.c", "rectified", "f32", lambda x: jnp.maximum(x, 0)),
    ],
)
def test_proved_equal_to_jax(src, entry, dtype, reference):
    report = kernvet.equiv(declare(src, entry, dtype), reference)
    assert report.verdict == "proved", str(report)


def each_cell(tmp_path, value, dtype, **attributes):
    word = {"f32": "float", "u32": "unsigned"}[dtype]
    (tmp_path / "k.c").write_text(
        f"#include <math.h>\nvoid k({word} *y, {word} *x, int n) {{ for (int i = 0; i < n; ++i) y[i] = {value}; }}"
    )
    return declare(tmp_path / "k.c", "k", dtype, n=2, **attributes)


def test_libm_beyond_the_interpreters_own(tmp_path):
    value = "hypotf(x[i], 2) + fdimf(x[i], 1) + log10f(x[i]) + ldexpf(x[i], i) + lrintf(x[i]) + lround(x[i])"
    kernel = each_cell(tmp_path, value, "f32", assume=["0.5 <= x <= 100"])

    def reference(x):
        smooth = jnp.sqrt(x * x + 4) + jnp.maximum(x - 1, 0) + jnp.log(x) / np.log(10) + x * np.array([1, 2])
        return smooth + jnp.rint(x) + jax.lax.round(x)

    assert kernvet.equiv(kernel, reference).verdict == "proved"


@pytest.mark.parametrize(
    ("value", "reference", "kind"),
    [
        ("7u << (x[i] == 77777 ? x[1 - i] : 1)", lambda x: 7 << jnp.where(x == 77777, x[::-1], 1), "wrong_value"),
        ("7u / (x[i] * 3 + 5)", lambda x: 7 // (x * 3 + 5), "crash"),
    ],
)
def test_shifts_and_divisions_are_proved_as_x86_runs_them(tmp_path, value, reference, kind):
    report = kernvet.equiv(each_cell(tmp_path, value, "u32", copts=["-fno-sanitize=undefined"]), reference)
    assert [finding.kind for finding in report.findings] == [kind], str(report)


def test_horizontal_adds_stay_within_their_halves():
    kernel = declare("intrinsics.c", "pair_sums", args=["y: out f32[8]", "x: in f32[16]", "count: s32 = 16"])
    report = kernvet.equiv(kernel, lambda x: x.reshape(2, 2, 2, 2).sum(3).transpose(1, 0, 2))
    assert report.verdict == "proved", str(report)


def test_fuzzing_passes_a_kernel_that_calls_libm():
    report = kernvet.fuzz(declare("correct.c", "softmax"), lambda x: jax.nn.softmax(x))
    assert report.verdict == "passed", str(report)


def test_proved_equal_to_c_through_a_table():
    table, builtin = (declare("correct.c", entry, "u8") for entry in ("bits_by_table", "bits_by_builtin"))
    assert kernvet.equiv(table, builtin).verdict == "proved"


def test_a_template_is_instantiated_at_each_size():
    kernel = declare("templates.cc", "ops::normalize<float, n>", args=["y: out f32[n]", "x: in f32[n]"])
    report = kernvet.equiv(kernel, lambda x: x / jnp.sqrt(1 + x @ x))
    assert report.verdict == "proved", str(report)


def test_structs_are_passed_in_registers_and_in_memory():
    args = [
        "line: {slope: f32, count: s32 = n, intercept: f64 = 0.25}",
        "buffers: {x: in f32[n] strides(2), y: out f32[n], stride: s64 = 2}",
    ]
    kernel = declare("correct.c", "affine", args=args)
    outputs = kernvet.run(kernel, {"line.slope": np.float32(3), "buffers.x": np.arange(5, dtype=np.float32)})
    assert outputs["buffers.y"].tolist() == [0.25, 3.25, 6.25, 9.25, 12.25]
    assert kernvet.equiv(kernel).verdict == "safe"


def test_assembly_is_fuzzed_but_not_proved():
    kernel, plain = (declare("intrinsics.c", entry) for entry in ("doubled_by_assembly", "doubled_plainly"))
    assert kernvet.fuzz(kernel, plain).verdict == "passed"
    report = kernvet.equiv(kernel, plain)
    assert report.verdict == "unsupported"
    assert "intrinsics.c:14: inline assembly" in report.reason


@pytest.mark.parametrize("entry", re.findall(r"^KERNEL\((\w+)\) {(?! EACH)", FAULTY, re.MULTILINE))
def test_each_fault_is_found_on_its_line(entry, monkeypatch):
    monkeypatch.setattr(judge, "_ENDLESS_SECONDS", 1.0)
    report = kernvet.equiv(declare("faulty.c", entry), declare("faulty.c", "copy"))
    assert report.verdict == "failed", str(report)
    kind, line = fault_in(entry)
    assert report.findings[0].kind == kind, str(report)
    assert line in [site.line for site in report.findings[0].sites], str(report)


def test_an_uncaught_exception_is_a_crash_on_the_users_line():
    with pytest.raises(kernvet.KernelFault, match="uncaught exception") as caught:
        kernvet.run(declare("templates.cc", "ops::checked"), {"x": np.ones(5, np.float32)})
    assert caught.value.findings[0].sites[0].line == 22


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void f(float *y) {\n  y[0] = 1\n}\n", r"k\.c:2: expected ';'"),
        ("void f(float *y) {\n  y[0] = 1;\n", r"k\.c.*expected '}'"),
        ("void g(float *y) {}\n", r"(?s)no function.*`f`.*\bg\b"),
        ("void f(float *y);\n", "no function"),
        ("void f(float *y, int n) {}\n", r"(?s)k\.c:1: `args` lists 1, but `f` takes 2.*f\(float \*, int\)"),
        ("void f(double *y) {}\n", r"`y` is an `out` buffer of f32, but the function takes double \*"),
        ("void f(const float *y) {}\n", r"takes const float \*"),
        ('#include "gone.h"\n', r"(?s)k\.c:1: 'gone\.h' file not found.*hdrs"),
        ("float g(void);\nvoid f(float *y) { *y = g(); }\n", "`g` is used but not defined"),
    ],
)
def test_bad_input_names_the_place(tmp_path, text, message):
    (tmp_path / "k.c").write_text(text)
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.fuzz(kernvet.cc_kernel(src=tmp_path / "k.c", entry="f", args=["y: out f32[1]"]))


def test_an_overloaded_name_lists_its_candidates():
    with pytest.raises(kernvet.InputError, match="_ZN3ops5twiceEPfPKfi"):
        kernvet.fuzz(declare("templates.cc", "ops::twice"))
    outputs = kernvet.run(declare("templates.cc", "_ZN3ops5twiceEPfPKfi"), {"x": np.ones(5, np.float32)})
    assert outputs["y"].tolist() == [2] * 5
