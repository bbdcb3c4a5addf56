"""Each way to declare arguments and inputs, through both checks: rightly, and with a mistake that must show."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet.api.excuses import jaxlib_version

SOURCE = Path(__file__).parents[3] / "testdata" / "api" / "forms.cu"
Y, X, LABEL = "y: out f32[n]", "x: in f32[n]", "label: in s32[n]"
VIEW = ["y: out f32[2, n]", "x: in f32[2, n] strides(n + 3, 1) offset(1)", "cols: s32 = n"]
GOOD = {kernvet.fuzz: "passed", kernvet.equiv: "proved"}


def declare(entry, args, **more):
    return kernvet.cuda_kernel(SOURCE, entry, args, **{"grid": 1, "block": "n", "sizes": {"n": 8}, **more})


def same(x):
    return x


def picked(x, label):
    return jnp.where(label == -100, 0, x[label])


def every(step, y=f"{Y} partial"):
    return declare("every", [y, X, f"step: s32 = {step} * n // 8"])


def shuffled(rng, n):
    return {"label": rng.permutation(n).astype(np.int32)}


# The kernel, its reference, the kernel declared wrongly, and what that gives.
FORMS = {
    "view": (
        declare("copy_view", [*VIEW, "ld: s32 = n + 3"], grid=2),
        same,
        declare("copy_view", [*VIEW, "ld: s32 = n"], grid=2),
        "out_of_bounds_read",
    ),
    "inout and a free scalar": (
        declare("axpy", ["y: inout f32[n]", X, "alpha: f32"]),
        lambda y, x, alpha: y + alpha * x,
        declare("axpy", ["y: inout f32[n]", X, "alpha: f32"], block="n - 1"),
        "wrong_value",
    ),
    "fill": (
        declare("axpy", [f"{Y} = 3", X, "alpha: f32 = 2"]),
        lambda x: 3 + 2 * x,
        declare("axpy", [Y, X, "alpha: f32 = 2"]),
        "uninitialized_read",
    ),
    "null": (
        declare("plus_bias", [Y, X, "bias: null"]),
        lambda x: x + 1,
        declare("plus_bias", [Y, X, "bias: in f32[n]"]),
        "wrong_value",
    ),
    "scratch": (
        declare("through", [Y, X, "t: scratch f32[n]"]),
        lambda x: x[::-1],
        declare("through", [Y, X, "t: in f32[n]"]),
        "input_modified",
    ),
    "partial": (every(2), every(2), every(4), "unwritten_output"),
    "struct and aliases": (
        declare("from_struct", [Y, "p: {cols: s64 = n, x: in f32[n]}"]),
        lambda p: p["x"][::-1],
        declare("from_struct", [f"{Y} aliases p.x", "p: {cols: s64 = n, x: in f32[n]}"]),
        "race",
    ),
    "aliases": (
        declare("plus_bias", [f"{Y} aliases x", X, "bias: null"]),
        lambda x: x + 1,
        declare("plus_bias", [f"{Y} aliases x", X, "bias: null"], block="n - 1"),
        "unwritten_output",
    ),
    "assume": (
        declare("pick", [Y, X, LABEL], assume=["0 <= label < n or label == -100"]),
        picked,
        declare("pick", [Y, X, LABEL], assume=["0 <= label <= n"]),
        "out_of_bounds_read",
    ),
    "inputs": (
        declare("pick", [Y, X, LABEL], inputs=shuffled),
        picked,
        declare("pick", [Y, X, LABEL]),
        "out_of_bounds_read",
    ),
}


@pytest.mark.parametrize("check", GOOD)
@pytest.mark.parametrize("form", FORMS)
def test_form(form, check):
    right, reference, wrong, kind = FORMS[form]
    assert check(right, reference).verdict == GOOD[check]
    assert [finding.kind for finding in check(wrong, reference).findings] == [kind]


@pytest.mark.parametrize("check", GOOD)
def test_types_ranges_lists_of_dicts_and_let(check):
    kernel = declare(
        "negate<T, BLOCK>",
        ["y: out T[n]", "x: in T[n]", "count: s32 = n"],
        sizes=[{"T": ["f32", "s16"], "n": 5}, {"T": "f64", "n": "31..33"}],
        let={"BLOCK": "32 if T == f64 else next_pow2(n)"},
        grid="cdiv(n, BLOCK)",
        block="BLOCK",
    )
    report = check(kernel, lambda x: -x)
    assert [case.name for case in report.cases] == ["T=f32 n=5", "T=s16 n=5", "T=f64 n=31", "T=f64 n=32", "T=f64 n=33"]
    assert report.verdict == GOOD[check]


def test_a_corpus_holds_what_generated_inputs_miss(tmp_path):
    np.savez(tmp_path / "saved.npz", x=np.array([38271577 // 31], np.int32))
    kernel = declare("wrong_at_one_value", ["y: out s32[1]", "x: in s32[1]"], block=1, corpus=[tmp_path / "saved.npz"])
    (finding,) = kernvet.fuzz(kernel, same).findings
    assert finding.kind == "wrong_value" and "saved.npz" in finding.details[-1]


@pytest.mark.parametrize("check", GOOD)
def test_a_leaf_of_a_pytree(check):
    args = [Y, "params.w: in f32[n]", "params.b: in f32[1]", X]
    kernel = kernvet.jax_kernel(lambda params, x: params["w"] * x + params["b"], args=args, sizes={"n": 3})
    assert check(kernel, lambda x, params: params["b"] + x * params["w"]).verdict == GOOD[check]
    assert check(kernel, lambda x, params: x * params["w"]).verdict == "failed"


def test_several_modules_and_a_named_release(tmp_path):
    modules = [SOURCE.with_name("negate.hlo"), tmp_path / "abs.hlo"]
    modules[1].write_text(modules[0].read_text().replace("negate(", "abs("))
    report = kernvet.equiv(kernvet.hlo_module(srcs=modules, jaxlib=[jaxlib_version()]))
    assert [case.name for case in report.cases] == [f"jaxlib={jaxlib_version()} {file.stem}" for file in modules]
    assert report.verdict == "proved"
    with pytest.raises(kernvet.InputError, match="jaxlib 0.1.1 is not installed"):
        kernvet.equiv(kernvet.hlo_module(modules[0], jaxlib="0.1.1"))
