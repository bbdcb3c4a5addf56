"""The code that is checked is the code that a launch with those values and options would get."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from triton._C.libtriton import native_specialize_impl
from triton.backends.compiler import BaseBackend

import kernvet
from kernvet import frontends
from kernvet.frontends.scalar_classes import class_of
from kernvet.spec import dtypes

SOURCE = Path(__file__).parents[3] / "testdata" / "triton" / "launches.py"
ONE_WORD = ["y: out s32[1]", "x: in s32[1]"]


def products(entry, dtype="s64", **attributes):
    return kernvet.triton_kernel(SOURCE, entry, ["y: out s64[4]", f"stride: {dtype}"], grid=4, **attributes)


def multiples(stride):
    return jnp.arange(4, dtype=jnp.int64) * stride.astype(jnp.int64)


def line_with(comment):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if comment in text)


@pytest.mark.parametrize("name", ["s8", "u8", "s16", "s32", "u32", "s64", "u64"])
def test_triton_treats_each_value_like_the_example_of_its_class(name):
    dtype = dtypes.BY_NAME[name]
    values = {sign * 2**bits + step for bits in range(65) for sign in (1, -1) for step in (-16, -1, 0, 1, 16)}
    for value in (each for each in values if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max):
        pair = (value, class_of(value, dtype).example)
        assert len({native_specialize_impl(BaseBackend, each, False, True, True) for each in pair}) == 1, value


def test_a_run_gets_the_build_for_its_values():
    kernel = products("narrow_product")
    lasts = [kernvet.run(kernel, {"stride": stride})["y"][3] for stride in (1, 2**30, 2**31, -(2**31) - 1)]
    assert lasts == [3, -(2**30), 3 * 2**31, -3 * 2**31 - 3]


@pytest.mark.parametrize(
    ("entry", "dtype", "assume", "verdict"),
    [
        ("narrow_product", "s64", [], "failed"),
        ("narrow_product", "u32", [], "failed"),
        ("narrow_product", "s64", ["stride % 16 == 0", "stride > 0"], "failed"),
        ("narrow_product", "s64", ["0 <= stride < 2**29"], "proved"),
        ("narrow_product", "s64", ["stride >= 2**31"], "proved"),
        ("wide_product", "s64", [], "proved"),
        ("wide_product", "u64", [], "proved"),
        ("asks_for_the_type", "s32", ["stride > 1"], "proved"),
    ],
)
def test_a_proof_covers_each_class_that_is_allowed(entry, dtype, assume, verdict):
    report = kernvet.equiv(products(entry, dtype, assume=assume), multiples)
    assert report.verdict == verdict, str(report)
    assert [each.kind for each in report.findings] == ["wrong_value"] * (verdict == "failed")


@pytest.mark.parametrize(("entry", "verdict"), [("narrow_product", "failed"), ("wide_product", "passed")])
def test_fuzzing_draws_values_that_overflow_only_when_narrowed(entry, verdict):
    assert kernvet.fuzz(products(entry), multiples).verdict == verdict


@pytest.mark.parametrize("assume", [[], ["0 <= stride <= 1"], ["stride >= 2**31"]])
def test_one_build_is_laid_out_for_all_the_values_drawn(assume):
    report = kernvet.layout(products("wide_product", assume=assume))
    assert report.ok, str(report)


def test_an_annotation_keeps_a_parameter_wide():
    assert kernvet.equiv(products("annotated_product"), multiples).verdict == "proved"


def test_in_a_tuple_a_step_and_a_reference():
    args = ["y: out s64[4]", "p: {stride: s64}"]
    in_a_tuple = kernvet.triton_kernel(SOURCE, "product_in_a_tuple", args, grid=4)
    assert kernvet.equiv(in_a_tuple, lambda p: multiples(p["stride"])).verdict == "failed"
    for entry, verdict in (("narrow_product", "failed"), ("wide_product", "proved")):
        steps = [{"kernel": products(entry), "bind": {"stride": "step"}}]
        sequence = kernvet.kernel_sequence(steps=steps, args=["y: out s64[4]", "step: s64"])
        assert kernvet.equiv(sequence, lambda step: multiples(step)).verdict == verdict
        assert kernvet.equiv(products("annotated_product"), products(entry)).verdict == verdict


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])
def test_1_is_a_constant(check):
    (finding,) = check(products("asks_for_the_type", "s32"), multiples).findings
    assert (finding.kind, finding.sites[0].line) == ("crash", line_with("# fails for 1"))
    # A constant does not widen the bytes that it multiplies.
    kernel = kernvet.triton_kernel(SOURCE, "bytes_times", ["y: out s32[1]", "x: in s8[1]", "factor: s32"], grid=1)
    assert kernvet.run(kernel, {"x": [100], "factor": 1})["y"].tolist() == [-56]


def test_a_narrowed_scalar_is_no_obstacle_to_a_proof_about_floats():
    args = ["y: out f32[4]", "x: in f32[4]", "label: in s64[4]", "ignored: s64"]
    kernel = kernvet.triton_kernel(SOURCE, "unless_ignored", args, grid=1)
    report = kernvet.equiv(kernel, lambda x, label, ignored: jnp.where(label == ignored, 0, jnp.exp(x)))
    assert report.verdict == "proved", str(report)
    assert "ignored" not in "".join(report.cases[0].proof.assumptions)


@pytest.mark.parametrize(
    ("variable", "constants", "assume", "verdict"),
    [
        ("0", {}, [], "safe"),
        ("1", {}, ["0 <= x < 100"], "failed"),
        ("1", {}, ["x > 7"], "failed"),
        ("1", {"sanitize_overflow": False}, ["x > 7"], "safe"),
        ("0", {"debug": True}, ["x > 7"], "failed"),
    ],
)
def test_assertions_and_overflow_checks_follow_the_debug_setting(monkeypatch, variable, constants, assume, verdict):
    monkeypatch.setenv("TRITON_DEBUG", variable)
    report = kernvet.equiv(
        kernvet.triton_kernel(SOURCE, "asserts", ONE_WORD, grid=1, constants=constants, assume=assume)
    )
    assert report.verdict == verdict, str(report)


@pytest.mark.parametrize(
    ("waits", "pdl", "verdict"),
    [("first", True, "proved"), ("late", True, "failed"), ("never", True, "failed"), ("never", False, "proved")],
)
def test_a_dependent_launch_must_wait_for_the_step_before(waits, pdl, verdict):
    constants = {"WAITS": waits, "launch_pdl": pdl}
    step = kernvet.triton_kernel(SOURCE, "doubles", ONE_WORD, grid=1, arch="sm_90", constants=constants)
    steps = [{"kernel": step, "bind": {"y": "half"}}, {"kernel": step, "bind": {"x": "half"}}]
    report = kernvet.equiv(
        kernvet.kernel_sequence(steps=steps, args=[*ONE_WORD, "half: scratch s32[1]"]), lambda x: 4 * x
    )
    assert report.verdict == verdict, str(report)
    assert all((each.kind, each.sites[0].line) == ("race", line_with("# too early")) for each in report.findings)


def test_a_cooperative_launch_is_passed_on():
    kernel = products("wide_product", constants={"launch_cooperative_grid": True})
    assert frontends.load(kernel, frontends.cases(kernel)[0]).parts[0].is_cooperative


def test_ptxas_must_accept_the_kernel_for_its_arch():
    args = ["y: out bf16[1]", "x: in bf16[1]"]
    with pytest.raises(kernvet.InputError, match="ptxas refuses.*sm_90"):
        kernvet.fuzz(kernvet.triton_kernel(SOURCE, "by_assembly", args, grid=1))
    assert kernvet.fuzz(kernvet.triton_kernel(SOURCE, "by_assembly", args, grid=1, arch="sm_90")).ok


def test_torch_reports_the_gpu_that_is_compiled_for(tmp_path):
    (tmp_path / "k.py").write_text(
        "import torch\nimport triton\nimport triton.language as tl\n"
        "MAJOR = tl.constexpr(torch.cuda.get_device_capability()[0] if torch.cuda.is_available() else 0)\n"
        "@triton.jit\ndef k(y, x):\n    tl.store(y, MAJOR)\n"
    )
    kernel = kernvet.triton_kernel(tmp_path / "k.py", "k", ONE_WORD, grid=1, arch="sm_90")
    assert kernvet.run(kernel, {"x": [0]})["y"].tolist() == [9]


def test_a_library_and_a_heuristic_ask_about_the_gpu(tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "which_gpu.py").write_text(
        "import torch\nimport triton\n"
        "assert 'NVIDIA' in torch.cuda.get_device_name(torch.cuda.current_device()) and torch.cuda.device_count()\n"
        "SHARED = triton.runtime.driver.active.utils.get_device_properties(0)['max_shared_mem']\n"
        "def processors(_):\n    return torch.cuda.get_device_properties(0).multi_processor_count\n"
    )
    (tmp_path / "k.py").write_text(
        f"import sys\nimport triton\nimport triton.language as tl\nsys.path.append('{tmp_path / 'library'}')\n"
        "import which_gpu\nSHARED = tl.constexpr(which_gpu.SHARED)\n@triton.heuristics({'SMS': which_gpu.processors})\n"
        "@triton.jit\ndef k(y, x, SMS: tl.constexpr):\n    tl.store(y, SHARED // 1024 * 1000 + SMS)\n"
    )
    for arch, answer in (("sm_80", 163_108), ("sm_90", 227_132)):
        kernel = kernvet.triton_kernel(tmp_path / "k.py", "k", ONE_WORD, grid=1, arch=arch)
        assert kernvet.run(kernel, {"x": [0]})["y"].tolist() == [answer]


@pytest.mark.parametrize("attribute", ["fn", "__wrapped__", "kernel"])
def test_a_librarys_own_wrapper_is_seen_through(tmp_path, attribute):
    (tmp_path / "k.py").write_text(
        "import triton\nimport triton.language as tl\n"
        f"class Entry:\n    def __init__(self, inner):\n        self.{attribute} = inner\n"
        "    def __getitem__(self, grid):\n        raise RuntimeError('no GPU')\n"
        "@Entry\n@triton.autotune([triton.Config({'STEP': 1}), triton.Config({'STEP': 2})], key=[])\n"
        "@triton.jit\ndef k(y, x, STEP: tl.constexpr):\n    tl.store(y, tl.load(x) + STEP)\n"
    )
    report = kernvet.fuzz(
        kernvet.triton_kernel(tmp_path / "k.py", "k", ONE_WORD, grid=1), lambda x: x + 1, out=tmp_path
    )
    assert [case.verdict for case in report.cases] == ["passed", "failed"]


def test_a_setting_that_a_later_call_changes(tmp_path):
    (tmp_path / "k.py").write_text(
        "import triton\nimport triton.language as tl\nSTEP = tl.constexpr(1)\n"
        "@triton.jit\ndef k(y, x):\n    tl.store(y, tl.load(x) + STEP)\n"
        "def set_step():\n    global STEP\n    STEP = tl.constexpr(2)\ndef configure():\n    set_step()\nconfigure()\n"
    )
    assert kernvet.run(kernvet.triton_kernel(tmp_path / "k.py", "k", ONE_WORD, grid=1), {"x": [0]})["y"].tolist() == [2]
