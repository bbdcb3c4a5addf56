"""The public functions, with real compilers and checks behind them."""

from pathlib import Path

import numpy as np
import pytest

import kernvet

DATA = Path(__file__).parents[3] / "testdata" / "api"
X = np.arange(40, dtype=np.float32)


def reverse(entry, **attributes):
    args = ["y: out f32[n]", "x: in f32[n]", "scale: f32", "n: s32 = n"]
    return kernvet.cuda_kernel(DATA / "reverse.cu", entry, args, grid=1, block=128, sizes={"n": [3, 100]}, **attributes)


def test_run_infers_sizes_and_takes_strided_arrays():
    outputs = kernvet.run(reverse("right"), {"x": X[::2], "scale": 2})
    assert list(outputs) == ["y"]
    np.testing.assert_array_equal(outputs["y"], 2 * X[::2][::-1], strict=True)


def test_run_in_the_other_languages():
    clamp = kernvet.cc_kernel(DATA / "clamp.c", "clamp", ["y: out s32[n]", "x: in s32[n]", "n: s32 = n"])
    doubled = kernvet.jax_kernel(lambda x: 2 * x, args=["y: out T[n]", "x: in T[n]"])
    x = np.int32([-5, 7, 300])
    assert kernvet.run(clamp, {"x": x})["y"].tolist() == [0, 7, 255]
    assert kernvet.run(doubled, {"x": x})["y"].tolist() == [-10, 14, 600]
    assert kernvet.run(kernvet.hlo_module(DATA / "negate.hlo"), {"in0": [1, 2, 3]})["out0"].tolist() == [-1, -2, -3]


def test_run_raises_a_fault_with_its_findings():
    with pytest.raises(kernvet.KernelFault, match=r"(?s)race.*reverse.cu:14.*tile\[i\] = x\[i\]") as caught:
        kernvet.run(reverse("racy"), {"x": X, "scale": 1})
    assert "race" in {finding.kind for finding in caught.value.findings}


@pytest.mark.parametrize(
    ("inputs", "sizes", "message"),
    [
        ({"x": X.astype(np.float64), "scale": 1}, None, r'x.astype\("float32"\)'),
        ({"x": X.reshape(4, 10), "scale": 1}, None, r"shape \[4, 10\]"),
        ({"x": X, "scale": 1}, {"n": 5}, r"shape \[40\], but \[5\]"),
        ({"x": X, "scale": 1, "n": 7}, None, "declared to be 40"),
        ({"x": X, "scael": 1}, None, "Did you mean `scale`"),
        ({"x": X}, None, "scale: this input is missing"),
        ({"x": "text", "scale": 1}, None, "not an array"),
        ([X], None, "expected a dict"),
    ],
)
def test_run_checks_its_inputs(inputs, sizes, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.run(reverse("right"), inputs, sizes=sizes)


def test_equiv_takes_a_plain_function():
    assert kernvet.equiv(reverse("right"), reference=lambda x, scale: scale * x[::-1]).verdict == "proved"
    report = kernvet.equiv(reverse("right"), reference=lambda x, scale: scale * x)
    assert (report.verdict, report.findings[0].kind) == ("failed", "wrong_value")


def test_equiv_with_no_reference_is_about_safety():
    assert kernvet.equiv(reverse("right")).verdict == "safe"


def test_fuzz_passes_the_right_kernel_and_a_known_race_only_where_it_is_declared():
    reference = kernvet.jax_kernel(DATA / "reverse.py", "reverse")
    assert kernvet.fuzz(reverse("right", reference=reference)).verdict == "passed"
    for line, ok in ((14, True), (6, False)):
        known = {f"fuzz: race at reverse.cu:{line}": "why", "fuzz: uninitialized_read flaky": "the same fault"}
        assert kernvet.fuzz(reverse("racy", reference=reference, known_findings=known)).ok == ok
