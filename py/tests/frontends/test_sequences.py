from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet.cli.main import main

TESTDATA = Path(__file__).parents[3] / "testdata"
Y, X, T = "y: out f32[n]", "x: in f32[n]", "t: scratch f32[n]"
BOTH = pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])


def step(entry, *args, **bind):
    kernel = kernvet.cuda_kernel(TESTDATA / "sequence" / "steps.cu", entry, args, grid=1, block="n")
    return {"kernel": kernel, "bind": bind}


def scale(target=Y, **bind):
    return step("scale", target, X, "factor: f32 = 2", **bind)


def sequence(steps, args=(Y, X, T), **more):
    return kernvet.kernel_sequence(steps, args, sizes={"n": 40}, **more)


def add_into():
    return step("add_into", "total: out f32[1] = 0", X)


@BOTH
def test_steps_in_three_languages_share_buffers_and_a_free_scalar(check):
    triton = kernvet.triton_kernel(
        TESTDATA / "triton" / "kernels.py", "scale", [Y, X, "n: s32 = n", "factor: f32"], grid="cdiv(n, BLOCK)"
    )
    steps = [
        scale(y="t", factor="alpha"),
        (kernvet.jax_kernel(lambda t: t + 1, args=["u: out f32[n]", "t: in f32[n]"]), {}),
        (triton, {"x": "u", "factor": "n / 10"}),
    ]
    kernel = sequence(steps, [Y, X, T, "u: scratch f32[n]", "alpha: f32"])
    assert check(kernel, lambda x, alpha: 4 * (alpha * x + 1)).ok
    assert check(kernel, lambda x, alpha: 4 * alpha * x + 1).verdict == "failed"


@BOTH
def test_a_steps_own_fill_does_not_stand_in_for_a_forgotten_one(check):
    total = lambda x: x.sum(keepdims=True)  # noqa: E731
    clear = step("clear", Y, y="total", n=1)
    assert check(sequence([clear, add_into()], ["total: out f32[1]", X]), total).ok
    assert check(sequence([add_into(), add_into()], ["total: out f32[1] = 0", X]), lambda x: 2 * total(x)).ok
    (finding,) = check(sequence([add_into()], ["total: out f32[1]", X]), total).findings
    assert (finding.kind, finding.buffer) == ("uninitialized_read", "total")
    assert finding.sites[0].text.endswith("// reads the total")


@BOTH
def test_a_cell_that_the_first_launch_left_out(check, tmp_path):
    kernel = sequence([scale(y="t", n="n - 1"), scale(x="t")])
    (finding,) = check(kernel, out=tmp_path).findings
    assert (finding.kind, finding.buffer, list(finding.index)) == ("uninitialized_read", "t", [39])
    assert finding.sites[0].text.endswith("// reads x")
    assert "in step 2 (scale)" in finding.details
    assert main(["replay", finding.reproducer]) == 1


@BOTH
def test_an_uninitialised_value_that_reaches_no_output_is_harmless(check):
    steps = [scale(y="t", n="n - 1"), scale(x="t", y="u"), scale(x="u", n="n - 1")]
    kernel = sequence(steps, ["y: out f32[n - 1]", X, T, "u: scratch f32[n]"])
    assert check(kernel, lambda x: 8 * x[:-1]).ok


@BOTH
def test_a_conditional_store_keeps_what_an_earlier_step_wrote(check):
    steps = [scale(), step("keep_positive", f"{Y} partial", X)]
    assert check(sequence(steps, [Y, X]), lambda x: jnp.where(x > 0, x, 2 * x)).ok
    assert check(sequence(steps, [Y, X]), lambda x: x).verdict == "failed"


def test_steps_may_write_parts_of_an_output_but_must_cover_it():
    halves = [scale(), scale(f"{Y} offset(n)", factor=3)]
    args = ["y: out f32[2, n]", X]
    assert kernvet.equiv(sequence(halves, args), lambda x: jnp.stack([2 * x, 3 * x])).verdict == "proved"
    (finding,) = kernvet.fuzz(sequence(halves[:1], args)).findings
    assert (finding.kind, list(finding.index)) == ("unwritten_output", [1, 0])


def test_binding_two_pointers_to_one_buffer_is_an_in_place_call():
    assert kernvet.equiv(sequence([scale(), scale(x="y")], [Y, X]), lambda x: 4 * x).verdict == "proved"
    (finding,) = kernvet.fuzz(sequence([scale(), step("reverse", Y, X, x="y")], [Y, X])).findings
    assert (finding.kind, finding.buffer) == ("race", "y")


def test_a_sequence_as_a_step_and_as_a_reference():
    twice = sequence([scale(y="t"), scale(x="t")])
    nested = sequence([(twice, {"y": "u"}), scale(x="u")], [Y, X, "u: scratch f32[n]"])
    assert kernvet.run(nested, {"x": np.ones(3, np.float32)})["y"].tolist() == [8, 8, 8]
    assert kernvet.equiv(sequence([scale(factor=4)], [Y, X]), twice).verdict == "proved"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "nothing to launch"),
        (["scale"], "expected a kernel"),
        ([scale(y="z")], r"step 1 \(scale\).*no buffer `z`"),
        ([scale(factr=1)], "Did you mean `factor`"),
        ([scale(y="x")], "`x` is `in`"),
        ([scale(n="n + 1")], "cells outside"),
        ([scale("y: out s32[n]")], "same type"),
        ([step("scale", Y, X, "factor: f32")], "`factor` has no value"),
        ([kernvet.jax_kernel(lambda x: x)], "needs `args`"),
    ],
)
def test_mistakes(steps, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.fuzz(sequence(steps))
